#include "wire/tunnel.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <bit>

#include "wire/parser.hpp"
#include "wire/upper_layer.hpp"

namespace rocegate::wire {

namespace {

using Bytes = std::span<const std::uint8_t>;

constexpr std::uint16_t kEtherBridged = 0x6558;  // an Ethernet frame follows
constexpr std::uint16_t kEtherMpls = 0x8847;
constexpr std::uint16_t kEtherMplsMulticast = 0x8848;
constexpr std::uint16_t kGreInUdp = 4754;
constexpr std::uint16_t kVxlanGpe = 4790;
constexpr std::uint16_t kGeneve = 6081;
constexpr std::uint16_t kMplsInUdp = 6635;
constexpr std::uint8_t kEthernetInIp = 143;  // as SRv6 carries it

/// Some bytes, and the Ethertype that says what they are. Type 0 is nothing that is known.
struct Payload {
    std::uint16_t type = 0;
    Bytes bytes;
    bool is_mirrored = false;  // a switch has wrapped a copy
    std::uint32_t vni = 0;
};

Payload payload_at(Bytes bytes, std::size_t offset, std::uint16_t type) {
    return offset <= bytes.size() ? Payload{type, bytes.subspan(offset)} : Payload{};
}

Payload inside_ethernet(Bytes bytes) {
    if (bytes.size() < sizeof(Ethernet)) return {};
    Payload inner = payload_at(bytes, sizeof(Ethernet), view<Ethernet>(bytes.data()).type.get());
    while (detail::is_vlan_tag(inner.type) && inner.bytes.size() >= sizeof(VlanTag))
        inner =
            payload_at(inner.bytes, sizeof(VlanTag), view<VlanTag>(inner.bytes.data()).type.get());
    return inner;
}

/// ERSPAN III may have a subheader, and may hold IP without Ethernet.
Payload inside_erspan_3(Bytes bytes) {
    constexpr std::size_t kHeaderBytes = 12;
    constexpr unsigned kIpPacket = 2;
    if (bytes.size() < kHeaderBytes + 9) return {};
    const std::size_t offset = kHeaderBytes + ((bytes[11] & 1U) != 0 ? 8 : 0);
    if ((bytes[10] >> 2U & 0x1fU) != kIpPacket) return payload_at(bytes, offset, kEtherBridged);
    return payload_at(bytes, offset, bytes[offset] >> 4U == 6 ? kEtherIpv6 : kEtherIpv4);
}

/// The checksum, the key and the sequence number each have a flag and take four bytes.
Payload inside_gre(Bytes bytes) {
    constexpr unsigned kOptionalFields = 0xb0;
    constexpr unsigned kHasSequence = 0x10;
    constexpr std::uint16_t kErspan = 0x88be;
    constexpr std::uint16_t kErspan3 = 0x22eb;
    constexpr std::uint16_t kMellanoxMirror = 0x8949;
    if (bytes.size() < 4) return {};
    const auto fields = static_cast<std::size_t>(std::popcount(bytes[0] & kOptionalFields));
    Payload inner = payload_at(bytes, 4 + 4 * fields, view<Be16>(&bytes[2]).get());
    switch (inner.type) {
    case kEtherBridged: break;
    case kErspan:  // type I has neither a sequence number nor a header
        inner = payload_at(inner.bytes, (bytes[0] & kHasSequence) != 0 ? 8 : 0, kEtherBridged);
        break;
    case kErspan3: inner = inside_erspan_3(inner.bytes); break;
    case kMellanoxMirror: inner = payload_at(inner.bytes, 22, kEtherBridged); break;
    default: return inner;
    }
    inner.is_mirrored = inner.type != 0;
    return inner;
}

bool begins_with_ip(const Payload& payload) {
    if (payload.bytes.empty()) return false;
    return payload.type == kEtherIpv4 ? payload.bytes[0] == Ipv4::kPlain
                                      : payload.type == kEtherIpv6 && payload.bytes[0] >> 4U == 6;
}

/// Labels do not say what follows them, so this guesses. A pseudowire's Ethernet frame is tried
/// first, with a control word and without, because a MAC may begin like an IP header.
Payload inside_mpls(Bytes bytes) {
    constexpr std::size_t kWordBytes = 4;
    for (bool is_last = false; !is_last; bytes = bytes.subspan(kWordBytes)) {
        if (bytes.size() < kWordBytes + sizeof(Ipv4)) return {};
        is_last = (bytes[2] & 1U) != 0;
    }
    const unsigned version = bytes[0] >> 4U;
    for (const std::size_t offset : {version == 0 ? kWordBytes : 0, std::size_t{0}}) {
        const Payload bridged = inside_ethernet(bytes.subspan(offset));
        if (begins_with_ip(bridged) || bridged.type == kEtherRoceV1) return bridged;
    }
    if (version == 4) return {kEtherIpv4, bytes};
    return version == 6 ? Payload{kEtherIpv6, bytes} : Payload{};
}

Payload inside_udp(const UpperLayer& udp) {
    constexpr std::size_t kHeaderBytes = 8;  // of VXLAN, and of Geneve without options
    if (udp.bytes.size() < sizeof(Udp) + kHeaderBytes) return {};
    const Bytes bytes = udp.bytes.subspan(sizeof(Udp));
    switch (udp.destination_port()) {
    case kVxlanPort:
    case kVxlanPortOfLinux:
        return {kEtherBridged, bytes.subspan(kHeaderBytes), false,
                view<Vxlan>(bytes.data()).vni.get()};
    case kVxlanGpe: {
        constexpr std::array<std::uint16_t, 6> kByNextProtocol{
            kEtherBridged, kEtherIpv4, kEtherIpv6, kEtherBridged, 0, kEtherMpls};
        if (bytes[3] >= kByNextProtocol.size()) return {};
        return payload_at(bytes, kHeaderBytes, kByNextProtocol[bytes[3]]);
    }
    case kGeneve:
        return payload_at(bytes, kHeaderBytes + std::size_t{4} * (bytes[0] & 0x3fU),
                          view<Be16>(&bytes[2]).get());
    case kGreInUdp: return inside_gre(bytes);
    case kMplsInUdp: return {kEtherMpls, bytes};
    default: return {};
    }
}

Payload inside_ip(const UpperLayer& upper) {
    switch (upper.protocol) {
    case IPPROTO_UDP: return inside_udp(upper);
    case IPPROTO_GRE: return inside_gre(upper.bytes);
    case IPPROTO_IPIP: return {kEtherIpv4, upper.bytes};
    case IPPROTO_IPV6: return {kEtherIpv6, upper.bytes};
    case IPPROTO_MPLS: return {kEtherMpls, upper.bytes};
    case kEthernetInIp: return {kEtherBridged, upper.bytes};
    default: return {};
    }
}

/// As in RFC 1858, a tiny first fragment can only be meant to hide the headers that follow.
bool is_tiny_fragment_of_tunnel(const Payload& packet) {
    constexpr std::size_t kShortestFragment = 400;
    constexpr std::array<std::uint8_t, 5> kProtocols{IPPROTO_GRE, IPPROTO_IPIP, IPPROTO_IPV6,
                                                     IPPROTO_MPLS, kEthernetInIp};
    constexpr std::array kPorts{kVxlanPort, kVxlanPortOfLinux, kVxlanGpe,
                                kGeneve,    kGreInUdp,         kMplsInUdp};
    if (packet.type != kEtherIpv4 && packet.type != kEtherIpv6) return false;
    const bool ipv6 = packet.type == kEtherIpv6;
    const UpperLayer upper = upper_layer_of(packet.bytes, ipv6);
    if (!upper.continues) return false;
    const std::size_t length = ipv6 ? view<Ipv6>(packet.bytes.data()).payload_length.get()
                                    : view<Ipv4>(packet.bytes.data()).total_length.get();
    if (length >= kShortestFragment + (upper.bytes.data() - packet.bytes.data())) return false;
    return upper.protocol == IPPROTO_UDP
               ? upper.has_ports() && std::ranges::count(kPorts, upper.destination_port()) > 0
               : std::ranges::count(kProtocols, upper.protocol) > 0;
}

constexpr unsigned kMostLayers = 4;

/// The next layer, or nothing if this one is RoCE.
std::optional<Payload> peel(Payload layer) {
    if (layer.type == kEtherBridged) layer = inside_ethernet(layer.bytes);
    if (layer.type == kEtherRoceV1) return std::nullopt;
    if (layer.type == kEtherMpls || layer.type == kEtherMplsMulticast)
        return inside_mpls(layer.bytes);
    if (layer.type != kEtherIpv4 && layer.type != kEtherIpv6) return Payload{};
    const UpperLayer upper = upper_layer_of(layer.bytes, layer.type == kEtherIpv6);
    if (upper.is_to_roce_port()) return std::nullopt;
    return inside_ip(upper);
}

/// Adds the DSCP and ECN of a layer's own IP header, if it has one, to those of the layers outside.
void add_class(Payload layer, std::optional<std::uint8_t>& outer) {
    if (layer.type == kEtherBridged) layer = inside_ethernet(layer.bytes);
    if ((layer.type != kEtherIpv4 && layer.type != kEtherIpv6) || layer.bytes.size() < 2) return;
    const Frame ip{.data = layer.bytes.data(), .ipv6 = layer.type == kEtherIpv6};
    if (!outer) outer = static_cast<std::uint8_t>(ip.dscp() << 2U | ip.ecn());
    if (ip.ecn() == kCongestionExperienced) *outer |= kCongestionExperienced;
}

}  // namespace

bool is_tunnelled_roce(Bytes frame, bool if_hidden) {
    if (is_tiny_fragment_of_tunnel(inside_ethernet(frame))) return if_hidden;
    std::optional<Payload> layer = Payload{kEtherBridged, frame};
    for (unsigned layers = 0; layers <= kMostLayers; ++layers) {
        layer = peel(*layer);
        if (!layer) return layers > 0;
        if (layer->type == 0) return false;
    }
    return if_hidden;
}

Unwrapped unwrap(Bytes frame, bool strips_tunnels) {
    constexpr std::array kKnownTypes{kEtherBridged, kEtherIpv4, kEtherIpv6,
                                     kEtherRoceV1,  kEtherMpls, kEtherMplsMulticast};
    Unwrapped kept;
    Unwrapped here;
    std::optional<std::uint8_t> outer_class;
    std::optional<Payload> layer = Payload{kEtherBridged, frame};
    // A mirror's wrapper is one more layer.
    for (unsigned layers = 0; layer && layer->type != 0 && layers <= kMostLayers + 1; ++layers) {
        if (std::ranges::count(kKnownTypes, layer->type) == 0) kept.unknown_type = layer->type;
        here = {static_cast<std::size_t>(layer->bytes.data() - frame.data()),
                layer->type == kEtherBridged ? std::uint16_t{0} : layer->type,
                here.is_mirrored || layer->is_mirrored, layer->vni != 0 ? layer->vni : here.vni};
        if (layer->is_mirrored) kept = {here.offset, here.bare_type, true};
        if (layer->is_mirrored) here.vni = 0;
        if (layer->is_mirrored) outer_class.reset();
        here.outer_class = outer_class;
        if (strips_tunnels) add_class(*layer, outer_class);
        layer = peel(*layer);
    }
    return !layer && strips_tunnels ? here : kept;
}

std::size_t put_ethernet(std::span<std::uint8_t> frame, const Unwrapped& inner) {
    if (inner.bare_type == 0) return inner.offset;
    Ethernet header = view<Ethernet>(frame.data());
    header.type.set(inner.bare_type);
    edit<Ethernet>(&frame[inner.offset - sizeof header]) = header;
    return inner.offset - sizeof header;
}

}  // namespace rocegate::wire
