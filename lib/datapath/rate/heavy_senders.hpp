#pragma once

#include <algorithm>

#include "base/keyed_hash.hpp"
#include "datapath/rate/meter.hpp"

namespace rocegate::datapath {

/// Tells which tenants use the most of a limit that is exceeded. Only their frames get ECN marks,
/// or a tenant that ignores marks would drive away all those that heed them.
class HeavySenders {
public:
    explicit HeavySenders(PagedArray<Meter>& meters) : meters_(meters) {}

    /// Counts a frame as it passes the limit. Returns whether its contender has lately had
    /// at least three quarters as much as the heaviest on any worker.
    bool count(LimitId limit, std::uint64_t contender, std::uint32_t bytes, Time now) {
        const auto period = static_cast<std::uint32_t>(now.time_since_epoch() / kHalfLife);
        RecentBytes& own = by_contender_[hash_(limit, contender) % kPlaces];
        const std::uint32_t before = own.in(period);
        own = {period, before + std::min(bytes, UINT32_MAX - before)};
        Relaxed<RecentBytes>& heaviest = meters_[place_of_limit(limit)].heaviest;
        const std::uint32_t most = heaviest.get().in(period);
        // Small gains are not worth a write that the other workers would have to fetch.
        if (own.bytes - own.bytes / 16 > most) heaviest.set(own);
        return own.bytes >= most / 4 * 3;
    }

    /// Takes back a frame that a later limit has dropped.
    void discount(LimitId limit, std::uint64_t contender, std::uint32_t bytes) {
        RecentBytes& own = by_contender_[hash_(limit, contender) % kPlaces];
        own.bytes -= std::min(own.bytes, bytes);
    }

private:
    static constexpr Duration kHalfLife = std::chrono::milliseconds(8);
    static constexpr std::size_t kPlaces = 16384;

    PagedArray<Meter>& meters_;
    KeyedHash hash_;
    PagedArray<RecentBytes> by_contender_{kPlaces};
};

}  // namespace rocegate::datapath
