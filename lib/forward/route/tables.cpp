#include "forward/route/tables.hpp"

#include <algorithm>

namespace rocegate::forward {

bool are_in_one_network(const datapath::Ruleset& rules, const Interface& one,
                        const Interface& other) {
    return one.table == other.table &&
           rules.network_of_vlan(one.vlan) == rules.network_of_vlan(other.vlan);
}

bool may_leave_by(const Interface& way, const datapath::Ruleset& rules, wire::NetworkId network,
                  policy::EndpointId receiver) {
    if (rules.monitors) return true;
    if (rules.network_of_vlan(way.vlan) != network) return false;
    if (receiver == policy::kNoEndpoint) return true;
    const PortMask ports = rules.egress().ports_of(receiver);
    const auto& vlans = rules.policy().endpoint(receiver).vlans;
    return (ports.none() || ports[way.port]) &&
           (vlans.empty() || std::ranges::count(vlans, way.vlan) > 0);
}

RouteTables::RouteTables(std::shared_ptr<const Fib> routes,
                         const std::vector<drivers::netlink::Link>& links,
                         const std::vector<drivers::netlink::Address>& addresses,
                         const std::vector<PortLink>& ports)
    : fib(std::move(routes)) {
    absl::flat_hash_map<int, std::uint32_t> by_master{{0, drivers::netlink::kMainTable}};
    for (const drivers::netlink::Link& link : links) {
        if (link.vrf_table == 0 || !link.is_up) continue;
        by_master[link.index] = link.vrf_table;
        vrfs[link.vrf_table] = link.name;
    }
    for (const drivers::netlink::Link& link : links) {
        const auto twin =
            std::ranges::find(ports, link.vlan != 0 ? link.lower : link.index, &PortLink::twin);
        const auto table = by_master.find(link.master);
        if (twin == ports.end() || !link.is_up || table == by_master.end()) continue;
        const auto port = static_cast<PortIndex>(twin - ports.begin());
        Interface made{link, port, static_cast<std::uint32_t>(interfaces_.size()), table->second};
        made.mtu = std::min(link.mtu, twin->mtu);
        by_place_[{port, link.vlan}] = &(interfaces_[link.index] = made);
    }
    for (const auto& [index, prefix, is_plain] : addresses) {
        owners_[prefix.address].push_back(index);
        if (const auto own = interfaces_.find(index); own != interfaces_.end())
            own->second.addresses.push_back(prefix);
    }
}

const Interface* RouteTables::interface(std::int64_t index) const {
    const auto found = interfaces_.find(index);
    return found == interfaces_.end() ? nullptr : &found->second;
}

const Interface* RouteTables::interface_at(PortIndex port, std::uint16_t vlan) const {
    const auto found = by_place_.find(std::pair(port, vlan));
    return found == by_place_.end() ? nullptr : found->second;
}

const NeighbourEntry* RouteTables::find_neighbour(const NeighbourKey& key,
                                                  const datapath::Ruleset& rules) const {
    const auto found = neighbours.find(key);
    if (found == neighbours.end()) return nullptr;
    const policy::EndpointId owner = rules.policy().owner_on_link(
        key.address, rules.network_of_vlan(interface(key.interface)->vlan));
    if (owner == policy::kNoEndpoint || found->second.is_static || rules.monitors)
        return &found->second;
    const std::vector<wire::Mac>& macs = rules.policy().endpoint(owner).macs;
    return macs.empty() || std::ranges::count(macs, found->second.mac) > 0 ? &found->second
                                                                           : nullptr;
}

bool RouteTables::is_local(const wire::IpAddress& address, std::uint32_t table) const {
    if (address.is_multicast() || address.is_ipv6_link_local() || is_limited_broadcast(address))
        return true;
    const Route* route = fib->find(address, table);
    return route != nullptr && route->type == Route::Type::local;
}

bool RouteTables::is_twins_address(const wire::IpAddress& address, const datapath::Ruleset& rules,
                                   const Interface& from) const {
    const auto owners = owners_.find(address);
    if (owners == owners_.end()) return false;
    if (std::ranges::count(owners->second, from.index) > 0) return true;
    return !is_link_local(address) && std::ranges::any_of(owners->second, [&](int index) {
        const Interface* owner = interface(index);
        return owner != nullptr && are_in_one_network(rules, from, *owner);
    });
}

}  // namespace rocegate::forward
