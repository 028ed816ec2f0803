#pragma once

#include "datapath/cache/direct_mapped.hpp"
#include "datapath/stages/forward.hpp"
#include "forward/bridge/bridge.hpp"

namespace rocegate::forward {

/// One worker's part of the bridge. A frame from an access port gets its VLAN's tag as it enters,
/// so the policy and connection tracking see the VLAN that it is in.
class BridgeStage final : public datapath::ForwardStage {
public:
    BridgeStage(const Bridge& bridge, Fdb& fdb, datapath::RoundClock& clock)
        : bridge_(bridge), fdb_(fdb), clock_(clock) {}

    bool admit(datapath::Burst& burst) override;
    void run(datapath::Burst& burst) override;
    void finish(datapath::Burst& burst) override;
    bool removes_tag(PortIndex port, std::uint16_t vlan) const override {
        return bridge_.vlans().is_untagged_on(port, vlan);
    }

private:
    /// An adjacency says that the source has been learned, and names the one port to leave by.
    using Cache = datapath::DirectMappedCache<4, datapath::Adjacency, 32768>;

    std::uint32_t generation_of(const datapath::Adjacency& adjacency) const {
        return fdb_.generation(adjacency.counters[0]) + fdb_.generation(adjacency.counters[1]);
    }
    bool holds(const datapath::Adjacency& adjacency, std::uint32_t version) const {
        return adjacency.version == version && adjacency.generation == generation_of(adjacency);
    }
    void switch_by_cache(datapath::Burst& burst, datapath::Packet& packet, std::uint32_t version);
    /// Learns, and finds the egress. Returns whether the answer may be cached.
    bool switch_frame(datapath::Burst& burst, datapath::Packet& packet);

    const Bridge& bridge_;
    Fdb& fdb_;
    datapath::RoundClock& clock_;
    Cache cache_;
};

}  // namespace rocegate::forward
