#include "gen/plan/patterns.hpp"

#include <map>

namespace rocegate::gen {

namespace {

using HostPairs = std::vector<std::pair<std::size_t, std::size_t>>;

void pair_off(std::span<const std::size_t> clients, std::span<const std::size_t> servers,
              HostPairs& pairs) {
    for (std::size_t i = 0; !clients.empty() && i < std::max(clients.size(), servers.size()); ++i)
        pairs.emplace_back(clients[i % clients.size()], servers[i % servers.size()]);
}

/// Ports pair up in order, as the gateway's do. The hosts of a lone port talk among themselves.
HostPairs pairs_across(std::span<const std::uint8_t> ports) {
    std::map<std::uint8_t, std::vector<std::size_t>> by_port;
    for (std::size_t host = 0; host < ports.size(); ++host) by_port[ports[host]].push_back(host);
    HostPairs pairs;
    for (auto port = by_port.begin(); port != by_port.end();) {
        const std::span<const std::size_t> near = (port++)->second;
        if (port != by_port.end()) {
            pair_off(near, (port++)->second, pairs);
        } else {
            pair_off(near.first(near.size() / 2), near.subspan(near.size() / 2), pairs);
        }
    }
    return pairs;
}

}  // namespace

std::size_t host_count(const Profile& profile, std::size_t ports) {
    if (profile.hosts) return *profile.hosts;
    if (profile.pattern == Pattern::incast) return 9;
    if (profile.pattern != Pattern::pairs) return std::max<std::size_t>(4, ports);
    return 2 * std::size_t{profile.pairs.value_or((ports + 1) / 2)};
}

std::uint8_t port_for(Pattern pattern, std::size_t host, std::size_t hosts, std::size_t ports) {
    std::size_t port = host % ports;
    if (pattern == Pattern::incast && ports > 1)
        port = host + 1 == hosts ? ports - 1 : host % (ports - 1);
    if (pattern == Pattern::pairs) port = std::min(host % (ports + ports % 2), ports - 1);
    return static_cast<std::uint8_t>(port);
}

HostPairs pairs_in(Pattern pattern, std::span<const std::uint8_t> ports) {
    if (pattern == Pattern::pairs) return pairs_across(ports);
    const std::size_t hosts = ports.size();
    HostPairs pairs;
    // The pairs are ordered by distance, so that an all-to-all's senders begin with different
    // receivers.
    for (std::size_t step = 1; step < hosts; ++step) {
        for (std::size_t client = 0; client < hosts; ++client) {
            const std::size_t server = (client + step) % hosts;
            if (pattern == Pattern::all_to_all ||
                (pattern == Pattern::ring ? step == 1 : server + 1 == hosts))
                pairs.emplace_back(client, server);
        }
    }
    return pairs;
}

}  // namespace rocegate::gen
