// What passes outside partitions, and the addresses that ARP and ND claim.

#include "test/unit/support/fabric.hpp"
#include "test/unit/support/plain_frames.hpp"

namespace rocegate::test {
namespace {

constexpr std::string_view kBoundHosts = R"(
    [[endpoint]]
    name = "server"
    addresses = ["192.0.2.2", "2001:db8::2", "fe80::2"]
    port = "right"
    mac = "02:02:02:02:02:02"
    [[endpoint]]
    name = "outside"
    addresses = ["0.0.0.0/0", "::/0"]
    port = "right"
    [[endpoint]]
    name = "tenant"
    addresses = ["192.0.2.1", "2001:db8::1", "fe80::1"]
    port = "left"
    [[partition]]
    name = "all"
    pkey = 1
    full = ["server", "tenant"]
)";
constexpr PortIndex kByTenant = 0;
constexpr PortIndex kByServer = 1;

Bytes raw_address(const char* text) {
    const auto bytes = ip(text).bytes();
    return {bytes.begin() + (ip(text).is_v4() ? 12 : 0), bytes.end()};
}

/// Every frame is from the MAC of six 2s, and `stated` fills the MAC in the message.
Bytes arp_frame(const char* sender, const char* target, std::uint8_t stated = 2) {
    return ether(0x0806, Bytes{0, 1, 8, 0, 6, 4, 0, 1} + Bytes(6, stated) + raw_address(sender) +
                             Bytes(6) + raw_address(target));
}

Bytes mac_option(std::uint8_t stated) {
    return Bytes{2, 1} + Bytes(6, stated);
}

Bytes nd_frame(std::uint8_t type, const char* from, const char* target, const Bytes& options = {}) {
    return ip_frame(from, "ff02::1", IPPROTO_ICMPV6,
                    Bytes{type} + Bytes(7) + raw_address(target) + options);
}

TEST(LinkProtocols, ClaimOnlyAddressesThatAreBoundToTheirSender) {
    constexpr std::uint8_t kAsk = 135;
    constexpr std::uint8_t kTell = 136;
    const Bytes arp = arp_frame("192.0.2.2", "192.0.2.1");
    const Bytes advertisement = nd_frame(kTell, "fe80::9", "2001:db8::2");
    const Bytes behind_options = ip_frame(
        "fe80::9", "ff02::1", IPPROTO_DSTOPTS,
        Bytes{IPPROTO_ICMPV6} + Bytes(7) + Bytes(&advertisement[54], &advertisement.back() + 1));
    const std::vector<std::pair<const char*, Bytes>> of_server{
        {"ARP", arp},
        {"ARP for IEEE 802", patched(arp, 15, 6)},
        {"ARP that a NIC would pad", Bytes(arp.begin(), arp.begin() + 32)},
        {"ARP in a VLAN", tagged(5, arp)},
        {"an ARP probe", arp_frame("0.0.0.0", "192.0.2.2")},
        {"an advertisement", advertisement},
        {"an advertisement behind options", behind_options},
        {"an advertisement with no length", patched(patched(behind_options, 19, 0), 20, 0)},
        {"a listed link-local address", nd_frame(kTell, "fe80::9", "fe80::2", mac_option(2))},
        {"a solicitation", nd_frame(kAsk, "2001:db8::2", "2001:db8::1")},
        {"a check for duplicates", nd_frame(kAsk, "::", "2001:db8::2")},
        {"a router solicitation", nd_frame(133, "2001:db8::2", "::")},
    };
    const std::vector<std::pair<const char*, Bytes>> of_tenant{
        {"ARP", arp_frame("192.0.2.1", "192.0.2.2", 7)},
        {"an ARP probe", arp_frame("0.0.0.0", "192.0.2.1")},
        {"an unlisted link-local address", nd_frame(kAsk, "fe80::9", "2001:db8::2")},
        {"a check for duplicates", nd_frame(kAsk, "::", "fe80::9")},
    };
    for (const std::string other : {"", "other = 'forward'\n"}) {
        Fabric fabric(other + std::string(kBoundHosts));
        for (const auto& [name, frame] : of_server) {
            EXPECT_EQ(fabric.send(frame, kByServer), Verdict::forward) << name;
            EXPECT_EQ(fabric.send(frame, kByTenant), Verdict::spoofed_source) << name;
        }
        for (const auto& [name, frame] : of_tenant)
            EXPECT_EQ(fabric.send(frame, kByTenant), Verdict::forward) << name;
        for (const Bytes& with_false_mac :
             {arp_frame("192.0.2.2", "192.0.2.1", 7), patched(arp, 11, 7),
              nd_frame(kTell, "fe80::9", "fe80::2", mac_option(7)),
              nd_frame(kTell, "fe80::9", "fe80::2", mac_option(7) + mac_option(2))})
            EXPECT_EQ(fabric.send(with_false_mac, kByServer), Verdict::spoofed_source);
    }
}

TEST(LinkProtocols, AreAllThatPassesOutsidePartitionsByDefault) {
    Fabric fabric;
    // MPLS, PPPoE, MAC-in-MAC, NSH, TRILL, MACsec, FCoE, ATA, TIPC, and one for experiments.
    for (const unsigned type :
         {0x8847, 0x8848, 0x8864, 0x88e7, 0x894f, 0x22f3, 0x88e5, 0x8906, 0x88a2, 0x88ca, 0x88b5}) {
        EXPECT_EQ(fabric.send(ether(type, Bytes(50))), Verdict::not_roce) << type;
        EXPECT_EQ(fabric.send(tagged(7, ether(type, Bytes(50)))), Verdict::not_roce);
    }
    // ARP, PFC, LACP, LLDP and PTP.
    for (const unsigned type : {0x0806, 0x8808, 0x8809, 0x88cc, 0x88f7})
        EXPECT_EQ(fabric.send(ether(type, Bytes(50))), Verdict::forward) << type;
    const auto llc = [](const Bytes& header) {
        return patched(ether(46, header + Bytes(40)), 0, 1);
    };
    EXPECT_EQ(fabric.send(llc({0x42, 0x42, 3})), Verdict::forward);
    EXPECT_EQ(fabric.send(llc({0xaa, 0xaa, 3, 0, 0, 0x0c})), Verdict::forward);
    EXPECT_EQ(fabric.send(llc({0xaa, 0xaa, 3, 0, 0, 0, 8, 0})), Verdict::not_roce);
    EXPECT_EQ(fabric.send(patched(llc({0x42, 0x42, 3}), 0, 2)), Verdict::not_roce);

    EXPECT_EQ(fabric.send(tcp_frame(kAlice, kServer, 50000, 22, kSyn)), Verdict::forward);
    EXPECT_EQ(fabric.send(tcp_frame(kAlice, kBob, 50000, 22, kSyn)), Verdict::limited_pair);
    EXPECT_EQ(fabric.send(ip_frame(kAlice, "224.0.0.22", IPPROTO_IGMP, Bytes(8))),
              Verdict::forward);
    EXPECT_EQ(fabric.send(ip_frame(kAlice, kBob, IPPROTO_IGMP, Bytes(8))), Verdict::limited_pair);
}

TEST(LinkProtocols, NoHostLeavesAGroupInAnothersName) {
    Fabric fabric{std::string(kBoundHosts)};
    const Bytes leave = ip_frame("192.0.2.2", "224.0.0.2", IPPROTO_IGMP, Bytes{0x17} + Bytes(7));
    EXPECT_EQ(fabric.send(leave, kByServer), Verdict::forward);
    EXPECT_EQ(fabric.send(leave, kByTenant), Verdict::spoofed_source);
}

TEST(Tunnels, ATinyFirstFragmentHidesNoRoce) {
    constexpr std::uint8_t kMoreFragments = 0x20;
    Fabric fabric;
    const auto verdict = [&](unsigned port, std::size_t size, std::uint8_t flags) {
        return fabric.send(patched(udp_frame(kAlice, kServer, port, Bytes(size)), 20, flags));
    };
    EXPECT_EQ(verdict(4789, 40, kMoreFragments), Verdict::unknown_tunnel);
    EXPECT_EQ(verdict(6081, 0, kMoreFragments), Verdict::unknown_tunnel);
    EXPECT_EQ(verdict(4789, 40, 0), Verdict::forward);
    EXPECT_EQ(verdict(4789, 520, kMoreFragments), Verdict::forward);
    EXPECT_EQ(verdict(53, 40, kMoreFragments), Verdict::forward);
}

TEST(LinkProtocols, OnlyAListedRouterChangesRoutes) {
    for (const std::uint8_t type : Bytes{134, 137}) {
        const auto from = [&](const char* source, const char* to) {
            return ip_frame(source, to, IPPROTO_ICMPV6, Bytes{type} + Bytes(39));
        };
        Fabric fabric(std::string(kBoundHosts) + R"(
            [[exception]]
            protocols = ["router-advertisement"]
            addresses = ["fe80::2"]
            peers = ["ff02::1", "fe80::/64"])");
        EXPECT_EQ(fabric.send(from("fe80::2", "ff02::1"), kByServer), Verdict::forward);
        EXPECT_EQ(fabric.send(from("fe80::2", "ff02::1"), kByTenant), Verdict::spoofed_source);
        EXPECT_EQ(fabric.send(from("fe80::1", "ff02::1"), kByTenant), Verdict::not_roce);
        EXPECT_EQ(fabric.send(from("fe80::1", "fe80::2"), kByTenant), Verdict::not_roce);
    }
}

TEST(LinkProtocols, NoFrameHidesItsVlanBehindVlanZero) {
    Fabric fabric(star_policy(""));
    for (const Bytes& frame :
         {data(kAlice, kServer, 9), udp_frame(kAlice, kServer, 53), arp_frame(kAlice, kServer)}) {
        EXPECT_EQ(fabric.send(tagged(0, frame)), Verdict::forward);
        EXPECT_EQ(fabric.send(tagged(100, tagged(0, frame))), Verdict::forward);
        EXPECT_EQ(fabric.send(tagged(0, tagged(100, frame))), Verdict::malformed);
        EXPECT_EQ(fabric.send(tagged(0x6000, tagged(100, frame))), Verdict::malformed);
    }
}

}  // namespace
}  // namespace rocegate::test
