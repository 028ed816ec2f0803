#include "forward/route/error_output.hpp"

#include <rte_mbuf.h>

namespace rocegate::forward {

void refuse_with_error(const RouteStep& step, std::size_t index, IcmpError error) {
    datapath::Burst& burst = step.burst;
    datapath::Packet& packet = burst.slots[index];
    burst.refuse(packet, error.kind == IcmpError::Kind::time_exceeded ? Verdict::hop_limit
                         : error.kind == IcmpError::Kind::too_big     ? Verdict::oversize
                                                                      : Verdict::no_route);
    wire::Frame frame = packet.frame;
    const Interface* from = step.arrival_of(frame);
    if (from == nullptr) return;
    const Sender sender = step.sender_of(frame);
    // RFC 1812, 4.3.2.8, and RFC 4443, 2.4 (f).
    if (sender.is_spoofed ||
        !step.limits.take_frame(sender.id, KernelPath::kIcmpErrors, step.clock.now()))
        return;
    const auto source = icmp_source(step.tables, *burst.rules, *from, frame.source());
    if (!source) return;
    // A frame that has waited is no longer in one piece.
    IcmpErrorBuffer copy;
    const auto size = std::min<std::uint32_t>(packet.size, kLongestIcmpError);
    frame.data = static_cast<const std::uint8_t*>(
        rte_pktmbuf_read(burst.mbufs[index], 0, size, copy.data()));
    IcmpErrorBuffer buffer;
    const auto answer = build_icmp_error(error, frame, size, *source, buffer);
    if (!answer.empty()) step.kernel.send_icmp_error(burst.port, sender.id, answer);
}

}  // namespace rocegate::forward
