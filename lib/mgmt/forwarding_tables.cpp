#include "mgmt/forwarding_tables.hpp"

#include "base/error.hpp"
#include "forward/bridge/bridge.hpp"
#include "forward/route/router.hpp"

namespace rocegate::mgmt {

namespace {

template <typename Kind>
const Kind& forwarder_as(const runtime::Gateway& gateway, forward::Mode needed) {
    if (const auto* forwarder = dynamic_cast<const Kind*>(&gateway.forwarder())) return *forwarder;
    throw InputError("that needs --forwarding {}, and this gateway has --forwarding {}",
                     name_of(needed), name_of(gateway.forwarding()));
}

template <typename T>
Json optional_text(const std::optional<T>& value) {
    return value ? Json(value->to_string()) : Json();
}

Json place_of(const runtime::Gateway& gateway, PortIndex port, std::uint16_t vlan) {
    return {{"port", gateway.ports().name_of(port)}, {"vlan", vlan == 0 ? Json() : Json(vlan)}};
}

Json place_of(const runtime::Gateway& gateway, const forward::Interface* interface) {
    if (interface == nullptr) return {{"port", Json()}, {"vlan", Json()}, {"interface", Json()}};
    Json place = place_of(gateway, interface->port, interface->vlan);
    place["interface"] = interface->name;
    return place;
}

}  // namespace

Json list_fdb(runtime::Gateway& gateway, Connection& client) {
    const forward::Fdb& fdb = forwarder_as<forward::Bridge>(gateway, forward::Mode::bridge).fdb();
    std::uint64_t count = 0;
    for (std::uint32_t slot = 0; slot < fdb.end_slot(); ++slot) {
        const auto entry = fdb.at(slot, steady_now());
        if (!entry) continue;
        Json row{{"mac", entry->mac.to_string()}};
        row.update(place_of(gateway, entry->port, entry->vlan));
        row["idle_seconds"] = entry->idle_seconds;
        client.write({{"item", row}});
        ++count;
    }
    return {{"count", count}};
}

Json list_routes(runtime::Gateway& gateway, Connection& client) {
    constexpr std::array kTypes{"unicast", "local", "blackhole", "unreachable"};
    const auto tables =
        forwarder_as<forward::Router>(gateway, forward::Mode::route).follower().shared_tables();
    std::vector<const forward::Route*> routes;
    for (const forward::Route& route : tables->fib->routes()) routes.push_back(&route);
    std::ranges::sort(routes, {}, [](const forward::Route* route) {
        const auto& [address, length] = route->prefix;
        return std::tuple(route->table, !address.is_v4(), be64toh(address.high()),
                          be64toh(address.low()), length);
    });
    for (const forward::Route* route : routes) {
        Json hops = Json::array();
        for (const forward::NextHop& hop : route->hops) {
            if (route->type != forward::Route::Type::unicast) break;
            hops.push_back(place_of(gateway, tables->interface(hop.interface)));
            hops.back().update({{"via", optional_text(hop.gateway)}, {"weight", hop.weight}});
        }
        Json row{{"prefix", route->prefix.to_string()},
                 {"type", kTypes.at(static_cast<std::size_t>(route->type))},
                 {"metric", route->metric},
                 {"next_hops", hops}};
        if (route->table != drivers::netlink::kMainTable) {
            const auto vrf = tables->vrfs.find(route->table);
            row["vrf"] = vrf == tables->vrfs.end() ? Json() : Json(vrf->second);
        }
        client.write({{"item", row}});
    }
    return {{"count", routes.size()}};
}

Json list_neighbours(runtime::Gateway& gateway, Connection& client) {
    const auto& follower = forwarder_as<forward::Router>(gateway, forward::Mode::route).follower();
    const auto tables = follower.shared_tables();
    auto neighbours = follower.neighbours();
    std::ranges::sort(neighbours, {}, &drivers::netlink::Neighbour::address);
    for (const auto& neighbour : neighbours) {
        Json row{{"address", neighbour.address.to_string()},
                 {"mac", optional_text(neighbour.mac)},
                 {"state", neighbour.state_name()}};
        row.update(place_of(gateway, tables->interface(neighbour.interface)));
        client.write({{"item", row}});
    }
    return {{"count", neighbours.size()}};
}

Json describe(const runtime::Gateway& gateway, const datapath::Egress& egress) {
    Json hops = Json::array();
    for (const datapath::Egress::Adjacency& hop : egress.hops) {
        hops.push_back(place_of(gateway, hop.port, hop.vlan));
        hops.back().update({{"via", optional_text(hop.via)}, {"mac", optional_text(hop.mac)}});
    }
    return {{"why", egress.why},
            {"reason", egress.verdict == Verdict::forward || egress.verdict == Verdict::local
                           ? Json()
                           : Json(name_of(egress.verdict))},
            {"hops", hops}};
}

}  // namespace rocegate::mgmt
