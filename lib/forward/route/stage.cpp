#include "forward/route/stage.hpp"

#include <rte_mbuf.h>

#include "datapath/mbuf.hpp"
#include "datapath/stages/flow_cache.hpp"
#include "forward/route/local_delivery.hpp"
#include "wire/control_protocol.hpp"
#include "wire/flow_layout.hpp"
#include "wire/group_frame.hpp"
#include "wire/link_protocol.hpp"
#include "wire/parser.hpp"
#include "wire/rewrite.hpp"
#include "wire/upper_layer.hpp"

namespace rocegate::forward {

using datapath::Burst;
using datapath::Packet;
using wire::Frame;

namespace {

// The parts of a decision's key. Paths count from 1.
constexpr std::uint32_t kIsIpv6 = 1;
constexpr unsigned kPathShift = 1;
constexpr unsigned kVlanShift = 32;
constexpr unsigned kPortShift = 48;

/// Marks a frame that has gone into the neighbour queue.
constexpr PortIndex kIsHeld = UINT16_MAX;

bool is_routable(const Frame& frame) {
    return !frame.ethernet().destination.is_multicast() && frame.kind != Frame::Kind::not_ip &&
           may_transit(frame.source(), frame.ipv6);
}

/// Where the IPv4 header of a frame with at most one tag begins, or 0 if it has none.
std::size_t ipv4_offset_of(std::span<const std::uint8_t> bytes, wire::OuterTag tag) {
    const std::size_t offset =
        sizeof(wire::Ethernet) + (tag.is_present ? sizeof(wire::VlanTag) : 0);
    return bytes.size() >= offset + sizeof(wire::Ipv4) &&
                   wire::view<wire::Be16>(&bytes[offset - 2]).get() == wire::kEtherIpv4
               ? offset
               : 0;
}

/// The parser has checked this for RoCE and for its tunnels.
Verdict check_ip_length(const Packet& packet) {
    const Frame& frame = packet.frame;
    if (frame.kind != Frame::Kind::ip) return Verdict::forward;
    if (frame.ipv6 && *frame.ip() >> 4U != 6) return Verdict::malformed;
    return frame.ip_offset + ip_length_of(frame) > packet.size ? Verdict::truncated
                                                               : Verdict::forward;
}

/// `other` and the partitions are about transit, since no router works without ARP. But nothing
/// lifts a binding.
bool may_be_local(const Burst& burst, const Packet& packet) {
    const Frame& frame = packet.frame;
    const Verdict verdict = packet.result.verdict;
    if (frame.carries_roce() || verdict == Verdict::rocev1 || verdict == Verdict::unknown_tunnel)
        return false;
    if (burst.passes(packet)) return true;
    if (verdict != Verdict::spoofed_source) return is_by_policy(verdict);
    // A prefix such as ::/0 covers addresses that any host may use. Local delivery checks those.
    return frame.kind == Frame::Kind::ip && !claim_of(frame, packet.size) &&
           (is_unspecified(frame.source()) || frame.source().is_ipv6_link_local());
}

/// Whether two frames have the same destination MAC, and the same Ethertype or tag and type.
inline bool is_addressed_alike(const std::uint8_t* one, const std::uint8_t* other) {
    const std::size_t type = offsetof(wire::Ethernet, type);
    const bool is_tagged = wire::detail::is_vlan_tag(wire::view<wire::Ethernet>(one).type.get());
    return std::memcmp(one, other, sizeof(wire::Mac)) == 0 &&
           std::memcmp(one + type, other + type, 2) == 0 &&
           (!is_tagged ||
            std::memcmp(one + type + 2, other + type + 2, sizeof(wire::VlanTag)) == 0);
}

/// Gives a frame its next link's header and one hop less. The ICRC covers neither.
inline bool readdress(Packet& packet, rte_mbuf* mbuf, const std::array<wire::Mac, 2>& macs,
                      std::uint16_t vlan) {
    std::uint8_t* bytes = datapath::head_of(mbuf);
    std::memcpy(bytes, &macs, sizeof macs);
    wire::count_hop(bytes, packet.frame);
    const std::size_t tags = packet.frame.tag_bytes() / sizeof(wire::VlanTag);
    if (tags == 0 && vlan == 0) return true;
    packet.frame.data = bytes;
    // The priority is the DSCP's class selector, so DSCP 26 gets priority 3 and DSCP 48 gets 6.
    const auto control = static_cast<std::uint16_t>(packet.frame.dscp() >> 3U << 13U | vlan);
    return datapath::retag(packet, mbuf, static_cast<unsigned>(tags),
                           vlan == 0 ? std::nullopt : std::optional(control));
}

}  // namespace

/// A switch floods frames that are for other stations. Judging those could refuse a connection that
/// does not pass through the gateway. A damaged IPv4 header is refused here too, before its frame
/// can change a connection. The ICRC does not cover the checksum, so cached flows need this as
/// well.
bool RouteStage::admit(Burst& burst) {
    const RouteTables& tables = kernel_.tables();
    burst.forwarding_version = tables.version;
    const Interface* interface = nullptr;
    const std::uint8_t* admitted = nullptr;
    std::size_t admitted_ipv4 = 0;
    for (Packet& packet : burst.packets()) {
        const bool is_long_enough =
            packet.size >= wire::FlowLayout<wire::Ipv4, false>::kShortestFrame;
        if (is_long_enough && admitted != nullptr &&
            is_addressed_alike(admitted, packet.frame.data) &&
            (admitted_ipv4 == 0 || is_sound_plain_ipv4(packet.frame.data + admitted_ipv4)))
            [[likely]] {
            continue;
        }
        const auto tag = wire::outer_tag(packet.bytes());
        if (!tag) [[unlikely]] {
            refuse_early(burst, packet, Verdict::malformed);
            continue;
        }
        if (interface == nullptr || interface->vlan != tag->vlan())
            interface = tables.interface_at(burst.port, tag->vlan());
        // The frame is not parsed yet, so its offsets are still those of the slot's last frame.
        const wire::Mac& mac = wire::view<wire::Ethernet>(packet.frame.data).destination;
        const std::size_t ipv4 = ipv4_offset_of(packet.bytes(), *tag);
        if (interface != nullptr && mac == interface->mac && !tag->has_another) [[likely]] {
            if (is_long_enough)
                std::tie(admitted, admitted_ipv4) = std::pair(packet.frame.data, ipv4);
        } else if (!wire::group_payload(packet.bytes()).empty()) {
            continue;
        } else if (interface == nullptr || tag->has_another) {
            refuse_early(burst, packet, Verdict::wrong_vlan);
            continue;
        } else if (Frame frame;
                   !mac.is_multicast() || (wire::parse(packet.bytes(), frame), frame.is_roce())) {
            refuse_early(burst, packet, Verdict::wrong_mac);
            continue;
        }
        if (ipv4 != 0 && !is_sound_plain_ipv4(packet.frame.data + ipv4) &&
            !is_sound_ipv4(packet.bytes().subspan(ipv4))) [[unlikely]] {
            refuse_early(burst, packet, Verdict::malformed);
        }
    }
    return burst.has_exceptions;
}

inline std::uint64_t RouteStage::key_of(const Burst& burst, const Frame& frame) const {
    const std::uint64_t key = frame.ipv6 ? kIsIpv6 : 0;
    if (!is_scoped_) return key;
    return key | std::uint64_t{frame.vlan()} << kVlanShift |
           std::uint64_t{burst.port} << kPortShift;
}

inline RouteStage::Decision& RouteStage::look_up(const Burst& burst,
                                                 const wire::IpAddress& destination,
                                                 std::uint64_t key) {
    Decision& line = cache_[hash_(destination.high() + key, destination.low()) % kCacheLines];
    if ((line.destination.difference_from(destination) | (line.epoch ^ epoch_) |
         (line.key ^ key)) == 0) [[likely]] {
        return line;
    }
    return decide(*burst.rules, line, destination, key);
}

inline bool RouteStage::take_cached_way(Burst& burst, std::size_t index) const {
    Packet& packet = burst.slots[index];
    if (packet.way == datapath::kNoWay || !packet.result.is_permitted()) return false;
    const Hop& hop = hops_[packet.way];
    if (hops_left(packet.frame) <= 1 || ip_length_of(packet.frame) > hop.mtu) return false;
    packet.egress = hop.port;
    if (!readdress(packet, burst.mbufs[index], hop.macs, hop.vlan)) [[unlikely]] {
        burst.refuse(packet, Verdict::oversize);
    }
    return true;
}

void RouteStage::cache_way(Burst& burst, const Packet& packet, Decision& decision) {
    if (decision.way == datapath::kNoWay && hop_count_ < datapath::kNoWay) {
        // Most destinations are behind the same few neighbours, which then share their place.
        const Hop hop{decision.macs, decision.port, decision.vlan, decision.mtu};
        const std::span first(&hops_[0], std::min<std::size_t>(hop_count_, 16));
        const auto same = std::ranges::find(first, hop);
        decision.way =
            same != first.end() ? static_cast<datapath::Way>(same - first.begin()) : hop_count_++;
        hops_[decision.way] = hop;
    }
    burst.flow_cache->set_way(packet, decision.way);
}

[[gnu::noinline]] void RouteStage::route(Burst& burst, std::size_t index) {
    Packet& packet = burst.slots[index];
    const Frame& frame = packet.frame;
    if (!burst.passes(packet) || !is_routable(frame)) [[unlikely]] {
        return route_exception(burst, index, nullptr);
    }
    const wire::IpAddress destination = frame.destination();
    Decision* decision = burst.origin == datapath::Origin::wire
                             ? &look_up(burst, destination, key_of(burst, frame))
                             : &decide(*burst.rules, uncached_, destination, key_of(burst, frame),
                                       burst.receivers_port);
    if (!frame.carries_roce() && decision->action != Action::local &&
        !may_transit_as_non_roce(burst, packet))
        return;
    if (decision->action == Action::choose_path) {
        decision = &look_up(burst, destination,
                            key_of(burst, frame) | path_of(packet, decision->mtu) << kPathShift);
    }
    if (decision->action != Action::forward || hops_left(frame) <= 1 ||
        ip_length_of(frame) > decision->mtu) [[unlikely]] {
        return route_exception(burst, index, decision);
    }
    if (are_ways_valid_ && burst.is_cached(index)) cache_way(burst, packet, *decision);
    packet.egress = decision->port;
    if (!readdress(packet, burst.mbufs[index], decision->macs, decision->vlan)) [[unlikely]] {
        burst.refuse(packet, Verdict::oversize);
    }
}

void RouteStage::run(Burst& burst) {
    tables_ = &kernel_.tables();
    const std::uint64_t epoch = std::uint64_t{burst.rules->generation} << 32U | tables_->version;
    if (std::exchange(epoch_, epoch) != epoch) hop_count_ = 0;
    are_ways_valid_ = burst.forwarding_version == tables_->version;
    const std::uint32_t cached = are_ways_valid_ ? burst.cached : 0;
    is_scoped_ = burst.rules->has_networks || !tables_->vrfs.empty();
    datapath::CommonEgress common;
    for (std::size_t i = 0; i < burst.size; ++i) {
        if ((cached >> i & 1U) == 0 || !take_cached_way(burst, i)) [[unlikely]] {
            route(burst, i);
        }
        common.add(burst.slots[i].egress);
    }
    burst.egress = common.get();
    if (std::exchange(has_held_, false))
        burst.remove_if([](const Packet& packet, rte_mbuf*) { return packet.egress == kIsHeld; });
}

[[gnu::noinline]] RouteStage::Decision& RouteStage::decide(const datapath::Ruleset& rules,
                                                           Decision& line,
                                                           const wire::IpAddress& destination,
                                                           std::uint64_t key, PortIndex seen_at) {
    Decision decision{destination, epoch_, key};
    const auto keep = [&](Action action) -> Decision& {
        decision.action = action;
        return (action == Action::wait ? uncached_ : line) = decision;
    };
    if ((key & kIsIpv6) != 0 && destination.is_v4()) return keep(Action::discard);
    const auto vlan = static_cast<std::uint16_t>(key >> kVlanShift);
    const wire::NetworkId network = rules.network_of_vlan(vlan);
    const std::uint32_t table = tables_->table_at(static_cast<PortIndex>(key >> kPortShift), vlan);
    if (tables_->is_local(destination, table)) return keep(Action::local);
    if (!may_transit(destination, !destination.is_v4())) return keep(Action::discard);
    const Route* route = tables_->fib->find(destination, table);
    if (route == nullptr || route->type == Route::Type::unreachable)
        return keep(Action::unreachable);
    if (route->type != Route::Type::unicast) return keep(Action::discard);

    const policy::EndpointId receiver = rules.policy().endpoint_at(destination, network);
    const std::uint32_t path = static_cast<std::uint32_t>(key) >> kPathShift;
    // A receiver that has left the policy has no bindings to outrank another tenant's route.
    const bool has_left = receiver == policy::kNoEndpoint && seen_at != kNoPort;
    const NextHop* chosen = nullptr;
    std::uint32_t weights = 0;
    for (const NextHop& hop : route->hops) {
        const Interface* way = tables_->usable(hop, rules, network, receiver);
        if (way == nullptr || (has_left && way->port != seen_at)) continue;
        if (chosen == nullptr || path > weights) chosen = &hop;
        weights += hop.weight;
        if (has_left) break;
    }
    if (chosen == nullptr) return keep(Action::discard);
    if (path == 0 && weights != chosen->weight) {
        decision.mtu = static_cast<std::uint16_t>(std::min<std::uint32_t>(weights, UINT16_MAX));
        return keep(Action::choose_path);
    }

    const Interface& way = *tables_->interface(chosen->interface);
    decision.port = way.port;
    decision.vlan = way.vlan;
    decision.mtu = static_cast<std::uint16_t>(
        std::min({way.mtu, route->mtu != 0 ? route->mtu : way.mtu, std::uint32_t{UINT16_MAX}}));
    awaited_ = {chosen->gateway.value_or(destination), way.index};
    const auto neighbour = tables_->neighbours.find(awaited_);
    // A frame also waits while earlier ones do, so that it cannot overtake them.
    if (neighbour == tables_->neighbours.end() || queue_.find(awaited_) != nullptr)
        return keep(Action::wait);
    neighbour->second.is_used.set(true);
    decision.macs = {neighbour->second.mac, way.mac};
    return keep(Action::forward);
}

/// Like a switch it hashes the addresses and the ports. A QP keeps its UDP source port.
std::uint32_t RouteStage::path_of(const Packet& packet, std::uint32_t paths) const {
    const Frame& frame = packet.frame;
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

/// The policy passes link control for its link's sake, and under `other = "forward"` it may not
/// have looked at the sender. Refuses the frame if the answer is no.
[[gnu::noinline]] bool RouteStage::may_transit_as_non_roce(Burst& burst, Packet& packet) const {
    Verdict verdict = check_ip_length(packet);
    if (verdict == Verdict::forward) {
        if (is_link_control(packet.frame, packet.size) ||
            is_from_ipv6_router(packet.frame, packet.size)) {
            verdict = Verdict::no_route;
        } else if (burst.rules->policy().model().other == policy::Other::forward &&
                   sender_of(burst, packet.frame).is_spoofed) {
            verdict = Verdict::spoofed_source;
        } else {
            return true;
        }
    }
    packet.egress = datapath::kNowhere;
    burst.refuse(packet, verdict);
    return false;
}

/// `decision` is null for a frame that is refused, or that no router would forward.
[[gnu::noinline]] void RouteStage::route_exception(Burst& burst, std::size_t index,
                                                   const Decision* decision) {
    Packet& packet = burst.slots[index];
    const Frame& frame = packet.frame;
    packet.egress = datapath::kNowhere;
    if (decision == nullptr) {
        if (may_be_local(burst, packet) &&
            (frame.kind == Frame::Kind::not_ip ||
             look_up(burst, frame.destination(), key_of(burst, frame)).action == Action::local)) {
            deliver_locally(burst, index);
        } else if (burst.passes(packet)) {
            burst.refuse(packet, Verdict::no_route);
        }
    } else if (decision->action == Action::local && !frame.carries_roce()) {
        deliver_locally(burst, index);
    } else if (decision->action == Action::local || decision->action == Action::discard) {
        burst.refuse(packet, Verdict::no_route);
    } else if (decision->action == Action::unreachable) {
        refuse_with_error(burst, index, Verdict::no_route, {IcmpError::Kind::no_route});
    } else if (hops_left(frame) <= 1) {
        refuse_with_error(burst, index, Verdict::hop_limit, {IcmpError::Kind::time_exceeded});
    } else if (ip_length_of(frame) > decision->mtu) {
        refuse_with_error(burst, index, Verdict::oversize,
                          {IcmpError::Kind::too_big, decision->mtu});
    } else {
        hold(burst, index);
    }
}

/// The gateway's own frames are charged to their receiver, which has caused them.
Sender RouteStage::sender_of(const Burst& burst, const Frame& frame) const {
    const datapath::Ruleset& rules = *burst.rules;
    if (burst.origin != datapath::Origin::wire) {
        return {sender_id_of(rules, rules.policy().endpoint_at(
                                        frame.destination(), rules.network_of_vlan(frame.vlan())))};
    }
    // The interface may have gone since the frame was admitted.
    const Interface* from = tables_->interface_at(burst.port, frame.vlan());
    if (from == nullptr) return {.is_spoofed = !rules.monitors};
    return identify_sender(rules, *from, frame.source(), frame.ethernet().source);
}

void RouteStage::deliver_locally(Burst& burst, std::size_t index) {
    Packet& packet = burst.slots[index];
    if (const Verdict verdict = check_ip_length(packet); verdict != Verdict::forward)
        return burst.refuse(packet, verdict);
    const Interface* from = tables_->interface_at(burst.port, packet.frame.vlan());
    // A frame in a listed VNI is of another network than the twin that its outer header names.
    if (burst.origin != datapath::Origin::wire || from == nullptr ||
        packet.network() != burst.rules->network_of_vlan(from->vlan))
        return burst.refuse(packet, Verdict::no_route);
    const auto [verdict, kind, sender, neighbour] =
        check_local_delivery(*tables_, *burst.rules, *from, packet.frame, packet.size);
    if (verdict != Verdict::local) return burst.refuse(packet, verdict);
    const NeighbourKey key{neighbour.value_or(wire::IpAddress()), from->index};
    const auto admit = [&, owner = sender] {
        return kernel_.admit_neighbour(key, owner, clock_.now());
    };
    const bool has_room =
        limits_.take_frame(sender, kind, clock_.now()) &&
        (is_unspecified(key.address) || tables_->neighbours.contains(key) ||
         limits_.take_neighbour(sender, key, tables_->neighbour_table_size, clock_.now(), admit)) &&
        kernel_.deliver(burst.port, kind, sender, burst.mbufs[index]);
    burst.refuse(packet, has_room ? Verdict::local : Verdict::kernel_limit);
}

void RouteStage::refuse_with_error(Burst& burst, std::size_t index, Verdict verdict,
                                   IcmpError error) {
    Packet& packet = burst.slots[index];
    burst.refuse(packet, verdict);
    Frame frame = packet.frame;
    const Interface* from = tables_->interface_at(burst.port, frame.vlan());
    if (burst.origin != datapath::Origin::wire || from == nullptr) return;
    const Sender sender = sender_of(burst, frame);
    if (sender.is_spoofed || !limits_.take_frame(sender.id, KernelPath::kIcmpErrors, clock_.now()))
        return;
    const auto source = icmp_source(*tables_, *burst.rules, *from, frame.source());
    if (!source) return;
    // A frame that has waited is no longer in one piece.
    IcmpErrorBuffer copy;
    const auto size = std::min<std::uint32_t>(packet.size, kLongestIcmpError);
    frame.data = static_cast<const std::uint8_t*>(
        rte_pktmbuf_read(burst.mbufs[index], 0, size, copy.data()));
    IcmpErrorBuffer buffer;
    const auto answer = build_icmp_error(error, frame, size, *source, buffer);
    if (!answer.empty()) kernel_.send_icmp_error(burst.port, sender.id, answer);
}

void RouteStage::hold(Burst& burst, std::size_t index) {
    Packet& packet = burst.slots[index];
    const SenderId sender = sender_of(burst, packet.frame).id;
    const NeighbourQueue::Outcome outcome =
        queue_.push(awaited_,
                    {packet, burst.mbufs[index], burst.port, burst.account, burst.origin,
                     burst.rules->generation, sender},
                    clock_.now());
    if (outcome == NeighbourQueue::Outcome::no_room) return burst.refuse(packet, Verdict::no_route);
    if (outcome == NeighbourQueue::Outcome::held_and_unrequested) {
        kernel_.resolve(
            awaited_, sender,
            owner_id_of(*burst.rules, *tables_->interface(awaited_.interface), awaited_.address));
    }
    packet.egress = kIsHeld;
    has_held_ = true;
}

bool RouteStage::resume(Burst& burst) {
    constexpr Duration kScanInterval = std::chrono::milliseconds(100);
    if (queue_.waiting().empty()) return false;
    tables_ = &kernel_.tables();
    if (tables_->version == scanned_version_ && clock_.now() < next_scan_) return false;
    for (NeighbourQueue::Waiting& waiting : queue_.waiting()) {
        if (waiting.refusal == Verdict::forward && clock_.now() < waiting.deadline &&
            !tables_->neighbours.contains(waiting.key)) {
            continue;
        }
        release(waiting, burst);
        return true;
    }
    scanned_version_ = tables_->version;
    next_scan_ = clock_.now() + kScanInterval;
    return false;
}

/// Takes out the oldest frames of one neighbour, as far as they came by one port.
void RouteStage::release(NeighbourQueue::Waiting& waiting, Burst& burst) {
    const auto neighbour = tables_->neighbours.find(waiting.key);
    const Interface* way = tables_->interface(waiting.key.interface);
    const Verdict refusal = waiting.refusal;
    burst.reset(waiting.first->port, waiting.first->account, waiting.first->origin);
    burst.egress.reset();
    for (std::size_t left = std::min(waiting.size, datapath::kBurst); left > 0; --left) {
        const NeighbourQueue::Held& held = *waiting.first;
        if (held.port != burst.port || held.account != burst.account) break;
        const std::size_t index = burst.size++;
        Packet& packet = burst.slots[index] = held.packet;
        packet.frame.data = datapath::head_of(burst.mbufs[index] = held.mbuf);
        if (refusal != Verdict::forward) {
            burst.refuse(packet, refusal);
        } else if (burst.origin == datapath::Origin::wire &&
                   held.generation != burst.rules->generation) {
            burst.refuse(packet, Verdict::no_route);  // the new policy may forbid it
        } else if (neighbour == tables_->neighbours.end()) {
            refuse_with_error(burst, index, Verdict::no_route, {IcmpError::Kind::no_neighbour});
        } else if (readdress(packet, held.mbuf, {neighbour->second.mac, way->mac}, way->vlan)) {
            burst.egress = way->port;
        } else {
            burst.refuse(packet, Verdict::oversize);
        }
        queue_.pop(waiting);
    }
}

void RouteStage::abandon_held_frames(Verdict reason) {
    for (NeighbourQueue::Waiting& waiting : queue_.waiting()) waiting.refusal = reason;
    next_scan_ = Time::min();
}

}  // namespace rocegate::forward
