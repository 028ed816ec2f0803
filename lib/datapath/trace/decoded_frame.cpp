#include "datapath/trace/decoded_frame.hpp"

#include "wire/link_protocol.hpp"
#include "wire/parser.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::datapath {

DecodedFrame::DecodedFrame(const policy::Policy& policy, std::span<const std::uint8_t> bytes)
    : size(bytes.size()),
      is_well_formed(wire::parse(bytes, frame) == Verdict::forward),
      network(policy.networks().of_vlan(frame.vlan())) {
    const auto inner =
        policy.networks().has_vnis() ? wire::find_inner_frame(bytes) : wire::InnerSpan{};
    if (!inner) return;
    vni = wire::vni_before(&bytes[inner.begin]);
    tunnel_source = frame.source();
    network = policy.networks().of(0, *vni);
    size = inner.end - inner.begin;
    is_well_formed = wire::parse(bytes.subspan(inner.begin, size), frame) == Verdict::forward;
}

std::array<std::optional<wire::IpAddress>, 2> DecodedFrame::addresses() const {
    if (frame.kind != wire::Frame::Kind::not_ip) return {frame.source(), frame.destination()};
    const auto claim = is_well_formed ? claim_of(frame, size) : std::nullopt;
    if (!claim) return {};
    return {claim->subject, arp_receiver_of(frame, size)};
}

}  // namespace rocegate::datapath
