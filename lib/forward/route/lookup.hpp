#pragma once

#include <absl/functional/function_ref.h>

#include "datapath/former_bindings.hpp"
#include "forward/route/tables.hpp"

namespace rocegate::forward {

struct RouteQuery {
    wire::IpAddress destination;
    bool ipv6 = false;  // the header's family
    wire::NetworkId network{};
    std::uint32_t table = drivers::netlink::kMainTable;
    datapath::FormerBindings former;  // they count if no endpoint has the destination
};

/// What the routes and the policy's bindings say of a destination. The workers and `explain` both
/// go by it. It refers to its arguments.
class RouteLookup {
public:
    enum class Outcome : std::uint8_t {
        transit,
        local,
        martian,
        unreachable,  // no route, or one that says so
        blackhole,
        no_path,  // no next hop is up and allowed
    };
    struct Path {
        const NextHop& hop;
        const Interface& interface;
        NeighbourKey neighbour;
    };

    RouteLookup(const RouteTables& tables, const datapath::Ruleset& rules, const RouteQuery& query);

    Outcome outcome() const { return outcome_; }
    /// Null if there is none, or none was looked for.
    const Route* route() const { return route_; }
    /// Visits the route's next hops that have a carrier, and by which the frame may leave.
    void visit_paths(absl::FunctionRef<void(const Path&)> visit) const;

private:
    Outcome find_route();

    const RouteTables& tables_;
    const datapath::Ruleset& rules_;
    const RouteQuery& query_;
    const Route* route_ = nullptr;
    Outcome outcome_;
};

}  // namespace rocegate::forward
