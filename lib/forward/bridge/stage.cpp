#include "forward/bridge/stage.hpp"

#include "datapath/mbuf.hpp"
#include "wire/control_protocol.hpp"
#include "wire/group_frame.hpp"
#include "wire/link_protocol.hpp"
#include "wire/parser.hpp"

namespace rocegate::forward {

using datapath::Adjacency;
using datapath::Burst;
using datapath::Packet;

bool BridgeStage::admit(Burst& burst) {
    const VlanMap& vlans = bridge_.vlans();
    if (vlans.carries_all(burst.port)) return false;
    const std::uint16_t access = vlans.access_vlan(burst.port);
    if (access != 0) {
        burst.max_frame = static_cast<std::uint32_t>(
            std::min(burst.max_frame + sizeof(wire::VlanTag), wire::kMaxFrameBytes));
    }
    for (std::size_t i = 0; i < burst.size; ++i) {
        Packet& packet = burst.slots[i];
        if (!wire::group_payload(packet.bytes()).empty()) continue;
        const auto tag = wire::outer_tag(packet.bytes());
        // The parser would no longer see VLAN 0 once the access VLAN has replaced it.
        if (!tag || (tag->has_another && tag->vlan() == 0)) {
            refuse_early(burst, packet, Verdict::malformed);
            continue;
        }
        const std::uint16_t vlan = vlans.vlan_on_arrival(burst.port, tag->vlan());
        const auto control = static_cast<std::uint16_t>(tag->control | vlan);
        if (!vlans.members(vlan)[burst.port]) {
            refuse_early(burst, packet, Verdict::wrong_vlan);
        } else if (vlan != tag->vlan() &&
                   !datapath::retag(packet, burst.mbufs[i], tag->is_present, control)) {
            refuse_early(burst, packet, Verdict::oversize);
        }
    }
    return true;
}

void BridgeStage::run(Burst& burst) {
    const std::uint32_t version = fdb_.version();
    datapath::CommonEgress common;
    for (Packet& packet : burst.packets()) {
        if (!burst.passes(packet)) [[unlikely]] {
            continue;
        }
        if (const Adjacency& known = burst.cached_adjacency(packet); holds(known, version))
            [[likely]] {
            packet.egress = known.port;
        } else {
            switch_by_cache(burst, packet, version);
        }
        common.add(packet.egress);
    }
    burst.egress = common.get();
}

[[gnu::noinline]] void BridgeStage::switch_by_cache(Burst& burst, Packet& packet,
                                                    std::uint32_t version) {
    const wire::Frame& frame = packet.frame;
    // The way of a link protocol depends on more than the key holds.
    if (!frame.carries_roce() &&
        (frame.kind == wire::Frame::Kind::not_ip || is_link_control(frame, packet.size))) {
        switch_frame(burst, packet);
        return;
    }
    const bool is_among_members = frame.carries_roce() || packet.result.key.partition() != 0;
    const wire::IpAddress destination = frame.destination();
    const Cache::Key key{
        destination.high(), destination.low(),
        wire::load_raw<std::uint64_t>(frame.data),  // with the next, the two MACs
        wire::load_raw<std::uint32_t>(frame.data + 8) | std::uint64_t{frame.vlan()} << 32U |
            std::uint64_t{is_among_members} << 44U | std::uint64_t{frame.has_inner_tag()} << 45U |
            std::uint64_t{burst.port} << 48U |
            std::uint64_t{static_cast<std::uint8_t>(burst.source)} << 60U};
    const datapath::Epoch epoch = epoch_of(*burst.rules);
    const Cache::Place place = cache_.place_of(key);
    const Adjacency* adjacency = cache_.find(epoch, key, place);
    if (adjacency == nullptr || !holds(*adjacency, version)) {
        Adjacency found{.version = version,
                        .counters = {fdb_.counter_of(frame.ethernet().source, frame.vlan()),
                                     fdb_.counter_of(frame.ethernet().destination, frame.vlan())}};
        found.generation = generation_of(found);
        if (!switch_frame(burst, packet)) return;
        found.port = packet.egress;
        adjacency = &cache_.put(epoch, key, place, found);
    }
    packet.egress = adjacency->port;
    burst.note_adjacency(packet, *adjacency);
}

[[gnu::noinline]] bool BridgeStage::switch_frame(Burst& burst, Packet& packet) {
    const datapath::Ruleset& rules = *burst.rules;
    const wire::Frame& frame = packet.frame;
    const wire::Ethernet& header = frame.ethernet();
    const std::uint16_t vlan = frame.vlan();
    if (burst.source == datapath::Source::reply) {
        packet.egress = burst.port;
        return false;
    }
    const bool is_own = burst.source != datapath::Source::wire;
    const PortMask rightful =
        is_own ? PortMask() : Bridge::rightful_ports(rules, frame, burst.port);
    const bool learns = !is_own && !header.source.is_multicast() && rightful.none();
    const bool has_learned = !learns || fdb_.learn(header.source, vlan, burst.port, clock_.now());

    const Bridge::Query query = Bridge::query_for(bridge_.vlans(), burst.port, packet, is_own);
    const PortMask wanted = bridge_.ports_for(rules, query);
    const PortMask ports = wanted & ~rightful;
    const std::size_t count = ports.count();
    packet.egress = count > 1 ? burst.add_flood(ports) : next_port(ports);
    if (count == 0)
        burst.refuse(packet, wanted.any() ? Verdict::spoofed_source : Verdict::no_route);
    // A group's ports depend on the partition, which the cache does not hold.
    return has_learned && count == 1 &&
           !(query.is_among_members && frame.destination().is_multicast());
}

void BridgeStage::finish(Burst& burst) {
    const VlanMap& vlans = bridge_.vlans();
    if (!vlans.has_access_ports()) return;
    for (std::size_t i = 0; i < burst.size; ++i) {
        Packet& packet = burst.slots[i];
        const PortIndex egress = burst.egress_of(packet);
        if (vlans.access_vlan(egress) == 0) continue;
        packet.frame.data = datapath::head_of(burst.mbufs[i]);
        if (vlans.is_untagged_on(egress, packet.frame.vlan()))
            datapath::retag(packet, burst.mbufs[i], 1, std::nullopt);
    }
}

}  // namespace rocegate::forward
