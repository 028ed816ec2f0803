// Pairs for a run without a policy.

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "gen/plan/pairs.hpp"
#include "gen/plan/patterns.hpp"

namespace rocegate::gen {

using wire::IpAddress;

namespace {

struct PlacedHosts {
    std::vector<IpAddress> addresses;
    std::vector<std::uint8_t> ports;

    void add(const IpAddress& address, std::size_t port) {
        addresses.push_back(address);
        ports.push_back(static_cast<std::uint8_t>(port));
    }
};

/// A port's hosts have its addresses, and then those that follow the last. A port without any has
/// a part of the range that RFC 2544 or RFC 5180 sets aside for benchmarks.
IpAddress address_of(const Profile& profile, std::size_t port, std::size_t place) {
    constexpr std::size_t kPerPort = 4096;
    const auto& given = profile.interfaces[port].addresses;
    if (place < given.size()) return given[place].address;
    if (given.empty() && place + 1 < kPerPort)
        return *IpAddress::parse(profile.ipv6 ? "2001:2::1" : "198.18.0.1") + port * kPerPort +
               place;
    if (given.empty()) throw InputError("a port has at most {} hosts", kPerPort - 1);
    const IpAddress address = given.back().address + (place + 1 - given.size());
    if (!given.back().is_single() && !given.back().contains(address))
        throw InputError("{} has no room for {} hosts", given.back().to_string(), place + 1);
    return address;
}

PlacedHosts place_hosts(const Profile& profile, std::size_t ports) {
    PlacedHosts hosts;
    for (std::size_t port = 0; !profile.hosts && !profile.pairs && port < ports; ++port) {
        for (const wire::Prefix& each : profile.interfaces[port].addresses)
            hosts.add(each.address, port);
    }
    const std::size_t count = hosts.ports.empty() ? host_count(profile, ports) : 0;
    const Pattern placing = profile.is_local() ? profile.pattern : Pattern::all_to_all;
    std::vector<std::size_t> places(ports);
    for (std::size_t host = 0; host < count; ++host) {
        const std::size_t port = port_for(placing, host, count, ports);
        hosts.add(address_of(profile, port, places[port]++), port);
    }
    std::set<IpAddress> seen;
    for (const IpAddress& address : hosts.addresses) {
        if (!seen.insert(address).second)
            throw InputError("two hosts would have the address {}", address.to_string());
    }
    return hosts;
}

Pair pair_of(const Profile& profile, const IpAddress& client, const IpAddress& server,
             std::array<std::uint8_t, 2> ports) {
    if (client.is_v4() != server.is_v4())
        throw InputError("{} cannot talk to {}, which is of another family", client.to_string(),
                         server.to_string());
    wire::Path path{{mac_for(client), mac_for(server)}, client, server};
    if (profile.vlan) path.link.add_tag(*profile.vlan);
    return {.paths = {path, path.reversed()},
            .ports = ports,
            .service = profile.service.value_or(kDefaultService),
            .is_foreign = !profile.is_local()};
}

}  // namespace

std::vector<Pair> choose_pairs(const Profile& profile, std::size_t ports) {
    const PlacedHosts hosts = place_hosts(profile, ports);
    const std::size_t count = hosts.ports.size();
    std::vector<Pair> pairs;
    const auto add = [&](std::size_t host, const IpAddress& peer, std::uint8_t peers_port) {
        pairs.push_back(
            pair_of(profile, hosts.addresses[host], peer, {hosts.ports[host], peers_port}));
    };
    if (profile.role == Role::server) {  // each host waits, and has no peer yet
        for (std::size_t host = 0; host < count; ++host)
            add(host, hosts.addresses[host], hosts.ports[host]);
    } else if (profile.role == Role::client) {
        const std::size_t peers = profile.peers.size();
        const bool is_paired = profile.pattern == Pattern::pairs;
        for (std::size_t i = 0; i < (is_paired ? std::max(count, peers) : count * peers); ++i)
            add(i % count, profile.peers[is_paired ? i % peers : i / count],
                hosts.ports[i % count]);
    } else {
        for (const auto& [client, server] : pairs_in(profile.pattern, hosts.ports))
            add(client, hosts.addresses[server], hosts.ports[server]);
    }
    if (pairs.empty())
        throw InputError("traffic needs two hosts; give another --address, or a --peer");
    return pairs;
}

}  // namespace rocegate::gen
