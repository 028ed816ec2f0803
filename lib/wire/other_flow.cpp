#include "wire/other_flow.hpp"

#include "wire/group_frame.hpp"
#include "wire/link_protocol.hpp"
#include "wire/parser.hpp"
#include "wire/tunnel.hpp"

namespace rocegate::wire {

namespace {

bool can_be_endpoint(const IpAddress& address, const Frame& frame) {
    if (address.is_multicast() || address.is_unspecified()) return false;
    return !address.is_v4() || (!frame.ipv6 && address.v4() != 0 && address.v4() != UINT32_MAX);
}

OtherFlow::Kind kind_by_addresses(const Frame& frame, std::size_t size) {
    constexpr Mac kEveryone{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
    if (!can_be_endpoint(frame.source(), frame) || is_from_ipv6_router(frame, size))
        return OtherFlow::Kind::broadcast;
    const IpAddress destination = frame.destination();
    if (destination.is_multicast() && destination.is_v4() != frame.ipv6)
        return OtherFlow::Kind::multicast;
    // Only its MAC tells a subnet's broadcast address from a host's.
    return can_be_endpoint(destination, frame) && frame.ethernet().destination != kEveryone
               ? OtherFlow::Kind::unicast
               : OtherFlow::Kind::broadcast;
}

}  // namespace

std::optional<OtherFlow> other_flow_of(std::span<const std::uint8_t> bytes) {
    Frame frame;
    if (parse(bytes, frame) != Verdict::forward || frame.is_roce()) return std::nullopt;
    OtherFlow flow{.ethertype = ethertype_of(frame),
                   .has_tunnelled_roce = is_tunnelled_roce(bytes)};
    if (frame.kind == Frame::Kind::not_ip) {
        if (is_link_protocol(frame, bytes.size()) || !group_payload(bytes).empty())
            return std::nullopt;
        flow.kind = OtherFlow::Kind::not_ip;
        return flow;
    }
    if (is_link_control(frame, bytes.size())) return std::nullopt;
    flow.source = frame.source();
    flow.destination = frame.destination();
    flow.scope = frame.vlan();
    flow.source_mac = frame.ethernet().source;
    flow.kind = kind_by_addresses(frame, bytes.size());
    if (const auto control = control_packet_of(frame, bytes.size())) {
        flow.kind = OtherFlow::Kind::control;
        flow.protocol = control->protocol;
        flow.is_from_server = control->is_from_server;
    }
    return flow;
}

}  // namespace rocegate::wire
