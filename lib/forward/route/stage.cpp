#include "forward/route/stage.hpp"

#include "forward/route/error_output.hpp"
#include "forward/route/input.hpp"
#include "forward/route/local_input.hpp"
#include "forward/route/output.hpp"
#include "wire/control_protocol.hpp"
#include "wire/link_protocol.hpp"

namespace rocegate::forward {

using datapath::Burst;
using datapath::Packet;
using wire::Frame;

namespace {

/// RFC 1812, 5.3.4 and 5.3.7.
bool is_routable(const Frame& frame) {
    return !frame.ethernet().destination.is_multicast() && frame.kind != Frame::Kind::not_ip &&
           may_transit(frame.source(), frame.ipv6);
}

/// The policy passes link control for its link's sake, and under `other = "forward"` it may not
/// have looked at the sender.
Verdict check_transit_of_non_roce(const RouteStep& step, const Packet& packet) {
    const Frame& frame = packet.frame;
    if (const Verdict verdict = check_ip_length(frame, packet.size); verdict != Verdict::forward)
        return verdict;
    if (is_link_control(frame, packet.size) || is_from_ipv6_router(frame, packet.size))
        return Verdict::no_route;
    return step.burst.rules->policy().model().other == policy::Other::forward &&
                   step.sender_of(frame).is_spoofed
               ? Verdict::spoofed_source
               : Verdict::forward;
}

/// Empty if the packet can take one more hop, over this adjacency.
inline std::optional<IcmpError> check_hop(const Frame& frame,
                                          const datapath::Adjacency& adjacency) {
    // RFC 1812, 5.3.1, and RFC 4443, 3.3.
    if (hops_left(frame) <= 1) return IcmpError{IcmpError::Kind::time_exceeded};
    // RFC 1191, 4, and RFC 4443, 3.2. The router never fragments.
    if (ip_length_of(frame) > adjacency.mtu)
        return IcmpError{IcmpError::Kind::too_big, adjacency.mtu};
    return std::nullopt;
}

}  // namespace

bool RouteStage::admit(Burst& burst) {
    check_arrivals(burst, kernel_.tables());
    return burst.has_exceptions;
}

void RouteStage::run(Burst& burst) {
    const RouteStep step = step_for(burst);
    const std::uint32_t version = step.tables.version;
    datapath::CommonEgress common;
    datapath::FrameSet held;
    for (std::size_t i = 0; i < burst.size; ++i) {
        const Packet& packet = burst.slots[i];
        const datapath::Adjacency& known = burst.cached_adjacency(packet);
        if (known.version == version && burst.passes(packet) && !check_hop(packet.frame, known))
            [[likely]] {
            send_to(known, burst, i);
        } else {
            route(step, i, held);
        }
        common.add(packet.egress);
    }
    burst.egress = common.get();
    if (held.empty()) return;
    std::size_t index = 0;
    burst.remove_if([&](const Packet&, rte_mbuf*) { return held.contains(index++); });
}

[[gnu::noinline]] void RouteStage::route(const RouteStep& step, std::size_t index,
                                         datapath::FrameSet& held) {
    using Action = RouteCacheEntry::Action;
    Burst& burst = step.burst;
    Packet& packet = burst.slots[index];
    const Frame& frame = packet.frame;
    packet.egress = datapath::kNowhere;
    if (!burst.passes(packet) || !is_routable(frame)) return keep_from_transit(step, index);

    const RouteCacheEntry& next = next_hops_.find(step, packet);
    if (!frame.carries_roce()) {
        if (next.action == Action::local) return deliver_locally(step, index);
        const Verdict verdict = check_transit_of_non_roce(step, packet);
        if (verdict != Verdict::forward) return burst.refuse(packet, verdict);
    }
    if (next.action == Action::local || next.action == Action::discard)
        return burst.refuse(packet, Verdict::no_route);
    // RFC 1812, 4.3.3.1, and RFC 4443, 3.1.
    if (next.action == Action::unreachable)
        return refuse_with_error(step, index, {IcmpError::Kind::no_route});
    if (const auto error = check_hop(frame, next.adjacency))
        return refuse_with_error(step, index, *error);
    if (next.action == Action::forward) {
        burst.note_adjacency(packet, next.adjacency);
        send_to(next.adjacency, burst, index);
    } else if (hold_.hold(step, index, next_hops_.awaited())) {
        held.insert(index);
    }
}

/// For a frame that the policy refuses, or that no router would forward.
void RouteStage::keep_from_transit(const RouteStep& step, std::size_t index) {
    Packet& packet = step.burst.slots[index];
    if (may_be_local(packet, step.burst.passes(packet)) &&
        (packet.frame.kind == Frame::Kind::not_ip ||
         next_hops_.find(step, packet).action == RouteCacheEntry::Action::local)) {
        deliver_locally(step, index);
    } else if (step.burst.passes(packet)) {
        step.burst.refuse(packet, Verdict::no_route);
    }
}

}  // namespace rocegate::forward
