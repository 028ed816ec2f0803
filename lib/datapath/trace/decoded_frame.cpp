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
    const std::uint32_t number = wire::vni_before(&bytes[inner.begin]);
    const auto inside = bytes.first(inner.end).subspan(inner.begin);
    wire::Frame inner_frame;
    const bool is_sound = wire::parse(inside, inner_frame) == Verdict::forward;
    // Other traffic in a VNI that no tenant can have goes by its outer headers.
    if (is_sound && !inner_frame.is_roce() && policy.networks().of_vni(number) == nullptr &&
        !policy.networks().is_granted(number))
        return;
    vni = number;
    tunnel_ends = {frame.source(), frame.destination()};
    outer_network = std::exchange(network, policy.networks().of(0, number));
    frame = inner_frame;
    size = inside.size();
    is_well_formed = is_sound;
}

std::array<std::optional<wire::IpAddress>, 2> DecodedFrame::addresses() const {
    if (frame.kind != wire::Frame::Kind::not_ip) return {frame.source(), frame.destination()};
    const auto claim = is_well_formed ? claim_of(frame, size) : std::nullopt;
    if (!claim) return {};
    return {claim->subject, arp_receiver_of(frame, size)};
}

}  // namespace rocegate::datapath
