#pragma once

// Which frames a router passes to its own kernel. Linux takes a packet for any of its addresses on
// any interface, and answers by any route, so it cannot be left to choose.

#include "datapath/packet.hpp"
#include "forward/route/kernel_path.hpp"

namespace rocegate::forward {

struct LocalDelivery {
    /// `local`, or else spoofed_source or no_route.
    Verdict verdict = Verdict::no_route;
    KernelPath::Class kind = KernelPath::kOther;
    SenderId sender = kGatewayItself;
    /// The host on the link for which the frame may make Linux add a neighbour entry.
    std::optional<wire::IpAddress> neighbour;
};

/// For a frame that is not RoCE, and either is not IP or is for an address that
/// RouteTables::is_local(). Its IP length fits into its `size`, and the policy has checked any
/// address that it claims by ARP or neighbour discovery. It changes nothing.
LocalDelivery check_local_delivery(const RouteTables& tables, const datapath::Ruleset& rules,
                                   const Interface& from, const wire::Frame& frame,
                                   std::size_t size);

/// The same for a packet as it has arrived. `from` is null if no interface has its port and VLAN.
LocalDelivery check_local_delivery(const RouteTables& tables, const datapath::Ruleset& rules,
                                   const Interface* from, const datapath::Packet& packet);

}  // namespace rocegate::forward
