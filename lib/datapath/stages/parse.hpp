#pragma once

#include "datapath/cache/tunnel_ends.hpp"
#include "datapath/packet.hpp"
#include "flow/table.hpp"

namespace rocegate::datapath {

/// Finds each frame's headers and its network, and reads what the later stages need. Of a VXLAN
/// packet it takes the inner frame, once the policy lists or grants any VNI. It gives the verdicts
/// oversize, rocev1, truncated and malformed.
class ParseStage {
public:
    explicit ParseStage(const flow::Table& table) : table_(table) {}

    /// For the frames that the flow cache does not know.
    void run(Burst& burst);
    /// Fills in what the others lack.
    void describe_cached_flows(Burst& burst);

    /// Goes back to the outer packets, since those are what is forwarded.
    static void leave_tunnels(Burst& burst) {
        if (!burst.has_tunnels) return;
        for (Packet& packet : burst.packets()) {
            if (packet.frame.is_tunnelled()) packet.frame = wire::outer_packet(packet.frame);
        }
    }

private:
    void run_with_networks(Burst& burst);

    const flow::Table& table_;
    TunnelEnds tunnel_ends_;
};

}  // namespace rocegate::datapath
