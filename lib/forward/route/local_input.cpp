#include "forward/route/local_input.hpp"

#include "forward/route/local_delivery.hpp"
#include "wire/link_protocol.hpp"

namespace rocegate::forward {

bool may_be_local(const datapath::Packet& packet, bool passes) {
    const wire::Frame& frame = packet.frame;
    const Verdict verdict = packet.result.verdict;
    if (frame.carries_roce() || verdict == Verdict::rocev1 || verdict == Verdict::unknown_tunnel)
        return false;
    if (passes) return true;
    if (verdict != Verdict::spoofed_source) return is_by_policy(verdict);
    // A prefix such as ::/0 covers addresses that any host may use. Local delivery checks those.
    return frame.kind == wire::Frame::Kind::ip && !claim_of(frame, packet.size) &&
           (is_unspecified(frame.source()) || frame.source().is_ipv6_link_local());
}

void deliver_locally(const RouteStep& step, std::size_t index) {
    const auto& [burst, tables, kernel, limits, clock] = step;
    datapath::Packet& packet = burst.slots[index];
    if (const Verdict verdict = check_ip_length(packet.frame, packet.size);
        verdict != Verdict::forward)
        return burst.refuse(packet, verdict);
    const Interface* from = step.arrival_of(packet.frame);
    const LocalDelivery delivery = check_local_delivery(tables, *burst.rules, from, packet);
    if (delivery.verdict != Verdict::local) return burst.refuse(packet, delivery.verdict);

    const Time now = clock.now();
    const NeighbourKey key{delivery.neighbour.value_or(wire::IpAddress()), from->index};
    const auto admit = [&] { return step.kernel.admit_neighbour(key, delivery.sender, now); };
    const bool has_room =
        limits.take_frame(delivery.sender, delivery.kind, now) &&
        (is_unspecified(key.address) || tables.neighbours.contains(key) ||
         limits.take_neighbour(delivery.sender, key, tables.neighbour_table_size, now, admit)) &&
        kernel.deliver(burst.port, delivery.kind, delivery.sender, burst.mbufs[index]);
    burst.refuse(packet, has_room ? Verdict::local : Verdict::kernel_limit);
}

}  // namespace rocegate::forward
