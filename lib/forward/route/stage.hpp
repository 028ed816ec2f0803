#pragma once

#include "base/keyed_hash.hpp"
#include "datapath/stages/forward.hpp"
#include "forward/route/control_plane.hpp"
#include "forward/route/icmp_error.hpp"
#include "forward/route/kernel_limits.hpp"
#include "forward/route/neighbour_queue.hpp"

namespace rocegate::forward {

/// One worker's part of the router.
class RouteStage final : public datapath::ForwardStage {
public:
    RouteStage(const ControlPlane& kernel, datapath::RoundClock& clock, const KeyedHash& ecmp_hash)
        : kernel_(kernel), clock_(clock), ecmp_hash_(ecmp_hash) {}

    bool admit(datapath::Burst& burst) override;
    void run(datapath::Burst& burst) override;
    bool resume(datapath::Burst& burst) override;
    void abandon_held_frames(Verdict reason) override;

private:
    static constexpr std::size_t kCacheLines = 32768;

    enum class Action : std::uint8_t { forward, choose_path, wait, local, unreachable, discard };

    /// What becomes of the frames for one destination on one of its paths.
    struct Decision {
        wire::IpAddress destination;
        std::uint64_t epoch;
        std::uint64_t key;  // the frame's family, its path, and perhaps its port and VLAN
        std::array<wire::Mac, 2> macs;
        PortIndex port;
        std::uint16_t vlan;
        std::uint16_t mtu;  // for choose_path, the sum of the paths' weights
        Action action;
        datapath::Way way = datapath::kNoWay;
    };

    /// All that a cached flow needs of its decision.
    struct Hop {
        std::array<wire::Mac, 2> macs;
        PortIndex port;
        std::uint16_t vlan;
        std::uint16_t mtu;

        bool operator==(const Hop&) const = default;
    };

    bool take_cached_way(datapath::Burst& burst, std::size_t index) const;
    void cache_way(datapath::Burst& burst, const datapath::Packet& packet, Decision& decision);
    Decision& look_up(const datapath::Burst& burst, const wire::IpAddress& destination,
                      std::uint64_t key);
    Decision& decide(const datapath::Ruleset& rules, Decision& line,
                     const wire::IpAddress& destination, std::uint64_t key,
                     PortIndex seen_at = kNoPort);
    std::uint64_t key_of(const datapath::Burst& burst, const wire::Frame& frame) const;
    std::uint32_t path_of(const datapath::Packet& packet, std::uint32_t paths) const;
    void route(datapath::Burst& burst, std::size_t index);
    bool may_transit_as_non_roce(datapath::Burst& burst, datapath::Packet& packet) const;
    void route_exception(datapath::Burst& burst, std::size_t index, const Decision* decision);
    void hold(datapath::Burst& burst, std::size_t index);
    Sender sender_of(const datapath::Burst& burst, const wire::Frame& frame) const;
    void deliver_locally(datapath::Burst& burst, std::size_t index);
    void refuse_with_error(datapath::Burst& burst, std::size_t index, Verdict verdict,
                           IcmpError error);
    void release(NeighbourQueue::Waiting& waiting, datapath::Burst& burst);

    const ControlPlane& kernel_;
    datapath::RoundClock& clock_;
    KeyedHash ecmp_hash_;
    KeyedHash hash_;
    const RouteTables* tables_ = nullptr;  // for the burst in hand
    std::uint64_t epoch_ = 0;
    bool is_scoped_ = false;  // there are networks or VRFs, so the way in matters
    PagedArray<Decision> cache_{kCacheLines};
    Decision uncached_{};
    PagedArray<Hop> hops_{datapath::kNoWay};  // by way, for the present epoch
    datapath::Way hop_count_ = 0;
    bool are_ways_valid_ = false;  // for the burst in hand
    NeighbourKey awaited_;         // by `uncached_`
    bool has_held_ = false;
    NeighbourQueue queue_;
    std::uint32_t scanned_version_ = 0;
    Time next_scan_;
    KernelLimits limits_;
};

}  // namespace rocegate::forward
