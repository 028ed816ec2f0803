#pragma once

#include <algorithm>

#include "base/keyed_hash.hpp"
#include "base/pages.hpp"
#include "datapath/rate/limits.hpp"

namespace rocegate::datapath {

/// Tells which tenants use the most of a limit that is exceeded. Only their frames get ECN marks,
/// or a tenant that ignores marks would drive away all those that heed them.
class HeavySenders {
public:
    /// Counts a frame as it passes the limit. Returns whether its pair of tenants has lately had
    /// at least three quarters as much as the heaviest pair.
    bool count(LimitId limit, std::uint64_t tenants, std::uint32_t bytes, Time now) {
        const auto period = static_cast<std::uint32_t>(now.time_since_epoch() / kHalfLife);
        std::uint32_t& own = by_pair_[hash_(limit, tenants) % kPairs].at(period);
        std::uint32_t& most = heaviest_[place_of_limit(limit)].at(period);
        own += std::min(bytes, UINT32_MAX - own);
        most = std::max(most, own);
        return own >= most / 4 * 3;
    }

private:
    static constexpr Duration kHalfLife = std::chrono::milliseconds(8);
    static constexpr std::size_t kPairs = 16384;

    struct Load {
        std::uint32_t& at(std::uint32_t now) {
            const std::uint32_t age = now - std::exchange(period, now);
            return bytes = age < 32 ? bytes >> age : 0;
        }

        std::uint32_t period;
        std::uint32_t bytes;
    };

    KeyedHash hash_;
    PagedArray<Load> by_pair_{kPairs};
    PagedArray<Load> heaviest_{kLimitPlaces, kSparse};
};

}  // namespace rocegate::datapath
