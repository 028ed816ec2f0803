// The parts of the bridge and the router that need no kernel.

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "control/offline.hpp"
#include "forward/bridge/bridge.hpp"
#include "forward/route/fib.hpp"
#include "forward/route/rib.hpp"
#include "ha/announcement.hpp"
#include "test/unit/support/fake_gateway.hpp"
#include "wire/checksum.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::test {
namespace {

using forward::Route;

wire::Mac numbered_mac(unsigned number) {
    return {
        {2, 0, 0, 0, static_cast<std::uint8_t>(number >> 8U), static_cast<std::uint8_t>(number)}};
}

TEST(CountHop, KeepsEveryIpv4ChecksumRight) {
    Bytes bytes = data(kAlice, kServer, 9);
    wire::Frame frame;
    wire::parse(bytes, frame);
    auto& header = wire::edit<wire::Ipv4>(&bytes[frame.ip_offset]);
    const auto fresh_checksum = [&] {
        wire::Ipv4 copy = header;
        copy.checksum.set(0);
        return static_cast<std::uint16_t>(~wire::ones_sum(wire::bytes_of(copy)));
    };
    for (unsigned id = 0; id <= UINT16_MAX; ++id) {
        header.id.set(static_cast<std::uint16_t>(id));
        header.ttl = 64;
        header.checksum.set(fresh_checksum());
        count_hop(bytes.data(), frame);
        ASSERT_EQ(header.ttl, 63);
        ASSERT_EQ(header.checksum.get(), fresh_checksum()) << id;
    }
}

TEST(Ports, ACachedVerdictTellsAll256Apart) {
    datapath::Site site;
    for (unsigned port = 0; port < kMaxPorts; ++port)
        site.port_names.push_back(std::to_string(port));
    std::string text = star_policy("");
    text.replace(text.find("name = \"alice\""), 0, "port = '255', ");
    control::Offline gateway(policy::parse_policy(text, "test.toml"), site, nullptr, 16);
    const Bytes frame = data(kAlice, kServer, 9);
    for (PortIndex port = 0; port < kMaxPorts; ++port) {
        EXPECT_EQ(gateway.process(frame, {}, 255).verdict, Verdict::forward);
        EXPECT_EQ(gateway.process(frame, {}, port).verdict,
                  port == 255 ? Verdict::forward : Verdict::spoofed_source);
    }
}

TEST(Announcements, CarryTheNumberOfDeadLinks) {
    const ha::Key key("key");
    for (const std::uint8_t down : {std::uint8_t{0}, std::uint8_t{3}}) {
        const ha::Announcement sent{.rank = {1, {1}, 1}, .echoes = {{{7, 7}}}, .links_down = down};
        const auto heard = ha::parse_announcement(build(sent, key, 0), key, 0).value();
        EXPECT_TRUE(heard.is_authentic);
        EXPECT_EQ(heard.announcement.links_down, down);
    }
}

TEST(FdbThreads, WorkersLearnWhileTheControlCoreSweeps) {
    constexpr unsigned kEach = 500;
    mbuf_pool();  // for the EAL
    flow::Rcu rcu;
    forward::Fdb fdb(2, kEach, rcu);
    const auto learn_all = [&](PortIndex port) {
        for (unsigned i = 0; i < kEach + 10; ++i) {
            while (!fdb.learn(numbered_mac(port * 1000U + i), 7, port, {}))
                std::this_thread::yield();
        }
    };
    for (int turn = 0; turn < 10; ++turn) {
        for (int i = 0; i < 2; ++i) fdb.sweep({}, [](const auto&) { return false; });
        ASSERT_EQ(fdb.size_of(0) + fdb.size_of(1), 0U);
        {
            const std::jthread one(learn_all, 0);
            const std::jthread other(learn_all, 1);
            fdb.sweep({}, [](const auto&) { return true; });
        }
        for (PortIndex port = 0; port < 2; ++port) {
            ASSERT_EQ(fdb.size_of(port), kEach);
            ASSERT_EQ(fdb.find(numbered_mac(port * 1000U + kEach - 1), 7), port);
            ASSERT_EQ(fdb.find(numbered_mac(port * 1000U + kEach), 7), std::nullopt);
            ASSERT_EQ(fdb.find(numbered_mac(port * 1000U), 8), std::nullopt);
        }
    }
}

TEST(BridgeThreads, ChainsGetAndLoseTheirTagsAndTheirKeyForATrunk) {
    mbuf_pool();
    flow::Rcu rcu;
    const forward::BridgeOptions options{.access = {"a=5", "b=5"}};
    forward::Bridge bridge(3, forward::VlanMap({"a", "b", "c"}, options), options, rcu);
    FakeGateway gateway(star_policy(""), bridge, {.trunks = 0b100, .chooses_egress = true});
    const Bytes payload(2000, 7);
    wire::Path way{{numbered_mac(1), numbered_mac(2)}, ip(kAlice), ip(kServer)};
    const Bytes plain = build(way, {.qpn = Qpn{9}, .payload = payload});
    way.link.add_tag(5);
    gateway.ports[0].arrive(plain);
    gateway.run_round();
    EXPECT_THAT(gateway.ports[1].sent(), testing::ElementsAre(plain));
    EXPECT_THAT(gateway.ports[2].sent(),
                testing::ElementsAre(
                    build(way, {.qpn = Qpn{9}, .pkey = PKey::limited(0x10), .payload = payload})));
    EXPECT_EQ(gateway.count(Verdict::forward), 1U);
    EXPECT_EQ(mbuf_pool().in_use(), 0U);
}

TEST(Fdb, AMacThatFlapsLeavesTheAdjacenciesOfOthersValid) {
    mbuf_pool();
    flow::Rcu rcu;
    forward::Fdb fdb(2, 1000, rcu);
    const std::uint32_t version = fdb.version();
    for (PortIndex turn = 0; turn < 10; ++turn) fdb.learn(numbered_mac(0), 7, turn % 2, {});
    EXPECT_EQ(fdb.version(), version);
    EXPECT_EQ(fdb.generation(fdb.counter_of(numbered_mac(0), 7)), 10U);
    unsigned touched = 0;
    for (unsigned i = 1; i < 1000; ++i)
        touched += fdb.generation(fdb.counter_of(numbered_mac(i), 7)) != 0;
    EXPECT_LT(touched, 20U);
}

TEST(Bridge, ARemovedResponderIsToldWhereItWasSeenOrElseAtEachOfItsPorts) {
    mbuf_pool();
    flow::Rcu rcu;
    const datapath::Site site{.port_names = {"a", "b", "c", "d"}, .chooses_egress = true};
    const forward::Bridge bridge(4, forward::VlanMap(site.port_names, {}), {}, rcu);
    const std::string alone = "endpoint = [{name = 'alice', addresses = ['192.0.2.2'], port = 'a'}";
    for (const bool is_restored : {false, true}) {
        control::Offline gateway(policy::parse_policy(alone + R"(,
            {name = "server", addresses = ["192.0.2.1"], port = ["b", "c"]}]
            partition = [{name = "p", pkey = 1, full = ["alice", "server"]}])",
                                                      "p"),
                                 site, &bridge, 16);
        gateway.process(cm_frame(CmKind::req, kClient, kListener), {}, 0);
        gateway.process(cm_frame(CmKind::rep, kListener, kClient), {}, 2);
        if (is_restored) gateway.controller().tables().connections[0].responder_port = kNoPort;
        gateway.reload(policy::parse_policy(alone + "]", "p"));
        gateway.controller().advance(Time(std::chrono::milliseconds(200)));
        std::vector<int> ports;
        for (const auto& frame : gateway.controller().outbox()) ports.push_back(frame.port);
        EXPECT_EQ(ports, (is_restored ? std::vector{0, 1, 2} : std::vector{0, 2}));
    }
}

TEST(Fdb, FullPortsLeaveEveryOtherItsReserve) {
    constexpr unsigned kMost = 1000;
    mbuf_pool();
    flow::Rcu rcu;
    forward::Fdb fdb(2, kMost, rcu);
    for (PortIndex port = 0; port < kAbsentPort; ++port) {
        for (unsigned i = 0; i <= kMost; ++i)
            ASSERT_TRUE(fdb.learn(numbered_mac(i), port, port, {}));
        EXPECT_GE(fdb.size_of(port), port < 4 ? kMost : forward::Fdb::kReservedPerPort);
    }
}

TEST(BridgeThreads, StuckPortsShareABoundAndLeaveTheOthersAlone) {
    constexpr PortIndex kPorts = 40;
    mbuf_pool();
    flow::Rcu rcu;
    forward::Bridge bridge(kPorts, forward::VlanMap(std::vector<std::string>(kPorts), {}), {}, rcu);
    FakeGateway gateway(star_policy(""), bridge, {.chooses_egress = true});
    for (PortIndex port = 2; port < kPorts; ++port) gateway.ports[port].is_stuck = true;
    Bytes broadcast(60, 0xff);
    wire::edit<wire::Ethernet>(broadcast.data()) = {{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}},
                                                    numbered_mac(1),
                                                    wire::big_endian<std::uint16_t>(0x0806)};
    for (unsigned count = 0; count < 320; ++count) gateway.ports[0].arrive(broadcast);
    for (unsigned round = 0; round < 10; ++round) {
        gateway.run_round();
        EXPECT_LE(mbuf_pool().in_use(), datapath::TxQueue::kAllSharedBacklogs);
    }
    EXPECT_EQ(gateway.ports[1].sent().size(), 320U);
    EXPECT_TRUE(gateway.run_until([] { return mbuf_pool().in_use() == 0; }));
}

TEST(Fib, FindsTheLongestPrefixAsASearchOfAllDoes) {
    mbuf_pool();
    const auto address_of = [](bool ipv6, std::uint32_t bits) {
        std::array<std::uint8_t, 16> bytes{};
        wire::edit<wire::Be32>(bytes.data()).set(bits & 0xc0c0c0c0U);  // so that prefixes nest
        return ipv6 ? wire::IpAddress::from_v6(bytes.data())
                    : wire::IpAddress::from_v4(bytes.data());
    };
    using Entry = std::tuple<bool, std::uint32_t, std::uint8_t>;
    EXPECT_TRUE(rc::check([&](const std::vector<Entry>& entries, std::uint32_t other) {
        forward::Rib rib;
        for (const auto& [ipv6, bits, length] : entries)
            rib.add(
                {wire::Prefix{address_of(ipv6, bits), length % 33U + (ipv6 ? 0 : 96)}.network()});
        const forward::Fib fib(rib.best({}));
        for (const auto& [ipv6, bits, length] : entries) {
            const wire::IpAddress address = address_of(ipv6, bits ^ other >> length % 32U);
            const Route* best = nullptr;
            for (const Route& route : fib.routes()) {
                if (route.prefix.contains(address) &&
                    (best == nullptr || route.prefix.length > best->prefix.length))
                    best = &route;
            }
            RC_ASSERT(fib.find(address, drivers::netlink::kMainTable) == best);
        }
    }));
}

}  // namespace
}  // namespace rocegate::test
