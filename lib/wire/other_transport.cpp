#include "wire/other_transport.hpp"

#include <fmt/core.h>
#include <linux/if_ether.h>

#include "wire/group_frame.hpp"
#include "wire/icrc.hpp"
#include "wire/link_protocol.hpp"
#include "wire/parser.hpp"
#include "wire/upper_layer.hpp"

namespace rocegate::wire {

namespace {

OtherTransport transport_by_ethertype(const Frame& frame, std::span<const std::uint8_t> bytes) {
    // Switches' housekeeping, and MPLS, which is searched as a tunnel.
    constexpr auto kUnderstood = std::to_array<std::uint16_t>(
        {ETH_P_LOOPBACK, ETH_P_DNA_RC, ETH_P_FIP, ETH_P_MVRP, ETH_P_MPLS_UC, ETH_P_MPLS_MC});
    const std::uint16_t type = ethertype_of(frame);
    if (type == ETH_P_MACSEC) return OtherTransport::macsec;
    const bool is_understood = is_link_protocol(frame, bytes.size()) ||
                               std::ranges::count(kUnderstood, type) > 0 ||
                               !group_payload(bytes).empty();
    return is_understood ? OtherTransport::none : OtherTransport::unknown_ethertype;
}

/// Some NICs can be set to another UDP port. Other datagrams have a right ICRC only by chance.
bool ends_with_icrc(Frame frame, const UpperLayer& udp) {
    const std::size_t header_bytes = frame.ipv6 ? sizeof(Ipv6) : sizeof(Ipv4);
    const std::size_t length = view<Udp>(udp.bytes.data()).length.get();
    if (udp.bytes.data() != frame.ip() + header_bytes || length > udp.bytes.size() ||
        length < sizeof(Udp) + sizeof(Bth) + kIcrcBytes || header_bytes + length > UINT16_MAX)
        return false;
    frame.ip_length = static_cast<std::uint16_t>(header_bytes + length);
    return has_good_icrc(frame);
}

OtherTransport transport_by_udp(const Frame& frame, const UpperLayer& udp) {
    constexpr std::uint16_t kIpsecBehindNat = 4500;
    constexpr std::uint16_t kUltraEthernet = 4793;
    constexpr std::uint16_t kSflow = 6343;
    constexpr std::uint16_t kJuniperMirror = 30030;
    constexpr std::uint16_t kTzsp = 37008;
    if (udp.bytes.size() < sizeof(Udp)) return OtherTransport::none;
    if (ends_with_icrc(frame, udp)) return OtherTransport::roce_on_other_port;
    switch (udp.destination_port()) {
    case kIpsecBehindNat: return OtherTransport::ipsec;
    case kUltraEthernet: return OtherTransport::ultra_ethernet;
    case kSflow: return OtherTransport::sflow;
    case kJuniperMirror:
    case kTzsp: return OtherTransport::udp_mirror;
    default: return OtherTransport::none;
    }
}

/// iWARP has no port of its own. It shows by MPA's handshake (RFC 5044, 7.1), and by segments that
/// are filled by one MPA frame with version 1 of DDP and of RDMAP.
bool is_iwarp(const Frame& frame, const UpperLayer& tcp) {
    constexpr std::size_t kLeastHeader = 20;
    constexpr std::size_t kLeastMpaFrame = 20;
    if (tcp.bytes.size() < kLeastHeader) return false;
    const std::size_t header_bytes = std::size_t{4} * (tcp.bytes[12] >> 4U);
    if (tcp.bytes.size() < header_bytes + kLeastMpaFrame) return false;
    const std::uint8_t* data = &tcp.bytes[header_bytes];
    const std::string_view key(reinterpret_cast<const char*>(data), 16);
    if (key == "MPA ID Req Frame" || key == "MPA ID Rep Frame") return true;
    const std::size_t ip_length = frame.ipv6
                                      ? sizeof(Ipv6) + view<Ipv6>(frame.ip()).payload_length.get()
                                      : view<Ipv4>(frame.ip()).total_length.get();
    // The length field and the padding come before a CRC of four bytes.
    const std::size_t mpa_bytes = (sizeof(Be16) + view<Be16>(data).get() + 3) / 4 * 4 + 4;
    return static_cast<std::size_t>(data - frame.ip()) + mpa_bytes == ip_length &&
           (data[2] & 0x3fU) == 0x01 && (data[3] & 0xf0U) == 0x40;
}

}  // namespace

OtherTransport other_transport_of(std::span<const std::uint8_t> bytes) {
    constexpr std::uint8_t kFirstExperimental = 253;  // RFC 3692
    Frame frame;
    const Verdict verdict = parse(bytes, frame);
    if (verdict == Verdict::rocev1) return OtherTransport::rocev1;
    if (verdict != Verdict::forward) return OtherTransport::malformed;
    if (frame.is_roce()) return OtherTransport::none;
    if (frame.kind == Frame::Kind::not_ip) return transport_by_ethertype(frame, bytes);
    const UpperLayer upper = upper_layer_of(bytes.subspan(frame.ip_offset), frame.ipv6);
    switch (upper.protocol) {
    case IPPROTO_UDP: return transport_by_udp(frame, upper);
    case IPPROTO_TCP: return is_iwarp(frame, upper) ? OtherTransport::iwarp : OtherTransport::none;
    case IPPROTO_ESP:
    case IPPROTO_AH: return OtherTransport::ipsec;
    case kFirstExperimental:
    case kFirstExperimental + 1: return OtherTransport::experimental_ip;
    default: return OtherTransport::none;
    }
}

std::string_view why_not_analysed(OtherTransport transport) {
    switch (transport) {
    case OtherTransport::none: break;
    case OtherTransport::rocev1: return "they are RoCEv1";
    case OtherTransport::malformed: return "they are malformed or truncated";
    case OtherTransport::roce_on_other_port: return "they are RoCEv2 to another UDP port than 4791";
    case OtherTransport::iwarp: return "they are iWARP";
    case OtherTransport::ultra_ethernet: return "they are Ultra Ethernet";
    case OtherTransport::experimental_ip: return "they are of an experimental IP protocol";
    case OtherTransport::sflow: return "they are sFlow, which has only samples of the traffic";
    case OtherTransport::udp_mirror: return "they are copies in TZSP or in Juniper's UDP wrapper";
    case OtherTransport::ipsec: return "they are protected by IPsec";
    case OtherTransport::macsec: return "they are protected by MACsec";
    case OtherTransport::tunnelled_roce: return "they have RoCE inside a tunnel";
    case OtherTransport::unknown_ethertype: return "they have an unknown Ethertype";
    }
    return {};
}

std::string note_on_unanalysed(std::string_view why, std::uint64_t frames) {
    return fmt::format("Frames not read as RoCEv2, because {}: {}", why, frames);
}

}  // namespace rocegate::wire
