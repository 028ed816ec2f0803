#include "datapath/rate/metering.hpp"

#include "datapath/non_roce.hpp"
#include "wire/cm_message.hpp"
#include "wire/control_protocol.hpp"

namespace rocegate::datapath {

namespace {

// A longer frame pays in full, or its padding would carry data past every rate. These count from
// the IP header to the end of the frame, so that tags and a tunnel's headers make no difference.
constexpr std::size_t kMostFreeBytes = 128;
constexpr std::size_t kMostFreeBytesOfCm = 332;  // a MAD over IPv6, and an FCS

}  // namespace

/// Holding back acknowledgements or congestion notices would only bring more traffic. But an
/// acknowledgement that overtakes READ responses tells the requester that they are lost.
Metering metering_of(const Ruleset& rules, const Packet& packet) {
    const wire::Frame& frame = packet.frame;
    if (frame.kind == wire::Frame::Kind::not_ip) return Metering::exempt;
    const std::size_t bytes = packet.size - frame.ip_offset;
    if (frame.is_roce() && frame.qpn() == wire::Qpn::cm)
        return bytes > kMostFreeBytesOfCm || wire::is_other_mad(frame) ? Metering::full
                                                                       : Metering::exempt;
    if (bytes > kMostFreeBytes) return Metering::full;
    if (!frame.is_roce()) {
        const bool is_control =
            is_link_control(frame, packet.size) ||
            has_exception(rules.policy().model(), frame, packet.size, packet.network());
        return is_control ? Metering::exempt : Metering::full;
    }
    if (packet.operation == wire::kCongestion) return Metering::exempt;
    const std::uint8_t opcode = frame.bth().opcode;
    return wire::is_acknowledge(opcode) || opcode == IBV_OPCODE_RC_ATOMIC_ACKNOWLEDGE
               ? Metering::in_order
               : Metering::full;
}

}  // namespace rocegate::datapath
