#include "wire/link_protocol.hpp"

#include <linux/if_ether.h>
#include <netinet/icmp6.h>

#include <cstring>

#include "wire/upper_layer.hpp"

namespace rocegate::wire {

namespace {

using Bytes = std::span<const std::uint8_t>;

/// Spanning tree, IS-IS and vendors' discovery use LLC, but it can also carry IP or any Ethertype.
bool is_llc_of_switches(const Frame& frame, Bytes llc) {
    constexpr std::uint8_t kSapOfIp = 0x06;
    constexpr std::uint8_t kSapOfSnap = 0xaa;
    constexpr std::uint32_t kBridgeTunnelOui = 0xf8;  // IEEE 802.1H
    constexpr std::size_t kSnapBytes = 8;
    if (!frame.ethernet().destination.is_multicast() || llc.size() < kSnapBytes) return false;
    const unsigned sap = llc[0] & 0xfeU;
    if (sap != kSapOfSnap) return sap != kSapOfIp;
    const std::uint32_t oui = view<Be24>(&llc[3]).get();
    return oui != 0 && oui != kBridgeTunnelOui;
}

/// The hardware type is not checked, since Linux takes that of IEEE 802 for Ethernet's.
std::optional<Arp> arp_in(const Frame& frame, std::size_t size) {
    if (frame.kind != Frame::Kind::not_ip || ethertype_of(frame) != ETH_P_ARP) return std::nullopt;
    Arp arp{};  // a NIC would pad a short message with zeros
    std::memcpy(&arp, frame.ip(), std::min(sizeof arp, size - frame.ip_offset));
    if (!std::equal(arp.kinds.begin() + 2, arp.kinds.end(), Arp::kOfIpv4.begin() + 2))
        return std::nullopt;
    return arp;
}

void read_link_addresses(Bytes options, AddressClaim& claim) {
    constexpr std::size_t kUnit = 8;
    bool has_one = false;
    while (options.size() >= kUnit && options[1] != 0) {
        if (options[0] == ND_OPT_SOURCE_LINKADDR || options[0] == ND_OPT_TARGET_LINKADDR) {
            const auto mac = load_raw<Mac>(&options[2]);
            claim.has_rival_macs |= has_one && mac != claim.mac;
            claim.mac = mac;
            has_one = true;
        }
        options = options.subspan(std::min(options.size(), kUnit * options[1]));
    }
}

/// RFC 4861, section 4.
std::optional<AddressClaim> claim_in_nd(const Frame& frame, std::size_t size) {
    constexpr std::array kHeaderBytes{sizeof(nd_router_solicit), sizeof(nd_router_advert),
                                      sizeof(nd_neighbor_solicit), sizeof(nd_neighbor_advert)};
    // A payload length of 0 may mean a jumbogram, so Linux then takes the whole frame.
    const std::size_t payload = view<Ipv6>(frame.ip()).payload_length.get();
    const std::size_t length = payload == 0 ? size : sizeof(Ipv6) + payload;
    const UpperLayer icmp =
        upper_layer_of({frame.ip(), std::min(length, size - frame.ip_offset)}, true);
    if (icmp.protocol != IPPROTO_ICMPV6 || icmp.bytes.empty()) return std::nullopt;
    const std::uint8_t type = icmp.bytes[0];
    if (type < ND_ROUTER_SOLICIT || type > ND_REDIRECT) return std::nullopt;
    AddressClaim claim{frame.source(), frame.source(), frame.ethernet().source};
    // A redirect speaks of another host, and no receiver acts on a message that is cut short.
    if (type == ND_REDIRECT) return claim;
    const std::size_t header_bytes = kHeaderBytes.at(type - ND_ROUTER_SOLICIT);
    if (icmp.bytes.size() < header_bytes) return claim;
    if (type == ND_NEIGHBOR_ADVERT ||
        (type == ND_NEIGHBOR_SOLICIT && claim.sender.is_unspecified()))
        claim.subject = IpAddress::from_v6(&icmp.bytes[offsetof(nd_neighbor_advert, nd_na_target)]);
    read_link_addresses(icmp.bytes.subspan(header_bytes), claim);
    return claim;
}

}  // namespace

bool is_link_protocol(const Frame& frame, std::size_t size) {
    constexpr std::uint16_t kLldp = 0x88cc;
    constexpr std::uint16_t kCfm = 0x8902;
    constexpr std::array<std::uint16_t, 8> kTypes{ETH_P_ARP, ETH_P_RARP, ETH_P_PAUSE, ETH_P_SLOW,
                                                  ETH_P_PAE, ETH_P_1588, kLldp,       kCfm};
    const std::uint16_t type = ethertype_of(frame);
    if (type <= ETH_DATA_LEN) return is_llc_of_switches(frame, {frame.ip(), frame.data + size});
    return std::ranges::count(kTypes, type) > 0;
}

bool stays_on_its_link(const Frame& frame) {
    return frame.kind == Frame::Kind::not_ip &&
           (ethertype_of(frame) == ETH_P_PAUSE || ethertype_of(frame) == ETH_P_SLOW);
}

std::optional<AddressClaim> claim_of(const Frame& frame, std::size_t size) {
    if (frame.kind == Frame::Kind::ip) return frame.ipv6 ? claim_in_nd(frame, size) : std::nullopt;
    const auto arp = arp_in(frame, size);
    if (!arp) return std::nullopt;
    const IpAddress sender = IpAddress::from_v4(arp->sender.data());
    // RFC 5227: a host gives up an address if it sees another's probe for it during its own.
    const bool is_probe = sender.v4() == 0;
    return AddressClaim{sender, is_probe ? IpAddress::from_v4(arp->target.data()) : sender,
                        arp->sender_mac};
}

std::optional<IpAddress> arp_receiver_of(const Frame& frame, std::size_t size) {
    if (frame.ethernet().destination.is_multicast()) return std::nullopt;
    const auto arp = arp_in(frame, size);
    if (!arp || arp->target == arp->sender) return std::nullopt;
    return IpAddress::from_v4(arp->target.data());
}

}  // namespace rocegate::wire
