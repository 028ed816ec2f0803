#pragma once

#include <array>
#include <cstdint>
#include <random>

namespace rocegate {

/// A fast hash under a random key. Tenants choose QP numbers and addresses, so a linear hash such
/// as a CRC would let one of them pile its entries on a neighbour's bucket.
class KeyedHash {
public:
    KeyedHash() : KeyedHash(std::random_device()) {}
    template <std::uniform_random_bit_generator Source>
    explicit KeyedHash(Source source) {
        for (auto& word : key_) word = std::uniform_int_distribution<std::uint64_t>()(source);
    }

    std::uint64_t operator()(std::uint64_t a, std::uint64_t b) const {
        return finish(fold(a ^ key_[0], b ^ key_[1]));
    }

    std::uint64_t operator()(std::uint64_t a, std::uint64_t b, std::uint64_t c) const {
        return finish(fold(fold(a ^ key_[0], b ^ key_[1]) ^ key_[4], c ^ key_[5]));
    }

    std::uint64_t operator()(std::uint64_t a, std::uint64_t b, std::uint64_t c, std::uint64_t d,
                             std::uint64_t e) const {
        const auto words = fold(a ^ key_[0], b ^ key_[1]) ^ fold(c ^ key_[2], d ^ key_[3]);
        return finish(fold(words ^ key_[4], e ^ key_[5]));
    }

    /// Takes half the instructions, but only its upper half is well mixed.
    std::uint64_t upper(std::uint64_t a, std::uint64_t b) const {
        const auto product = static_cast<unsigned __int128>(a ^ key_[0]) * (b ^ key_[1]);
        return (static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U)) *
               kGoldenRatio;
    }

    template <std::size_t Count>
    std::uint64_t operator()(const std::array<std::uint64_t, Count>& words) const {
        static_assert(Count <= std::tuple_size_v<decltype(key_)>);
        std::uint64_t sum = 0;
#pragma GCC unroll 4
        for (std::size_t i = 0; i < Count; i += 2)
            sum ^= fold(words[i] ^ key_[i], (i + 1 < Count ? words[i + 1] : 0) ^ key_[i + 1]);
        return finish(sum);
    }

private:
    static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;

    /// One product turns consecutive numbers into even steps, which some keys make very short. A
    /// second one, with a good constant, spreads them over all bits.
    static std::uint64_t finish(std::uint64_t word) {
        return fold(word, kGoldenRatio);
    }

    static std::uint64_t fold(std::uint64_t a, std::uint64_t b) {
        // As two products GCC keeps the halves in registers; as one it spills them.
        return a * b ^ static_cast<std::uint64_t>(static_cast<unsigned __int128>(a) * b >> 64U);
    }

    std::array<std::uint64_t, 6> key_{};
};

}  // namespace rocegate
