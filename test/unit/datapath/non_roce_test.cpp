// Exceptions to other = "members", and RoCE inside tunnels.

#include "datapath/non_roce.hpp"

#include "base/error.hpp"
#include "test/unit/support/fabric.hpp"
#include "test/unit/support/plain_frames.hpp"
#include "wire/parser.hpp"
#include "wire/tunnel.hpp"

namespace rocegate::test {
namespace {

constexpr const char* kRouter = "198.51.100.1";
constexpr const char* kNeighbour = "198.51.100.2";
constexpr const char* kEverybody = "255.255.255.255";

std::string routed_policy(const std::string& routing, const std::string& serving) {
    const auto exception = [](const std::string& protocols, const std::string& ends) {
        return protocols.empty() ? "" : "\n[[exception]]\nprotocols = [" + protocols + "]\n" + ends;
    };
    return "other = 'members'\n" + star_policy() +
           exception(routing,
                     "addresses = ['198.51.100.0/30', 'fe80::/64', '224.0.0.5', 'ff02::5']") +
           exception(serving,
                     R"(addresses = ['198.51.100.1', 'fe80::1', '255.255.255.255', 'ff02::1:2']
                                 peers = ['192.0.2.0/24', 'fe80::/64', '0.0.0.0', '255.255.255.255'])");
}

TEST(Exceptions, EachPassesItsOwnProtocolAndNoOther) {
    const std::vector<std::pair<std::string, Bytes>> frames{
        {"bgp", tcp_frame(kRouter, kNeighbour, 50000, 179, kSyn)},
        {"bgp", tcp_frame("fe80::1", "fe80::2", 179, 50000, kSynAck)},
        {"bfd", udp_frame(kRouter, kNeighbour, 3784)},
        {"bfd", udp_frame(kRouter, kRouter, 3785)},
        {"bfd", udp_frame("fe80::1", "fe80::2", 4784)},
        {"bfd", udp_frame(kNeighbour, kRouter, 6784)},
        {"ospf", ip_frame(kRouter, "224.0.0.5", 89, Bytes(44))},
        {"ospf", ip_frame("fe80::1", "ff02::5", 89, Bytes(36))},
        {"dhcp", udp_frame("0.0.0.0", kEverybody, 67)},
        {"dhcp", udp_frame(kRouter, kEverybody, 68)},
        {"dhcp", udp_frame(kAlice, kRouter, 67)},
        {"dhcp", udp_frame("fe80::2", "ff02::1:2", 547)},
        {"dhcp", udp_frame("fe80::1", "fe80::2", 546)},
        {"icmp-too-big", ip_frame(kRouter, kAlice, IPPROTO_ICMP, Bytes{3, 4} + Bytes(34))},
        {"icmp-too-big", ip_frame("fe80::1", "fe80::2", IPPROTO_ICMPV6, Bytes{2} + Bytes(55))},
    };
    for (const std::string name : {"", "bgp", "bfd", "ospf", "dhcp", "icmp-too-big"}) {
        const std::string list = name.empty() ? "" : "'" + name + "'";
        const bool serves = name == "dhcp" || name == "icmp-too-big";
        Fabric fabric(routed_policy(serves ? "" : list, serves ? list : ""));
        for (std::size_t i = 0; i < frames.size(); ++i) {
            EXPECT_EQ(fabric.send(frames[i].second) == Verdict::forward, frames[i].first == name)
                << name << ", frame " << i;
        }
    }
}

TEST(Exceptions, LetNothingElseThrough) {
    using enum Verdict;
    const Bytes bfd = udp_frame(kRouter, kNeighbour, 3784);
    const Bytes bfd_header(bfd.begin() + 34, bfd.end());
    const Bytes too_big = Bytes{3, 4} + Bytes(34);
    const std::vector<std::tuple<const char*, Bytes, Verdict>> cases{
        {"an unlisted source", udp_frame("198.51.100.4", kRouter, 3784), unknown_source},
        {"an unlisted destination", udp_frame(kRouter, "198.51.100.4", 3784), unknown_source},
        {"another exception's addresses", udp_frame(kAlice, kRouter, 3784), unknown_destination},
        {"RoCE", data(kRouter, kNeighbour, 9), unknown_source},
        {"RoCE's port from BFD's", udp_frame(kRouter, kNeighbour, 4791, Bytes(24), 3784),
         malformed},
        {"VXLAN from BFD's port", udp_frame(kRouter, kNeighbour, 4789, Bytes(24), 3784),
         unknown_source},
        {"GRE", ip_frame(kRouter, kNeighbour, IPPROTO_GRE, bfd_header), unknown_source},
        {"a SYN from BGP's port", tcp_frame(kRouter, kNeighbour, 179, 22, kSyn), unknown_source},
        {"a first fragment", patched(bfd, 20, 0x20), unknown_source},
        {"a later fragment", patched(bfd, 21, 1), unknown_source},
        {"IPv4 options",
         patched(ip_frame(kRouter, kNeighbour, IPPROTO_UDP, Bytes(4, 1) + bfd_header), 14, 0x46),
         unknown_source},
        {"a routing header",
         ip_frame("fe80::1", "fe80::2", IPPROTO_ROUTING,
                  Bytes{IPPROTO_UDP} + Bytes(7) + bfd_header),
         unknown_source},
        {"mapped addresses", udp_frame("::ffff:198.51.100.1", "::ffff:198.51.100.2", 3784),
         unknown_source},
        {"DHCP between peers", udp_frame(kAlice, kBob, 67), limited_pair},
        {"a peer as DHCP server", udp_frame(kAlice, kEverybody, 68), unknown_destination},
        {"broadcast as a source", udp_frame(kEverybody, kAlice, 68), unknown_source},
        {"too big from a peer", ip_frame(kAlice, kRouter, IPPROTO_ICMP, too_big),
         unknown_destination},
        {"other ICMP", ip_frame(kRouter, kAlice, IPPROTO_ICMP, patched(too_big, 1, 3)),
         unknown_source},
    };
    const std::string text = routed_policy("'bgp', 'bfd', 'ospf'", "'dhcp', 'icmp-too-big'");
    Fabric fabric(text);
    ASSERT_EQ(fabric.send(bfd), forward);
    for (const auto& [description, frame, verdict] : cases)
        EXPECT_EQ(fabric.send(frame), verdict) << description;
    fabric.reload("other = 'drop'" + text.substr(text.find('\n')));
    EXPECT_EQ(fabric.send(bfd), not_roce);
}

TEST(Exceptions, KeepTheSendersBinding) {
    Fabric fabric(R"(
        other = "members"
        endpoint = [{name = "outside", addresses = ["0.0.0.0/0"], port = "right"}]
        exception = [{protocols = ["bfd", "dhcp"], addresses = ["0.0.0.0/0"]}])");
    EXPECT_EQ(fabric.send(udp_frame(kRouter, kNeighbour, 3784), 1), Verdict::forward);
    EXPECT_EQ(fabric.send(udp_frame(kRouter, kNeighbour, 3784), 0), Verdict::spoofed_source);
    EXPECT_EQ(fabric.send(udp_frame("0.0.0.0", kEverybody, 67), 0), Verdict::forward);
    EXPECT_EQ(fabric.send(udp_frame("fe80::1", "fe80::2", 3784), 1), Verdict::unknown_source);
}

Bytes in_vxlan(const Bytes& inner) {
    return udp_frame(kAlice, kServer, 4789, Bytes{8, 0, 0, 0, 0, 0, 5, 0} + inner);
}

/// An IP frame in every kind of tunnel.
std::vector<std::pair<const char*, Bytes>> tunnels_of(const Bytes& frame) {
    const Bytes type(&frame[12], &frame[14]);
    const Bytes packet(frame.begin() + 14, frame.end());
    const bool ipv6 = type[0] == 0x86;
    const Bytes labels{0, 1, 0, 64, 0, 2, 1, 64};
    const Bytes bridged{0x65, 0x58};
    const auto gre = [](const Bytes& bytes) {
        return ip_frame(kAlice, kServer, IPPROTO_GRE, bytes);
    };
    return {
        {"VXLAN", in_vxlan(frame)},
        {"VXLAN with an inner tag", in_vxlan(ether(0x8100, be16(7) + type + packet))},
        {"VXLAN on Linux's port, over IPv6",
         udp_frame("2001:db8::1", "2001:db8::2", 8472, Bytes(8) + frame)},
        {"VXLAN-GPE",
         udp_frame(kAlice, kServer, 4790, Bytes{0x0c, 0} + be16(ipv6 ? 2 : 1) + Bytes(4) + packet)},
        {"Geneve with options",
         udp_frame(kAlice, kServer, 6081, Bytes{2, 0} + bridged + Bytes(12) + frame)},
        {"GRE", gre(be16(0) + type + packet)},
        {"GRE with every field", gre(be16(0xb000) + bridged + Bytes(12) + frame)},
        {"GRE in UDP", udp_frame(kAlice, kServer, 4754, be16(0) + type + packet)},
        {"MPLS", ether(0x8847, labels + packet)},
        {"MPLS in a VLAN", ether(0x8100, be16(7) + be16(0x8848) + labels + packet)},
        {"a pseudowire", ether(0x8847, labels + Bytes(4) + frame)},
        {"a pseudowire to a MAC that begins with 4",
         ether(0x8847, labels + patched(frame, 0, 0x44))},
        {"a pseudowire to a MAC that begins with 0", ether(0x8847, labels + patched(frame, 0, 0))},
        {"MPLS in UDP", udp_frame(kAlice, kServer, 6635, labels + packet)},
        {"MPLS in GRE", gre(be16(0) + be16(0x8847) + labels + packet)},
        {"IP in IP", ip_frame(kAlice, kServer, ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP, packet)},
        {"four layers", in_vxlan(in_vxlan(in_vxlan(in_vxlan(frame))))},
    };
}

TEST(Tunnels, AreRecognisedOnlyWithRoceInside) {
    for (const auto& [from, to] : {std::pair{kAlice, kBob}, {"2001:db8::1", "2001:db8::2"}}) {
        const Bytes roce = data(from, to, 9);
        EXPECT_FALSE(wire::is_tunnelled_roce(roce));
        for (const auto& [name, frame] : tunnels_of(roce)) {
            // The inner UDP port ends 28 bytes before the frame does.
            for (std::size_t size = 0; size <= frame.size(); ++size) {
                EXPECT_EQ(wire::is_tunnelled_roce(Bytes(frame.data(), frame.data() + size)),
                          size + 28 >= frame.size())
                    << name << ", " << size << " bytes";
            }
        }
        for (const auto& [name, frame] : tunnels_of(udp_frame(from, to, 53)))
            EXPECT_FALSE(wire::is_tunnelled_roce(frame)) << name;
    }
    EXPECT_TRUE(wire::is_tunnelled_roce(in_vxlan(ether(0x8915, Bytes(60)))));
}

TEST(Tunnels, WithRoceInsideAreDroppedWhateverOtherSays) {
    for (const std::string other : {"", "other = 'forward'\n"}) {
        Fabric fabric(other + star_policy());
        for (const auto& [name, frame] : tunnels_of(data(kAlice, kBob, 9)))
            EXPECT_EQ(fabric.send(frame), Verdict::unknown_tunnel) << name;
        const Bytes deep = in_vxlan(in_vxlan(in_vxlan(data(kAlice, kBob, 9))));
        EXPECT_EQ(fabric.send(in_vxlan(in_vxlan(in_vxlan(deep)))), Verdict::unknown_tunnel);
        EXPECT_EQ(fabric.send(in_vxlan(udp_frame(kAlice, kBob, 53))), Verdict::forward);
    }
}

constexpr std::string_view kLeaves = R"(
    [[endpoint]]
    name = "leaves"
    addresses = ["192.0.2.1", "192.0.2.2"]
    [[endpoint]]
    name = "bystander"
    addresses = ["192.0.2.9"]
    [[partition]]
    name = "underlay"
    pkey = 1
    full = ["leaves", "bystander"]
)";

Bytes in_vni(std::uint8_t vni, const char* to, const Bytes& inner) {
    return udp_frame("192.0.2.1", to, 4789, Bytes{8, 0, 0, 0, 0, 0, vni, 0} + inner);
}

TEST(Tunnels, OfAListedVniLeadOnlyToItsTunnelEnds) {
    const std::string red = std::string(kLeaves) + R"(
        [[network]]
        name = "red"
        vnis = [5]
        vteps = ["leaves"]
        [[endpoint]]
        name = "red"
        network = "red"
        addresses = ["10.0.0.0/24"]
        [[partition]]
        name = "red"
        network = "red"
        pkey = 2
        full = ["red"])";
    Fabric fabric("other = 'forward'\n" + red);
    for (const Bytes& inner : {data("10.0.0.1", "10.0.0.2", 9),
                               udp_frame("10.0.0.1", "10.0.0.2", 53), ether(0x0806, Bytes(28))}) {
        EXPECT_EQ(fabric.send(in_vni(5, "192.0.2.2", inner)), Verdict::forward);
        for (const char* to : {"192.0.2.9", "192.0.2.10", "233.252.0.1"})
            EXPECT_EQ(fabric.send(in_vni(5, to, inner)), Verdict::unknown_destination) << to;
    }
    EXPECT_THROW(fabric.reload("tunnelled_roce = 'other'\n" + red), InputError);
}

TEST(Grants, KeepTheirVnisAndVlansClosedWhileNobodyHasThem) {
    const std::string base =
        std::string(kLeaves) + "[[grant]]\nvnis = ['5-6', 9]\nvlans = [7, 8]\n";
    Fabric fabric(base + "[[endpoint]]\nname = 'e'\naddresses = ['192.0.2.77']\nvlan = 8");
    const Bytes inner = udp_frame("10.0.0.1", "10.0.0.2", 53);
    for (std::uint8_t vni = 4; vni <= 10; ++vni) {
        const bool is_granted = vni == 5 || vni == 6 || vni == 9;
        EXPECT_EQ(fabric.send(in_vni(vni, "192.0.2.2", inner)),
                  is_granted ? Verdict::unknown_tunnel : Verdict::forward)
            << +vni;
    }
    const Bytes roce = data("192.0.2.1", "192.0.2.2", 9);
    EXPECT_EQ(fabric.send(tagged(6, roce)), Verdict::forward);
    EXPECT_EQ(fabric.send(tagged(7, roce)), Verdict::unknown_source);
    EXPECT_EQ(fabric.send(tagged(8, roce)), Verdict::forward);
}

TEST(Tunnels, ThatAreLeftToOtherAreReportedWhateverTheirVerdict) {
    const auto classify = [](const std::string& other, const Bytes& bytes) {
        const datapath::Ruleset rules(
            policy::parse_policy(
                "tunnelled_roce = 'other'\nother = '" + other + "'\n" + star_policy(), ""),
            {});
        wire::Frame frame;
        EXPECT_EQ(wire::parse(bytes, frame), Verdict::forward);
        const auto result = classify_non_roce(rules, frame, bytes.size(), {}, {});
        return std::pair(result.access.verdict, result.is_tunnelled_roce);
    };
    const Bytes roce = data(kAlice, kBob, 9);
    const Bytes mpls = ether(0x8847, Bytes{0, 1, 1, 64} + roce);
    EXPECT_EQ(classify("forward", mpls), std::pair(Verdict::forward, true));
    EXPECT_EQ(classify("members", mpls), std::pair(Verdict::not_roce, true));
    EXPECT_EQ(classify("members", in_vxlan(roce)), std::pair(Verdict::forward, true));
    EXPECT_EQ(classify("drop", in_vxlan(roce)), std::pair(Verdict::not_roce, true));
    EXPECT_EQ(classify("forward", udp_frame(kAlice, kBob, 53)), std::pair(Verdict::forward, false));
}

}  // namespace
}  // namespace rocegate::test
