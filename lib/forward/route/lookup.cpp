#include "forward/route/lookup.hpp"

namespace rocegate::forward {

RouteLookup::RouteLookup(const RouteTables& tables, const datapath::Ruleset& rules,
                         const RouteQuery& query)
    : tables_(tables), rules_(rules), query_(query), outcome_(find_route()) {}

RouteLookup::Outcome RouteLookup::find_route() {
    const wire::IpAddress& destination = query_.destination;
    // RFC 4291, 2.5.5.2: an IPv4-mapped address stands for an IPv4 node, and is none on the wire.
    if (query_.ipv6 && destination.is_v4()) return Outcome::martian;
    // RFC 1812, 5.2.3.
    if (tables_.is_local(destination, query_.table)) return Outcome::local;
    // RFC 1812, 5.3.7.
    if (!may_transit(destination, query_.ipv6)) return Outcome::martian;
    // RFC 1812, 5.2.4.3.
    route_ = tables_.fib->find(destination, query_.table);
    if (route_ == nullptr || route_->type == Route::Type::unreachable) return Outcome::unreachable;
    if (route_->type != Route::Type::unicast) return Outcome::blackhole;
    bool has_path = false;
    visit_paths([&](const Path&) { has_path = true; });
    return has_path ? Outcome::transit : Outcome::no_path;
}

void RouteLookup::visit_paths(absl::FunctionRef<void(const Path&)> visit) const {
    if (route_ == nullptr || route_->type != Route::Type::unicast) return;
    const policy::EndpointId receiver =
        rules_.policy().endpoint_at(query_.destination, query_.network);
    for (const NextHop& hop : route_->hops) {
        const Interface* way = tables_.interface(hop.interface);
        if (way != nullptr && way->has_carrier &&
            may_leave_by(*way, rules_, query_.network, receiver) &&
            (receiver != policy::kNoEndpoint || query_.former.allows(way->port, way->vlan)))
            visit({hop, *way, {hop.gateway.value_or(query_.destination), way->index}});
    }
}

}  // namespace rocegate::forward
