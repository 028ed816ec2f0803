#include "wire/parser.hpp"

#include <netinet/icmp6.h>

namespace rocegate::wire {

namespace {

using Bytes = std::span<const std::uint8_t>;

/// The upper-layer header of an IP packet.
struct UpperLayer {
    enum class Where { found, in_another_fragment, cut_off };

    Where where = Where::cut_off;
    std::uint8_t protocol = 0;
    Bytes bytes;
};

UpperLayer behind_ipv4(Bytes packet) {
    if (packet.size() < sizeof(Ipv4)) return {};
    const auto& ip = view<Ipv4>(packet.data());
    if ((ip.fragment.get() & Ipv4::kOffsetMask) != 0) {
        return {UpperLayer::Where::in_another_fragment};
    }
    const std::size_t length = std::max(sizeof ip, std::size_t{4} * (ip.version_ihl & 0xfU));
    if (packet.size() < length) return {};
    return {UpperLayer::Where::found, ip.protocol, packet.subspan(length)};
}

bool is_extension_header(std::uint8_t protocol) {
    constexpr std::uint8_t kHostIdentity = 139;
    constexpr std::uint8_t kShim6 = 140;
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_AH ||
           protocol == IPPROTO_MH || protocol == kHostIdentity || protocol == kShim6;
}

UpperLayer behind_ipv6(Bytes packet) {
    if (packet.size() < sizeof(Ipv6)) return {};
    const auto& ip = view<Ipv6>(packet.data());
    UpperLayer upper{UpperLayer::Where::found, ip.next_header, packet.subspan(sizeof ip)};
    while (is_extension_header(upper.protocol)) {
        if (upper.bytes.size() < 8) return {};
        std::size_t length = std::size_t{8} * (upper.bytes[1] + 1U);
        if (upper.protocol == IPPROTO_AH) length = std::size_t{4} * (upper.bytes[1] + 2U);
        if (upper.protocol == IPPROTO_FRAGMENT) {
            if (view<Be16>(&upper.bytes[2]).get() >> 3U != 0) {
                return {UpperLayer::Where::in_another_fragment};
            }
            length = 8;
        }
        if (upper.bytes.size() < length) return {};
        upper.protocol = upper.bytes[0];
        upper.bytes = upper.bytes.subspan(length);
    }
    return upper;
}

constexpr std::size_t kUdpPortBytes = 4;

bool is_to_roce_port(const UpperLayer& upper) {
    return upper.protocol == IPPROTO_UDP && upper.bytes.size() >= kUdpPortBytes &&
           view<Be16>(&upper.bytes[2]).get() == kRocePort;
}

/// A first fragment that stops short of the port could hide one, so it does not pass.
bool hides_its_port(const UpperLayer& upper) {
    return upper.where == UpperLayer::Where::cut_off ||
           (upper.protocol == IPPROTO_UDP && upper.bytes.size() < kUdpPortBytes);
}

std::size_t declared_length(Bytes packet, bool ipv6) {
    return ipv6 ? sizeof(Ipv6) + view<Ipv6>(packet.data()).payload_length.get()
                : view<Ipv4>(packet.data()).total_length.get();
}

}  // namespace

Verdict detail::parse_unusual(Bytes bytes, Frame& frame) {
    frame = Frame{bytes.data()};
    if (bytes.size() < sizeof(Ethernet)) return Verdict::malformed;
    std::size_t offset = sizeof(Ethernet);
    std::uint16_t type = frame.ethernet().type.get();
    while (is_vlan_tag(type)) {
        if (bytes.size() < offset + sizeof(VlanTag) || offset > kMaxFrameBytes) {
            return Verdict::malformed;
        }
        type = view<VlanTag>(&bytes[offset]).type.get();
        offset += sizeof(VlanTag);
    }
    frame.ip_offset = static_cast<std::uint16_t>(offset);
    if (type == kEtherRoceV1) return Verdict::rocev1;
    if (type != kEtherIpv4 && type != kEtherIpv6) return Verdict::forward;

    const Bytes packet = bytes.subspan(offset);
    frame.ipv6 = type == kEtherIpv6;
    if (packet.size() < (frame.ipv6 ? sizeof(Ipv6) : sizeof(Ipv4))) return Verdict::truncated;
    frame.kind = Frame::Kind::ip;

    const UpperLayer upper = frame.ipv6 ? behind_ipv6(packet) : behind_ipv4(packet);
    if (is_to_roce_port(upper) || hides_its_port(upper)) {
        // The usual path has taken every frame that is valid.
        return declared_length(packet, frame.ipv6) > packet.size() ? Verdict::truncated
                                                                   : Verdict::malformed;
    }
    // CA17-27: a receiver might go by the version and not by the Ethertype.
    if (packet[0] >> 4U == (frame.ipv6 ? 4 : 6) &&
        is_to_roce_port(frame.ipv6 ? behind_ipv4(packet) : behind_ipv6(packet))) {
        return Verdict::malformed;
    }
    return Verdict::forward;
}

bool is_link_control(const Frame& frame, std::size_t size) {
    constexpr std::uint8_t kMldV2Report = 143;
    const Bytes packet{frame.ip(), size - frame.ip_offset};
    if (!frame.ipv6) return behind_ipv4(packet).protocol == IPPROTO_IGMP;
    const UpperLayer upper = behind_ipv6(packet);
    if (upper.protocol != IPPROTO_ICMPV6 || upper.bytes.empty()) return false;
    const std::uint8_t type = upper.bytes[0];
    return (type >= MLD_LISTENER_QUERY && type <= ND_NEIGHBOR_ADVERT) || type == kMldV2Report;
}

}  // namespace rocegate::wire
