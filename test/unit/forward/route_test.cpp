// The router's rules for its own kernel and its ICMP errors. None needs a kernel.

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <set>

#include "forward/route/icmp_error.hpp"
#include "forward/route/local_delivery.hpp"
#include "forward/route/lookup.hpp"
#include "policy/grant.hpp"
#include "test/unit/support/fake_gateway.hpp"
#include "test/unit/support/plain_frames.hpp"
#include "wire/discovery.hpp"

namespace rocegate::test::routing {
namespace {

using forward::IcmpError;
using forward::Route;
using forward::sender_id_of;
using forward::SenderId;
using namespace std::chrono_literals;

constexpr wire::Mac kTwinMac{{2, 0, 0, 0, 0, 0xf0}};
constexpr wire::Mac kHostMac{{2, 2, 2, 2, 2, 2}};  // as in ether()

Bytes copy_of(std::span<const std::uint8_t> bytes) {
    return {bytes.begin(), bytes.end()};
}

/// An IPv4 frame with options in words of four bytes.
Bytes with_options(const char* from, const char* to, std::uint8_t protocol, const Bytes& options) {
    return patched(ip_frame(from, to, protocol, options + Bytes(20)), 14,
                   static_cast<std::uint8_t>(0x45 + options.size() / 4));
}

Bytes tcp_to(const char* from, const char* to, unsigned port = 22) {
    return tcp_frame(from, to, 50000, port, kSyn);
}

Bytes icmp_of(const char* from, const char* to, std::uint8_t type, const Bytes& body = Bytes(40)) {
    return ip_frame(from, to, ip(from).is_v4() ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6},
                    Bytes{type} + Bytes(7) + body);
}

Bytes error_about(const char* from, const char* to, const char* quoted_source) {
    const Bytes quoted = tcp_to(quoted_source, from);
    return icmp_of(from, to, ip(from).is_v4() ? 3 : 2, copy_of(std::span(quoted).subspan(14)));
}

Bytes discovery(bool is_request, const char* sender, const char* target) {
    return build(wire::Discovery{is_request, {kHostMac, kTwinMac}, ip(sender), ip(target)});
}

wire::Frame parsed(const Bytes& bytes) {
    wire::Frame frame;
    EXPECT_EQ(wire::parse(bytes, frame), Verdict::forward);
    return frame;
}

/// Two twins, a subinterface in another network, an unnumbered one, a management interface with the
/// default route, and a loopback.
class RouterTest : public testing::Test {
protected:
    enum Index { kLeft = 1, kRight, kRed, kBare, kOffice, kLoopback };

    static policy::Model model() {
        policy::Model read = policy::parse_policy(R"(
            other = "members"
            network = [{name = "red", vlans = [100]}]
            [[exception]]
            protocols = ["bgp", "router-advertisement"]
            addresses = ["10.255.0.1", "10.0.0.9", "fe80::9"]
            peers = ["10.0.0.9", "fe80::f0"]
            [[endpoint]]
            name = "a"
            addresses = ["10.0.0.1", "fd00::1"]
            port = "left"
            mac = "02:02:02:02:02:02"
            [[endpoint]]
            name = "b"
            addresses = ["10.0.1.2", "10.0.0.2", "fd00::2", "fe80::2"]
            port = "right"
            [[endpoint]]
            name = "c"
            addresses = ["10.0.1.3"]
            port = "left"
            [[endpoint]]
            name = "everyone-else"
            addresses = ["fc00::/6", "f800::/5"]
            port = "right")",
                                                  "test.toml")
                                 ->model();
        read.parts.push_back({"tenant"});
        const auto prefix = [](const char* text) { return wire::Prefix::parse(text).value(); };
        policy::add_granted(
            {{.addresses = {prefix("10.0.0.0/26"), prefix("10.0.2.0/25")}},
             {.addresses = {prefix("10.0.0.64/26"), prefix("10.0.2.128/26")}, .networks = {"red"}}},
            read);
        read.endpoints[0].part = read.endpoints[2].part = 0;
        return read;
    }

    static forward::RouteTables make_tables() {
        mbuf_pool();  // for the EAL
        const auto prefix = [](const char* text) { return wire::Prefix::parse(text).value(); };
        std::vector<drivers::netlink::Link> links;
        for (int index = kLeft; index <= kLoopback; ++index)
            links.push_back({index, "", kTwinMac, 1500, true, true});
        links[kRed - 1].lower = links[kBare - 1].lower = kLeft;
        links[kRed - 1].vlan = 100;
        links[kBare - 1].vlan = 7;
        std::vector<drivers::netlink::Address> addresses;
        std::vector<Route> routes{
            {.prefix = prefix("0.0.0.0/0"), .hops = {{kOffice, ip("10.0.7.1")}}},
            {.prefix = prefix("10.0.0.255"), .type = Route::Type::local, .hops = {{kLeft}}},
            {.prefix = prefix("10.0.7.255"), .type = Route::Type::local, .hops = {{kOffice}}}};
        for (const auto& [index, text, length] :
             std::vector<std::tuple<int, const char*, unsigned>>{{kLeft, "10.0.0.254", 120},
                                                                 {kLeft, "fd00::fe", 64},
                                                                 {kLeft, "fe80::f0", 64},
                                                                 {kRight, "10.0.1.254", 120},
                                                                 {kRight, "fe80::f1", 64},
                                                                 {kRed, "10.0.2.254", 120},
                                                                 {kOffice, "10.0.7.254", 120},
                                                                 {kOffice, "fd07::fe", 64},
                                                                 {kLoopback, "10.255.0.1", 127}}) {
            addresses.push_back({index, {ip(text), length}});
            if (ip(text).is_ipv6_link_local()) continue;
            routes.push_back({.prefix = {ip(text)}, .type = Route::Type::local, .hops = {{index}}});
            routes.push_back({.prefix = addresses.back().prefix.network(), .hops = {{index}}});
        }
        return {
            std::make_shared<forward::Fib>(routes), links, addresses, {{kLeft}, {kRight, 1400}}};
    }

    forward::LocalDelivery deliver(const Bytes& bytes, Index from = kLeft) const {
        return check_local_delivery(tables_, rules_, *tables_.interface(from), parsed(bytes),
                                    bytes.size());
    }
    void expect(Verdict verdict, const std::vector<std::pair<const char*, Bytes>>& cases) const {
        for (const auto& [what, bytes] : cases) EXPECT_EQ(deliver(bytes).verdict, verdict) << what;
    }

    datapath::Ruleset rules_{std::make_shared<policy::Policy>(model()),
                             {.port_names = {"left", "right"}, .chooses_egress = true}};
    forward::RouteTables tables_ = make_tables();
};

TEST_F(RouterTest, WhatIsForATwinReachesTheKernel) {
    expect(
        Verdict::local,
        {{"its twin", tcp_to("10.0.0.1", "10.0.0.254")},
         {"over IPv6", tcp_to("fd00::1", "fd00::fe")},
         {"link-local, which no wide prefix owns", tcp_to("fe80::1", "fe80::f0")},
         {"another twin of the network", tcp_to("10.0.0.1", "10.0.1.254")},
         {"from a host that is no endpoint", tcp_to("10.0.0.77", "10.0.0.254")},
         {"its own broadcast", icmp_of("10.0.0.1", "10.0.0.255", 8)},
         {"BGP to a listed loopback", tcp_to("10.0.0.9", "10.255.0.1", 179)},
         {"a listed router's advertisement", icmp_of("fe80::9", "fe80::f0", 134, Bytes(8))},
         {"DHCP", ip_frame("0.0.0.0", "255.255.255.255", IPPROTO_UDP, {0, 68, 0, 67, 0, 8, 0, 0})},
         {"unnumbered OSPF", ip_frame("10.44.0.1", "224.0.0.5", 89, Bytes(24))},
         {"IGMP", with_options("10.0.0.1", "239.1.1.1", IPPROTO_IGMP, {148, 4, 0, 0})},
         {"an error for the twin", error_about("10.0.0.1", "10.0.0.254", "10.0.0.254")},
         {"an IPv6 error for the twin", error_about("fd00::1", "fd00::fe", "fd00::fe")},
         {"ARP", discovery(true, "10.0.0.1", "10.0.0.254")},
         {"gratuitous ARP", discovery(true, "10.0.0.1", "10.0.0.1")},
         {"an ARP reply to the loopback", discovery(false, "10.0.0.9", "10.255.0.1")},
         {"a solicitation", discovery(true, "fd00::1", "fd00::fe")},
         {"an advertisement", discovery(false, "fd00::1", "fd00::fe")},
         {"LLDP", ether(0x88cc, Bytes(46))}});
    EXPECT_EQ(deliver(tcp_to("10.0.2.1", "10.0.2.254"), kRed).verdict, Verdict::local);
}

TEST_F(RouterTest, AGrantedAddressReachesNoTwinWhileNoEndpointHasIt) {
    expect(Verdict::unknown_source,
           {{"TCP", tcp_to("10.0.0.33", "10.0.0.254")},
            {"BGP", tcp_to("10.0.0.33", "10.0.0.254", 179)},
            {"OSPF", ip_frame("10.0.0.33", "224.0.0.5", 89, Bytes(24))},
            {"IGMP", with_options("10.0.0.33", "239.1.1.1", IPPROTO_IGMP, {148, 4, 0, 0})}});
    EXPECT_EQ(deliver(tcp_to("10.0.2.130", "10.0.2.254"), kRed).verdict, Verdict::unknown_source);
    EXPECT_EQ(deliver(tcp_to("10.0.2.30", "10.0.2.254"), kRed).verdict, Verdict::local);
    expect(Verdict::local, {{"granted in another network", tcp_to("10.0.0.77", "10.0.0.254")},
                            {"ARP", discovery(true, "10.0.0.33", "10.0.0.254")},
                            {"a listed peer's BGP", tcp_to("10.0.0.9", "10.255.0.1", 179)}});
}

TEST_F(RouterTest, AHostThatHasLeftIsReachedOnlyByItsFormerPortsAndVlans) {
    const auto is_reached = [&](const std::vector<PortIndex>& ports, std::uint16_t vlan) {
        forward::RouteQuery query{ip("10.0.1.77")};
        for (const PortIndex port : ports) query.former.add_port(port);
        query.former.add_vlan(vlan);
        return forward::RouteLookup(tables_, rules_, query).outcome() ==
               forward::RouteLookup::Outcome::transit;
    };
    EXPECT_TRUE(is_reached({0, 1}, 0));
    EXPECT_TRUE(is_reached({}, 0));
    EXPECT_FALSE(is_reached({0}, 0));
    EXPECT_FALSE(is_reached({1}, 7));
}

TEST_F(RouterTest, NothingElseOfTheMachineCanBeReached) {
    const Bytes tcp(20);
    expect(Verdict::no_route,
           {{"the management address", tcp_to("10.0.0.1", "10.0.7.254")},
            {"that over IPv6", tcp_to("fd00::1", "fd07::fe")},
            {"its broadcast", icmp_of("10.0.0.1", "10.0.7.255", 8)},
            {"another network's twin", tcp_to("10.0.0.1", "10.0.2.254")},
            {"another link's link-local", tcp_to("fd00::1", "fe80::f1")},
            {"the loopback, but not BGP", tcp_to("10.0.0.9", "10.255.0.1")},
            {"the loopback, but not its peer", tcp_to("10.0.0.1", "10.255.0.1", 179)},
            {"a routed group", icmp_of("10.0.0.1", "239.1.1.1", 8)},
            {"a routed IPv6 group", icmp_of("fd00::1", "ff05::2", 128)},
            {"a source route",
             with_options("10.0.0.1", "10.0.0.254", IPPROTO_TCP, {1, 131, 7, 4, 10, 0, 7, 1})},
            {"a routing header",
             ip_frame("fd00::1", "fd00::fe", IPPROTO_ROUTING, Bytes{6, 0, 4, 1, 0, 0, 0, 0} + tcp)},
            {"one behind options",
             ip_frame("fd00::1", "fd00::fe", IPPROTO_HOPOPTS,
                      Bytes{43, 0, 1, 4, 0, 0, 0, 0, 6, 0, 4, 1, 0, 0, 0, 0} + tcp)},
            {"an answer by the default route", tcp_to("198.51.100.1", "10.0.0.254")},
            {"an answer by another twin", tcp_to("10.0.1.77", "10.0.0.254")},
            {"an answer into another network", tcp_to("10.0.2.200", "10.0.0.254")},
            {"an answer against the bindings", tcp_to("10.0.1.3", "10.0.0.254")},
            {"the machine's own source", tcp_to("10.0.7.254", "10.0.0.254")},
            {"a router advertisement", icmp_of("fe80::1", "ff02::1", 134, Bytes(8))},
            {"an IPv6 redirect", icmp_of("fe80::9", "fe80::f0", 137)},
            {"a redirect", icmp_of("10.0.0.1", "10.0.0.254", 5)},
            {"an error for another socket", error_about("10.0.0.1", "10.0.0.254", "10.0.7.254")},
            {"ARP for the management address", discovery(true, "10.0.0.1", "10.0.7.254")},
            {"ARP for the loopback", discovery(true, "10.0.0.9", "10.255.0.1")},
            {"ARP for another network", discovery(true, "10.0.0.1", "10.0.2.254")},
            {"MPLS", ether(0x8847, Bytes(46))}});
    EXPECT_EQ(deliver(tcp_to("10.0.2.1", "10.0.0.254"), kRed).verdict, Verdict::no_route);
}

TEST_F(RouterTest, NoHostSpeaksToTheKernelForAnother) {
    expect(Verdict::spoofed_source,
           {{"a packet", tcp_to("10.0.0.2", "10.0.0.254")},
            {"a listed link-local address", tcp_to("fe80::2", "fe80::f0")}});
}

TEST_F(RouterTest, SendersArePartsOrEndpointsOrInterfaces) {
    const auto id = [&](const char* address, Index from) {
        return identify_sender(rules_, *tables_.interface(from), ip(address), kHostMac).id;
    };
    EXPECT_EQ(id("10.0.0.1", kLeft), id("10.0.1.3", kLeft));
    EXPECT_EQ(id("10.0.0.77", kLeft), id("10.0.0.78", kLeft));
    EXPECT_EQ(id("10.0.0.77", kLeft), id("10.0.1.2", kLeft)) << "a forger pays for itself";
    EXPECT_EQ((std::set{id("10.0.0.1", kLeft), id("10.0.1.2", kRight), id("fd09::1", kRight),
                        id("10.0.0.77", kLeft), id("10.0.0.77", kRight)})
                  .size(),
              5U);
    EXPECT_EQ(deliver(discovery(true, "10.0.0.77", "10.0.0.254")).neighbour, ip("10.0.0.77"));
    EXPECT_EQ(deliver(tcp_to("10.0.0.77", "10.0.0.254")).neighbour, ip("10.0.0.77"));
    EXPECT_EQ(deliver(discovery(true, "10.0.0.77", "10.0.0.78")).neighbour, std::nullopt);
}

TEST_F(RouterTest, ANewPartDoesNotInheritTheChargesOfAnother) {
    policy::Model later = model();
    later.parts.insert(later.parts.begin(), {"newcomer"});
    later.endpoints[1].part = 0;
    later.endpoints[0].part = later.endpoints[2].part = 1;
    const datapath::Ruleset reloaded(std::make_shared<const policy::Policy>(later),
                                     {{"left", "right"}}, &rules_.identities());
    EXPECT_EQ(sender_id_of(reloaded, 0), sender_id_of(rules_, 0));
    EXPECT_NE(sender_id_of(reloaded, 1), sender_id_of(rules_, 0));
}

TEST_F(RouterTest, ErrorsComeFromATwinInTheSendersNetwork) {
    const auto source = [&](Index from, const char* host) {
        return icmp_source(tables_, rules_, *tables_.interface(from), ip(host));
    };
    EXPECT_EQ(source(kRight, "10.0.0.2"), ip("10.0.1.254"));
    EXPECT_EQ(source(kRight, "fd00::2"), ip("fd00::fe"));
    EXPECT_THAT(source(kBare, "10.9.0.1"), testing::AnyOf(ip("10.0.0.254"), ip("10.0.1.254")));
    EXPECT_EQ(source(kRed, "10.0.0.1"), ip("10.0.2.254"));
    EXPECT_EQ(source(kRed, "fd00::1"), std::nullopt);
    EXPECT_EQ(tables_.interface(kRight)->mtu, 1400U);
}

Bytes error_for(const Bytes& bytes, IcmpError error = {IcmpError::Kind::time_exceeded}) {
    const wire::Frame frame = parsed(bytes);
    forward::IcmpErrorBuffer buffer;
    return copy_of(build_icmp_error(error, frame, bytes.size(),
                                    ip(frame.ipv6 ? "fd00::fe" : "10.0.0.254"), buffer));
}

TEST(IcmpErrors, QuoteWhatFitsAndGoBackOnTheirVlan) {
    for (const auto& [from, longest] : {std::pair("10.0.0.1", 576U), {"fd00::1", 1280U}}) {
        Bytes bytes = tagged(100, ip_frame(from, from, IPPROTO_UDP, Bytes(3000, 7)));
        if (ip(from).is_v4()) bytes[24] = 0x40;  // don't fragment
        const Bytes error = error_for(bytes, {IcmpError::Kind::too_big, 1400});
        ASSERT_EQ(error.size(), 18 + longest);
        const wire::Frame frame = parsed(error);
        EXPECT_EQ(frame.vlan(), 100);
        EXPECT_EQ(frame.ethernet().destination, kHostMac);
        EXPECT_EQ(frame.destination(), ip(from));
        const auto icmp = std::span(error).subspan(frame.ipv6 ? 58 : 38);
        EXPECT_EQ(wire::view<wire::Be32>(&icmp[4]).get(), 1400U);
        EXPECT_TRUE(std::equal(icmp.begin() + 8, icmp.end(), bytes.begin() + 18));
    }
}

TEST(IcmpErrors, AreNeverAboutErrorsGroupsOrLaterFragments) {
    EXPECT_NE(error_for(icmp_of("10.0.0.1", "10.0.1.2", 8)), Bytes());
    EXPECT_NE(error_for(icmp_of("fd00::1", "fd01::2", 128)), Bytes());
    for (const Bytes& bytes :
         {icmp_of("10.0.0.1", "10.0.1.2", 3), icmp_of("10.0.0.1", "10.0.1.2", 11),
          icmp_of("fd00::1", "fd01::2", 1), icmp_of("fd00::1", "fd01::2", 137),
          tcp_to("10.0.0.1", "239.1.1.1"), tcp_to("0.0.0.0", "10.0.1.2"),
          tcp_to("ff02::1", "fd01::2"), patched(tcp_to("10.0.0.1", "10.0.1.2"), 21, 1)})
        EXPECT_EQ(error_for(bytes), Bytes()) << testing::PrintToString(bytes);
    EXPECT_EQ(error_for(tcp_to("10.0.0.1", "10.0.1.2"), {IcmpError::Kind::too_big, 1400}), Bytes());
}

TEST(Ipv4Header, TheQuickChecksumAgreesWithThePlainOne) {
    EXPECT_TRUE(rc::check([](std::array<std::uint8_t, 20> bytes, std::uint8_t bit) {
        auto& header = wire::edit<wire::Ipv4>(bytes.data());
        header.version_ihl = wire::Ipv4::kPlain;
        header.checksum.set(0);
        header.checksum.set(static_cast<std::uint16_t>(~wire::ones_sum(bytes)));
        RC_ASSERT(forward::is_sound_plain_ipv4(bytes.data()));
        bytes[bit / 8U % 20] ^= static_cast<std::uint8_t>(1U << bit % 8U);
        RC_ASSERT(!forward::is_sound_plain_ipv4(bytes.data()));
    }));
}

}  // namespace
}  // namespace rocegate::test::routing
