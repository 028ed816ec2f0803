#pragma once

#include "datapath/mbuf.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::forward {

/// Gives a frame its next link's header, one hop less and its egress. The ICRC covers none of them.
inline void send_to(const datapath::Adjacency& adjacency, datapath::Burst& burst,
                    std::size_t index) {
    datapath::Packet& packet = burst.slots[index];
    rte_mbuf* mbuf = burst.mbufs[index];
    std::uint8_t* bytes = datapath::head_of(mbuf);
    packet.egress = adjacency.port;
    std::memcpy(bytes, &adjacency.macs, sizeof adjacency.macs);
    // RFC 1812, 5.3.1, and RFC 8200, 3.
    wire::count_hop(bytes, packet.frame);
    const auto tags = static_cast<unsigned>(packet.frame.tag_bytes() / sizeof(wire::VlanTag));
    if (tags == 0 && adjacency.vlan == 0) return;
    packet.frame.data = bytes;
    // The priority is the DSCP's class selector, so DSCP 26 gets priority 3 and DSCP 48 gets 6.
    const auto control =
        static_cast<std::uint16_t>(packet.frame.dscp() >> 3U << 13U | adjacency.vlan);
    if (!datapath::retag(packet, mbuf, tags,
                         adjacency.vlan == 0 ? std::nullopt : std::optional(control)))
        [[unlikely]] {
        burst.refuse(packet, Verdict::oversize);
    }
}

}  // namespace rocegate::forward
