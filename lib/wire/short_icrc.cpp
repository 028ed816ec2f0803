#include "wire/short_icrc.hpp"

#include "wire/icrc.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace rocegate::wire {

#ifdef __x86_64__

// With bit i of the packet as the coefficient of y^i, the packet and its ICRC are right if they
// are a multiple of the CRC's polynomial. The blocks of 16 bytes are counted from the end, so the
// first reaches into the Ethernet header, which is masked off.

namespace {

constexpr std::size_t kBlock = 16;
constexpr std::uint64_t kPolynomial = 0x1db710641;
using Wide = std::array<std::uint64_t, 2>;

/// What carries the halves of a block to the last one, by how many blocks it is from there.
alignas(kBlock) constexpr auto kFolds = [] {
    std::array<Wide, ShortIcrc::kLongest / kBlock> folds{};
    std::uint64_t power = 1;  // of 1/y
    for (std::size_t distance = 1; distance < folds.size(); ++distance) {
        for (const std::size_t half : {1, 0}) {
            for (int bit = 0; bit < 64; ++bit) power = (power ^ (power & 1U) * kPolynomial) >> 1U;
            folds[distance][half] = power;
        }
    }
    return folds;
}();

/// The polynomial's inverse modulo y^128.
alignas(kBlock) constexpr Wide kInverse = [] {
    Wide inverse{};
    std::uint64_t rest = 1;
    for (unsigned bit = 0; bit < 128; ++bit) {
        inverse[bit / 64] |= (rest & 1U) << bit % 64;
        rest = (rest ^ (rest & 1U) * kPolynomial) >> 1U;
    }
    return inverse;
}();

/// A byte counts as (byte & keep) ^ flip. The IP header begins one block in.
struct Masks {
    std::array<std::uint8_t, kBlock + ShortIcrc::kLongest> keep{};
    std::array<std::uint8_t, kBlock + ShortIcrc::kLongest> flip{};

    template <std::size_t Count>
    constexpr explicit Masks(const std::array<VariantByte, Count>& variants) {
        for (const auto& [offset, bits] : variants) flip[kBlock + offset] = bits;
        for (std::size_t i = kBlock; i < keep.size(); ++i)
            keep[i] = static_cast<std::uint8_t>(~flip[i]);
        for (std::size_t i = 0; i < kIcrcBytes; ++i)
            flip[kBlock + i] ^= static_cast<std::uint8_t>(~kIcrcResidue >> (8 * i));
    }
};

constexpr std::array kMasks{Masks(kIpv4Variants), Masks(kIpv6Variants)};

__m128i load(const void* bytes) {
    return _mm_loadu_si128(static_cast<const __m128i*>(bytes));
}

template <std::size_t Blocks>
[[gnu::target("pclmul")]] inline bool is_multiple(const Frame& frame) {
    const std::size_t lead = Blocks * kBlock - frame.ip_length;
    const std::uint8_t* bytes = frame.ip() - lead;
    const std::uint8_t* keep = &kMasks[frame.ipv6 ? 1 : 0].keep[kBlock - lead];
    const std::uint8_t* flip = &kMasks[frame.ipv6 ? 1 : 0].flip[kBlock - lead];
    const auto block = [&](std::size_t i) {
        return (load(bytes + i * kBlock) & load(keep + i * kBlock)) ^ load(flip + i * kBlock);
    };

    __m128i sum = block(Blocks - 1) ^ _mm_set_epi32(-1, 0, 0, 0);  // the ICRC travels inverted
    for (std::size_t i = 0; i + 1 < Blocks; ++i) {
        const __m128i fold = load(&kFolds[Blocks - 1 - i]);
        sum ^=
            _mm_clmulepi64_si128(block(i), fold, 0x00) ^ _mm_clmulepi64_si128(block(i), fold, 0x11);
    }
    // A multiple's quotient has 96 bits, so the top 32 of this product are zero.
    const __m128i inverse = load(&kInverse);
    const __m128i crossed =
        _mm_clmulepi64_si128(sum, inverse, 0x01) ^ _mm_clmulepi64_si128(sum, inverse, 0x10);
    const __m128i upper = _mm_srli_si128(_mm_clmulepi64_si128(sum, inverse, 0x00), 8) ^ crossed;
    return static_cast<std::uint64_t>(_mm_cvtsi128_si64(upper)) >> 32U == 0;
}

}  // namespace

ShortIcrc::ShortIcrc() {
    // Whole words, so that the first block begins within the Ethernet header.
    if (__builtin_cpu_supports("pclmul"))
        unsuitable_bits_ = static_cast<std::uint16_t>(~(kLongest - 4));
}

[[gnu::target("pclmul")]] bool ShortIcrc::is_good(const Frame& frame) {
    const std::size_t length = frame.ip_length;
    if (length <= 3 * kBlock) return is_multiple<3>(frame);
    if (length <= 4 * kBlock) return is_multiple<4>(frame);
    if (length <= 5 * kBlock) return is_multiple<5>(frame);
    if (length <= 6 * kBlock) return is_multiple<6>(frame);
    return length <= 7 * kBlock ? is_multiple<7>(frame) : is_multiple<8>(frame);
}

#else

ShortIcrc::ShortIcrc() = default;

bool ShortIcrc::is_good(const Frame& frame) {
    return has_good_icrc(frame);
}

#endif

}  // namespace rocegate::wire
