#include "base/keyed_hash.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace rocegate {
namespace {

/// Counts up in one of the words, and hashes so many of them.
std::uint64_t hash_of_count(const KeyedHash& hash, unsigned words, unsigned counting,
                            std::uint64_t count) {
    std::array<std::uint64_t, 5> in{0, 0x0100000affff0000, 0, 0x0400090affff0000, 49152};
    in.at(counting) += count;
    if (words == 2) return hash(in[0], in[1]);
    return words == 3 ? hash(in[0], in[1], in[2]) : hash(in[0], in[1], in[2], in[3], in[4]);
}

/// Ports, QP numbers and addresses come in runs. ECMP takes bit 31 of the hash, the caches the
/// lowest bits, and the indexes the highest too.
TEST(KeyedHash, SpreadsConsecutiveNumbersUnderEveryKey) {
    constexpr unsigned kKeys = 2000;
    constexpr unsigned kRun = 200;
    constexpr unsigned kMostOnOneSide = 140;  // fair coins pass this once in 100 million runs
    constexpr std::array kBits{0U, 14U, 31U, 32U, 63U};
    for (const auto& [words, counting] :
         {std::pair{2U, 0U}, {2, 1}, {3, 0}, {3, 2}, {5, 3}, {5, 4}}) {
        for (unsigned seed = 0; seed < kKeys; ++seed) {
            const KeyedHash hash{std::mt19937_64(seed)};
            std::array<std::uint64_t, kBits.size()> ones{};
            for (unsigned count = 0; count < kRun; ++count) {
                const std::uint64_t value = hash_of_count(hash, words, counting, count);
                for (std::size_t i = 0; i < ones.size(); ++i) ones[i] += value >> kBits[i] & 1U;
            }
            const auto [fewest, most] = std::ranges::minmax(ones);
            ASSERT_LE(std::max(most, kRun - fewest), kMostOnOneSide)
                << "seed " << seed << ", word " << counting << " of " << words;
        }
    }
}

}  // namespace
}  // namespace rocegate
