#include "forward/route/next_hop.hpp"

#include "forward/route/lookup.hpp"
#include "wire/upper_layer.hpp"

namespace rocegate::forward {

const RouteCacheEntry& NextHopFinder::find(const RouteStep& step, const datapath::Packet& packet) {
    const RouteCacheEntry& entry = find_on_path(step, packet.frame, 0);
    if (entry.action != RouteCacheEntry::Action::choose_path) return entry;
    return find_on_path(step, packet.frame, path_of(packet, entry.total_weight));
}

inline const RouteCacheEntry& NextHopFinder::find_on_path(const RouteStep& step,
                                                          const wire::Frame& frame,
                                                          std::uint32_t path) {
    const datapath::Burst& burst = step.burst;
    if (burst.source != datapath::Source::wire) return uncached_ = look_up(step, frame, path);
    // Without networks and VRFs, all the ways in can share their entries.
    const bool is_scoped = burst.rules->has_networks || !step.tables.vrfs.empty();
    const std::uint64_t ingress = is_scoped ? std::uint64_t{burst.port} << 16U | frame.vlan() : 0;
    const wire::IpAddress destination = frame.destination();
    const Cache::Key key{destination.high(), destination.low(),
                         ingress << 32U | path << 1U | unsigned{frame.ipv6}};
    const datapath::Epoch epoch = epoch_of(*burst.rules);
    const Cache::Place place = cache_.place_of(key);
    const RouteCacheEntry* entry = cache_.find(epoch, key, place);
    if (entry != nullptr && entry->adjacency.version == step.tables.version) [[likely]] {
        return *entry;
    }
    uncached_ = look_up(step, frame, path);
    return uncached_.action == RouteCacheEntry::Action::wait
               ? uncached_
               : cache_.put(epoch, key, place, uncached_);
}

[[gnu::noinline]] RouteCacheEntry NextHopFinder::look_up(const RouteStep& step,
                                                         const wire::Frame& frame,
                                                         std::uint32_t path) {
    using Action = RouteCacheEntry::Action;
    using Outcome = RouteLookup::Outcome;
    const datapath::Burst& burst = step.burst;
    const RouteTables& tables = step.tables;
    const RouteQuery query{
        frame.destination(), frame.ipv6, burst.rules->network_of_vlan(frame.vlan()),
        tables.table_at(burst.port, frame.vlan()),
        burst.source == datapath::Source::wire ? datapath::FormerBindings() : burst.receiver};
    const RouteLookup lookup(tables, *burst.rules, query);
    datapath::Adjacency adjacency{tables.version};
    if (lookup.outcome() == Outcome::local) return {adjacency, Action::local};
    if (lookup.outcome() == Outcome::unreachable) return {adjacency, Action::unreachable};
    if (lookup.outcome() != Outcome::transit) return {adjacency, Action::discard};

    const auto in_16_bits = [](std::uint32_t number) {
        return static_cast<std::uint16_t>(std::min<std::uint32_t>(number, UINT16_MAX));
    };
    const std::uint32_t route_mtu = lookup.route()->mtu != 0 ? lookup.route()->mtu : UINT32_MAX;
    std::size_t paths = 0;
    std::uint32_t weights = 0;
    lookup.visit_paths([&](const RouteLookup::Path& each) {
        if (paths++ == 0 || path > weights) {
            adjacency.port = each.interface.port;
            adjacency.vlan = each.interface.vlan;
            adjacency.macs[1] = each.interface.mac;
            adjacency.mtu = in_16_bits(std::min(each.interface.mtu, route_mtu));
            awaited_ = each.neighbour;
        }
        weights += each.hop.weight;
    });
    if (path == 0 && paths > 1) return {adjacency, Action::choose_path, in_16_bits(weights)};

    const NeighbourEntry* neighbour = step.find_neighbour(awaited_);
    // A frame also waits while earlier ones do, so that it cannot overtake them.
    if (neighbour == nullptr || queue_.find(awaited_) != nullptr) return {adjacency, Action::wait};
    neighbour->is_used.set(true);
    adjacency.macs[0] = neighbour->mac;
    return {adjacency, Action::forward};
}

/// Like a switch it hashes the addresses and the ports. A QP keeps its UDP source port.
std::uint32_t NextHopFinder::path_of(const datapath::Packet& packet, std::uint32_t paths) const {
    const wire::Frame& frame = packet.frame;
    std::uint32_t ports = 0;
    if (frame.is_roce()) {
        ports = frame.udp().source_port.get();
    } else if (const wire::UpperLayer upper =
                   wire::upper_layer_of({frame.ip(), packet.size - frame.ip_offset}, frame.ipv6);
               (upper.protocol == IPPROTO_TCP || upper.protocol == IPPROTO_UDP) &&
               upper.has_ports() && wire::has_plain_header(frame, upper)) {
        ports = wire::load_raw<std::uint32_t>(upper.bytes.data());
    }
    const wire::IpAddress source = frame.source();
    const wire::IpAddress destination = frame.destination();
    const std::uint64_t hash =
        ecmp_hash_(source.high(), source.low(), destination.high(), destination.low(), ports);
    return static_cast<std::uint32_t>((hash & UINT32_MAX) * paths >> 32U) + 1;
}

}  // namespace rocegate::forward
