#pragma once

#include "datapath/cache/direct_mapped.hpp"
#include "forward/route/neighbour_queue.hpp"
#include "forward/route/step.hpp"

namespace rocegate::forward {

/// What becomes of the frames for one destination, on one of its paths.
struct RouteCacheEntry {
    enum class Action : std::uint8_t {
        forward,
        choose_path,  // it has several, each with an entry of its own
        wait,         // for a neighbour
        local,
        unreachable,
        discard,
    };

    datapath::Adjacency adjacency;  // its version is set for every action
    Action action = Action::discard;
    std::uint16_t total_weight = 0;  // of the paths
};

/// One worker's choice of each frame's next hop, through a cache of route lookups.
class NextHopFinder {
public:
    NextHopFinder(const KeyedHash& ecmp_hash, NeighbourQueue& queue)
        : ecmp_hash_(ecmp_hash), queue_(queue) {}

    /// For an IP frame. Its action is never choose_path, and it lasts until the next call.
    const RouteCacheEntry& find(const RouteStep& step, const datapath::Packet& packet);
    /// The neighbour for which the latest frame has to wait.
    const NeighbourKey& awaited() const { return awaited_; }

private:
    using Cache = datapath::DirectMappedCache<3, RouteCacheEntry, 32768>;

    // Paths count from 1, each as often as its weight says. 0 stands for none chosen.
    const RouteCacheEntry& find_on_path(const RouteStep& step, const wire::Frame& frame,
                                        std::uint32_t path);
    RouteCacheEntry look_up(const RouteStep& step, const wire::Frame& frame, std::uint32_t path);
    std::uint32_t path_of(const datapath::Packet& packet, std::uint32_t paths) const;

    KeyedHash ecmp_hash_;
    NeighbourQueue& queue_;
    Cache cache_;
    RouteCacheEntry uncached_;
    NeighbourKey awaited_;
};

}  // namespace rocegate::forward
