#include "forward/route/explain.hpp"

#include <fmt/core.h>

#include "forward/route/local_delivery.hpp"
#include "forward/route/local_input.hpp"
#include "forward/route/lookup.hpp"

namespace rocegate::forward {

namespace {

/// The cause is that of the next hop that comes closest to being usable.
const char* why_no_path(const RouteTables& tables, const Route& route) {
    const char* why = "it leaves by no twin that is up";
    for (const NextHop& hop : route.hops) {
        const Interface* interface = tables.interface(hop.interface);
        if (interface == nullptr) continue;
        if (interface->has_carrier)
            return "it leads to no port and VLAN that the destination is bound to in its network";
        why = "it leads to no port whose link is up";
    }
    return why;
}

datapath::Egress explain_local_delivery(const RouteTables& tables, const datapath::Ruleset& rules,
                                        PortIndex port, const datapath::Packet& packet) {
    const Interface* from = tables.interface_at(port, packet.frame.vlan());
    const Verdict verdict = check_local_delivery(tables, rules, from, packet).verdict;
    return {
        .why = verdict == Verdict::local
                   ? "it goes to Linux on this machine"
                   : "it is not routed, and Linux on this machine takes no such packet from there",
        .verdict = verdict,
        .is_for_machine = true};
}

}  // namespace

datapath::Egress explain_route(const RouteTables& tables, const datapath::Ruleset& rules,
                               PortIndex port, const datapath::Packet& packet) {
    using Outcome = RouteLookup::Outcome;
    const wire::Frame& frame = packet.frame;
    if (!may_transit(frame.source(), frame.ipv6))
        return {"no router forwards from such an address", Verdict::no_route};
    const RouteQuery query{frame.destination(), frame.ipv6, rules.network_of_vlan(frame.vlan()),
                           tables.table_at(port, frame.vlan())};
    const RouteLookup lookup(tables, rules, query);
    if (lookup.outcome() == Outcome::local && may_be_local(packet, packet.result.is_permitted()))
        return explain_local_delivery(tables, rules, port, packet);
    if (lookup.outcome() == Outcome::local) {
        return {"RoCE is not routed to multicast, link-local or the gateway's own addresses",
                Verdict::no_route};
    }
    if (lookup.outcome() == Outcome::martian)
        return {"no router forwards to such an address", Verdict::no_route};
    if (lookup.route() == nullptr) return {"there is no route", Verdict::no_route};
    const std::string route = fmt::format("the route is {}", lookup.route()->prefix.to_string());
    if (lookup.outcome() == Outcome::no_path)
        return {route + ", but " + why_no_path(tables, *lookup.route()), Verdict::no_route};
    if (lookup.outcome() != Outcome::transit)
        return {route + ", which leads nowhere", Verdict::no_route};

    datapath::Egress egress{route};
    lookup.visit_paths([&](const RouteLookup::Path& path) {
        egress.hops.push_back({{path.interface.port, path.interface.vlan}, path.hop.gateway});
        if (const NeighbourEntry* neighbour = tables.find_neighbour(path.neighbour, rules)) {
            egress.hops.back().mac = neighbour->mac;
        } else {
            egress.why +=
                fmt::format("; the MAC of {} is not known, so frames wait for it to answer",
                            path.neighbour.address.to_string());
        }
    });
    return egress;
}

}  // namespace rocegate::forward
