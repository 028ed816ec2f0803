#include "forward/route/input.hpp"

#include "datapath/stages/forward.hpp"
#include "wire/flow_layout.hpp"
#include "wire/group_frame.hpp"

namespace rocegate::forward {

namespace {

/// Where the IPv4 header of a frame with at most one tag begins, or 0 if it has none.
std::size_t ipv4_offset_of(std::span<const std::uint8_t> bytes, wire::OuterTag tag) {
    const std::size_t offset =
        sizeof(wire::Ethernet) + (tag.is_present ? sizeof(wire::VlanTag) : 0);
    return bytes.size() >= offset + sizeof(wire::Ipv4) &&
                   wire::view<wire::Be16>(&bytes[offset - 2]).get() == wire::kEtherIpv4
               ? offset
               : 0;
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

struct LinkCheck {
    Verdict verdict = Verdict::forward;
    bool is_to_own_mac = false;
    std::size_t ipv4_offset = 0;
};

/// The frame is not parsed yet.
[[gnu::noinline]] LinkCheck check_link(std::span<const std::uint8_t> bytes, PortIndex port,
                                       const RouteTables& tables) {
    const auto tag = wire::outer_tag(bytes);
    if (!tag) return {Verdict::malformed};
    if (!wire::group_payload(bytes).empty()) return {};
    const Interface* interface = tables.interface_at(port, tag->vlan());
    if (interface == nullptr || tag->has_another) return {Verdict::wrong_vlan};
    const wire::Mac& mac = wire::view<wire::Ethernet>(bytes.data()).destination;
    // RFC 1812, 5.3.4: what comes by multicast on the link is not forwarded, and RoCE is not local.
    if (wire::Frame frame; mac != interface->mac &&
                           (!mac.is_multicast() || (wire::parse(bytes, frame), frame.is_roce())))
        return {Verdict::wrong_mac};
    return {Verdict::forward, mac == interface->mac, ipv4_offset_of(bytes, *tag)};
}

}  // namespace

void check_arrivals(datapath::Burst& burst, const RouteTables& tables) {
    const std::uint8_t* model = nullptr;  // the latest frame, if others can be compared with it
    LinkCheck link;
    for (datapath::Packet& packet : burst.packets()) {
        const std::uint8_t* data = packet.frame.data;
        const bool is_long_enough =
            packet.size >= wire::FlowLayout<wire::Ipv4, false>::kShortestFrame;
        if (!is_long_enough || model == nullptr || !is_addressed_alike(model, data)) [[unlikely]] {
            link = check_link(packet.bytes(), burst.port, tables);
            model = link.is_to_own_mac && is_long_enough ? data : nullptr;
            if (link.verdict != Verdict::forward)
                datapath::refuse_early(burst, packet, link.verdict);
        }
        // RFC 1812, 5.2.2. The ICRC does not cover the checksum, so cached flows need this too.
        if (link.ipv4_offset != 0 && !is_sound_plain_ipv4(data + link.ipv4_offset) &&
            !is_sound_ipv4(packet.bytes().subspan(link.ipv4_offset))) [[unlikely]] {
            datapath::refuse_early(burst, packet, Verdict::malformed);
        }
    }
}

}  // namespace rocegate::forward
