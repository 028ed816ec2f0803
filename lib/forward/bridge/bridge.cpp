#include "forward/bridge/bridge.hpp"

#include <fmt/core.h>

#include "forward/bridge/stage.hpp"
#include "wire/control_protocol.hpp"
#include "wire/link_protocol.hpp"

namespace rocegate::forward {

namespace {

/// IEEE 802.1Q keeps 01:80:c2:00:00:0x on their link, or one tenant could pause the others' ports.
/// Spanning tree's own address passes, so that the switches around can still see a loop.
bool stays_on_its_link(const wire::Mac& mac) {
    const auto& bytes = mac.bytes;
    return bytes[0] == 0x01 && bytes[1] == 0x80 && bytes[2] == 0xc2 && bytes[3] == 0 &&
           bytes[4] == 0 && bytes[5] >= 1 && bytes[5] <= 0x0f;
}

}  // namespace

Bridge::Bridge(std::size_t ports, VlanMap vlans, const BridgeOptions& options, flow::Rcu& rcu)
    : rcu_(rcu),
      vlans_(std::make_unique<VlanMap>(std::move(vlans))),
      published_vlans_(vlans_.get()),
      ageing_(options.ageing.value_or(BridgeOptions::kUsualAgeing)),
      fdb_(std::make_unique<Fdb>(ports, options.max_macs.value_or(BridgeOptions::kUsualMacs), rcu)),
      went_down_(kMaxPorts) {}

std::unique_ptr<datapath::ForwardStage> Bridge::make_stage(datapath::RoundClock& clock) const {
    return std::make_unique<BridgeStage>(*this, *fdb_, clock);
}

Bridge::Query Bridge::query_for(const VlanMap& vlans, PortIndex port,
                                const datapath::Packet& packet, bool is_own) {
    const wire::Frame& frame = packet.frame;
    const std::uint16_t vlan = frame.vlan();
    Query query{.candidates = vlans.members(vlan),
                .vlan = vlan,
                .mac = frame.ethernet().destination,
                .partition = packet.result.key.partition()};
    if (frame.kind == wire::Frame::Kind::not_ip) {
        query.receiver = arp_receiver_of(frame, packet.size);
    } else {
        query.receiver = frame.destination();
        query.is_among_members = frame.carries_roce() || query.partition != 0;
        query.is_discovery = !query.is_among_members && is_link_control(frame, packet.size);
    }
    // A DREQ has to reach its host even if both hosts are behind one port.
    if (!is_own || !frame.carries_roce()) query.candidates.reset(port);
    // Without its outer tag the frame would be in its inner tag's VLAN.
    for (PortIndex each = 0; frame.has_inner_tag() && each < kAbsentPort; ++each) {
        if (vlans.is_untagged_on(each, vlan)) query.candidates.reset(each);
    }
    if (wire::stays_on_its_link(frame)) query.candidates.reset();
    return query;
}

PortMask Bridge::ports_for(const datapath::Ruleset& rules, const Query& query) const {
    if (query.mac && stays_on_its_link(*query.mac)) return {};
    PortMask allowed = ~PortMask();
    PortMask flooded = allowed;
    if (query.receiver && !rules.monitors) {
        const datapath::EgressRules& egress = rules.egress();
        const wire::NetworkId network = rules.network_of_vlan(query.vlan);
        const PortMask bound = egress.ports_of(
            query.is_among_members ? rules.policy().endpoint_at(*query.receiver, network)
                                   : rules.policy().owner_on_link(*query.receiver, network));
        if (bound.any()) {
            allowed = flooded = bound;
        } else if (query.is_among_members && query.receiver->is_multicast()) {
            allowed = flooded = egress.ports_of_members(query.partition);
        } else if (query.is_among_members) {
            flooded = egress.unclaimed();
        } else if (query.is_discovery) {
            // It may be for a bound host's link-local address, whose MAC another has used since.
            allowed.reset();
        }
    }
    const auto known = query.mac ? fdb_->find(*query.mac, query.vlan) : std::nullopt;
    return query.candidates & (known && allowed[*known] ? PortMask().set(*known) : flooded);
}

void Bridge::add_port(PortIndex port, const datapath::NewPort& about) {
    VlanMap next = *vlans_;
    next.add_port(port, about.name, about.access, about.vlans);
    publish(std::move(next));
}

void Bridge::remove_port(PortIndex port) {
    VlanMap next = *vlans_;
    next.remove_port(port);
    publish(std::move(next));
    note_link(port, false);
}

void Bridge::publish(VlanMap vlans) {
    auto other = std::make_unique<const VlanMap>(std::move(vlans));
    {
        const std::lock_guard lock(vlans_mutex_);
        vlans_.swap(other);
    }
    published_vlans_.store(vlans_.get(), std::memory_order_release);
    fdb_->invalidate_caches();
    rcu_.synchronize();
}

void Bridge::note_link(PortIndex port, bool is_up) {
    if (is_up) return;
    went_down_[port] = true;
    has_any_gone_down_ = true;
}

void Bridge::maintain(const datapath::Ruleset& rules, Time now) {
    const bool is_new_policy = swept_generation_ != rules.generation;
    if (now < next_sweep_ && !is_new_policy && !has_any_gone_down_) return;
    has_any_gone_down_ = false;
    next_sweep_ = now + std::chrono::seconds(1);
    swept_generation_ = rules.generation;
    PortMask down;
    for (std::size_t port = 0; port < port_count(); ++port)
        down[port] = went_down_[port].exchange(false);
    fdb_->sweep(now, [&](const Fdb::Entry& entry) {
        // An entry in use is refreshed once between two sweeps, so it may seem a second older.
        return entry.idle_seconds <= ageing_ + 1 && !down[entry.port] &&
               (!is_new_policy || rules.monitors ||
                rules.egress().may_learn(entry.mac, entry.vlan, entry.port));
    });
}

datapath::Admission Bridge::explain_admission(PortIndex port, std::uint16_t vlan) const {
    const std::lock_guard lock(vlans_mutex_);
    const std::uint16_t inside = vlans_->vlan_on_arrival(port, vlan);
    if (vlans_->members(inside)[port]) return {inside};
    return {inside, Verdict::wrong_vlan,
            inside == 0 ? "the port carries no untagged frames"
                        : fmt::format("the port does not carry VLAN {}", inside)};
}

datapath::Egress Bridge::explain_egress(const datapath::Ruleset& rules, PortIndex port,
                                        const datapath::Packet& packet) const {
    const std::lock_guard lock(vlans_mutex_);
    Query query = query_for(*vlans_, port, packet, false);
    if (query.mac == wire::Mac{}) query.mac.reset();
    const wire::IpAddress destination = packet.frame.destination();
    const bool is_bound =
        rules
            .bound_ports(rules.policy().endpoint_at(destination, rules.network_of_vlan(query.vlan)))
            .any();
    const bool is_learned = query.mac && fdb_->find(*query.mac, query.vlan);
    const PortMask wanted = ports_for(rules, query);
    const PortMask ports = wanted & ~rightful_ports(rules, packet.frame, port);
    if (ports.none() && wanted.any())
        return {"the source's MAC is bound to the destination's port", Verdict::spoofed_source};
    if (ports.none() && !query.mac && !is_bound && !destination.is_multicast() &&
        query.candidates.any())
        return {
            "it leaves by the port where the destination's MAC is learned, and by none until then"};
    if (ports.none())
        return {"no other port of the source's VLAN leads to the destination", Verdict::no_route};
    datapath::Egress egress{destination.is_multicast() ? "the partition's members are there"
                            : is_bound                 ? "the destination is bound to it"
                            : is_learned               ? "the destination's MAC was learned there"
                                         : "RoCE is flooded there until its MAC is learned"};
    for (PortIndex each = next_port(ports); each < kMaxPorts; each = next_port(ports, ++each)) {
        const bool is_untagged = vlans_->is_untagged_on(each, query.vlan);
        egress.hops.push_back({{each, is_untagged ? std::uint16_t{0} : query.vlan, query.mac}});
    }
    return egress;
}

}  // namespace rocegate::forward
