// Rates and usage, through whole workers on a simulated clock.

#include <gmock/gmock.h>

#include "base/bit_rate.hpp"
#include "test/unit/support/fake_gateway.hpp"
#include "test/unit/support/plain_frames.hpp"

namespace rocegate::test {
namespace {

using namespace std::chrono_literals;
using datapath::Shaper;
using runtime::Ledger;
using runtime::PastUsage;

constexpr const char* kAliceTwin = "192.0.2.22";
constexpr std::size_t kFrameBytes = 500;
/// In bits a second, and so two frames a millisecond.
constexpr double kRate = 8e6;

/// From Alice to Bob, who may not talk.
Bytes solicitation() {
    constexpr std::uint8_t kNeighbourSolicitation = 135;
    return ip_frame("2001:db8::2", "2001:db8::3", IPPROTO_ICMPV6,
                    Bytes{kNeighbourSolicitation} + Bytes(23));
}

/// A server and its clients, any of which can be lent to a part.
struct Tenancy {
    Tenancy& rate(const std::string& name, std::optional<double> bits = kRate) {
        endpoint(name).rate = bits;
        return *this;
    }
    Tenancy& lend(const std::vector<std::string>& names, const std::string& part,
                  std::optional<double> bits = std::nullopt) {
        for (const std::string& name : names)
            endpoint(name).borrower = static_cast<policy::PartId>(model.parts.size());
        model.parts.push_back({.name = part, .rate = bits});
        return *this;
    }
    /// Adds full members of the star, and returns their addresses.
    std::vector<std::string> add_peers(unsigned count, std::optional<double> bits = std::nullopt) {
        std::vector<std::string> addresses;
        for (unsigned n = 0; n < count; ++n) {
            const std::string& address = addresses.emplace_back(fmt::format("192.0.2.{}", 100 + n));
            model.partitions[0].members.push_back(
                {static_cast<policy::EndpointId>(model.endpoints.size()), policy::kFull});
            model.endpoints.push_back({.name = address,
                                       .addresses = {wire::Prefix::parse(address).value()},
                                       .rate = bits});
        }
        return addresses;
    }
    policy::Endpoint& endpoint(const std::string& name) {
        return *std::ranges::find(model.endpoints, name, &policy::Endpoint::name);
    }

    static constexpr const char* kText = R"(
        endpoint = [{name = "server", addresses = ["192.0.2.1"]},
                    {name = "alice", addresses = ["192.0.2.2", "2001:db8::2"]},
                    {name = "twin", addresses = ["192.0.2.22"]},
                    {name = "bob", addresses = ["192.0.2.3", "2001:db8::3"]}]
        partition = [{name = "star", pkey = 0x10, full = ["server"], limited = [
                      "alice", "twin", "bob"]}])";
    policy::Model model = policy::parse_policy(kText, "test.toml")->model();
};

class RateThreads : public testing::Test {
protected:
    struct Departure {
        wire::IpAddress source;
        wire::IpAddress destination;
        std::uint8_t opcode;
        std::uint32_t number;  // in the order of arrival
        Duration delay;
        bool is_marked;
    };

    RateThreads() : gateway(Tenancy::kText, pairs, {}, nullptr, true) {}
    ~RateThreads() override {
        wait(2s, 50ms);
        EXPECT_EQ(mbuf_pool().in_use(), 0U);
        std::uint64_t counted = 0;
        for (const VerdictInfo& info : kVerdicts) counted += gateway.count(info.verdict);
        EXPECT_EQ(counted, arrivals.size());
    }

    void apply(const Tenancy& tenancy) {
        gateway.reload(std::make_shared<const policy::Policy>(tenancy.model), {}, now);
    }

    /// The server and Bob are on port 1, which has a worker of its own.
    void send(const char* from, const char* to, unsigned count = 1, std::uint32_t qpn = 9,
              std::uint8_t opcode = IBV_OPCODE_RC_SEND_ONLY) {
        const Bytes payload(opcode == IBV_OPCODE_RC_ACKNOWLEDGE ? 0 : kFrameBytes - 60);
        const wire::Aeth aeth{};
        const auto extension = wire::bytes_of(aeth).first(payload.empty() ? sizeof aeth : 0);
        for (; count > 0; --count) {
            wire::Path way = path(from, to);
            way.traffic_class = 2;  // it uses ECN
            Bytes frame = build(way, {.opcode = opcode,
                                      .qpn = Qpn{qpn},
                                      .psn = static_cast<std::uint32_t>(arrivals.size()),
                                      .extension = extension,
                                      .payload = payload});
            frame.resize(payload.empty() ? frame.size() : kFrameBytes);
            arrivals.push_back(now);
            gateway.ports[ip(from) == ip(kServer) || ip(from) == ip(kBob) ? 1 : 0].arrive(frame);
        }
    }

    /// Sends more copies of a frame than kLeastRate lets pass at once, and returns whether all do.
    bool is_free(const Bytes& frame) {
        constexpr unsigned kCopies = 40;
        const std::uint64_t before = gateway.count(Verdict::forward);
        for (unsigned n = 0; n < kCopies; ++n) {
            arrivals.push_back(now);
            gateway.ports[0].arrive(frame);
        }
        wait(1ms);
        const bool have_all_left = gateway.count(Verdict::forward) == before + kCopies;
        wait(1s, 20ms);
        EXPECT_GT(gateway.count(Verdict::forward), before);
        return have_all_left;
    }

    void wait(Duration time, Duration step = 1ms) {
        for (const Time end = now + time; now < end; now += step) {
            do {
                gateway.run_round(now);
            } while (gateway.ports[0].has_arrivals() || gateway.ports[1].has_arrivals());
            for (FakePort& port : gateway.ports) {
                for (const Bytes& bytes : port.take_sent()) note_departure(bytes);
            }
        }
    }
    template <typename Send>
    void each_millisecond(Duration time, Send some) {
        for (const Time end = now + time; now < end; wait(1ms)) some();
    }
    /// Uses up the burst and the time of marks, and leaves some 80 frames waiting.
    void fill_queue(const char* from, const char* to) {
        send(from, to, 300);
        wait(1ms);
        ASSERT_THAT(left.size(), testing::AllOf(testing::Gt(210U), testing::Lt(230U)));
    }

    std::vector<Departure> left_between(const char* from, const char* to) const {
        std::vector<Departure> some;
        std::ranges::copy_if(left, std::back_inserter(some), [&](const Departure& each) {
            return each.source == ip(from) && each.destination == ip(to);
        });
        return some;
    }
    double count(const char* from, const char* to) const {
        return static_cast<double>(left_between(from, to).size());
    }
    Duration longest_delay(const char* from, const char* to) const {
        return std::ranges::max(left_between(from, to), {}, &Departure::delay).delay;
    }

    /// "tenant/endpoint/partition sent received", in frames, for each row with traffic.
    std::vector<std::string> usage() {
        std::vector<std::string> lines;
        for (const runtime::UsageRow& row : gateway.ledger->rows(now)) {
            if (!row.traffic.any()) continue;
            lines.push_back(fmt::format("{}/{}/{} {} {}", row.tenant.name, row.endpoint,
                                        row.partition, double(row.traffic.sent) / kFrameBytes,
                                        double(row.traffic.received) / kFrameBytes));
        }
        return lines;
    }
    std::optional<std::uint64_t> metric_of(const std::string& part) {
        for (const auto& [tenant, traffic] : gateway.ledger->by_tenant(now).shown) {
            if (tenant.is_part && tenant.name == part) return traffic.sent / kFrameBytes;
        }
        return std::nullopt;
    }

    forward::Pairs pairs{2};
    FakeGateway gateway;
    Time now{1h};
    std::vector<Time> arrivals;
    std::vector<Departure> left;

private:
    void note_departure(const Bytes& bytes) {
        wire::Frame frame;
        wire::parse(bytes, frame);
        if (!frame.is_roce()) return;
        const std::uint32_t number = frame.bth().psn.get();
        left.push_back({frame.source(), frame.destination(), frame.bth().opcode, number,
                        now - arrivals[number], frame.ecn() == 3});
    }
};

TEST_F(RateThreads, ALimitMarksThenDelaysThenDropsAndKeepsTheOrder) {
    for (const int kind : {0, 1, 2}) {
        SCOPED_TRACE(kind);
        Tenancy tenancy;
        if (kind == 0) tenancy.rate("alice");
        if (kind == 1) tenancy.lend({"alice"}, "job", kRate);
        if (kind == 2) tenancy.model.partitions[0].rate = kRate;
        apply(tenancy);
        each_millisecond(1s, [&] { send(kAlice, kServer, 5); });
        EXPECT_NEAR(count(kAlice, kServer), 2000 + 220, 10);
        wait(1s, 5ms);

        const auto marked = std::ranges::find_if(left, &Departure::is_marked);
        const auto delayed = std::ranges::find_if(left, [](auto each) { return each.delay > 0s; });
        const auto before_loss = std::ranges::adjacent_find(
            left, [](auto one, auto next) { return next.number != one.number + 1; });
        EXPECT_TRUE(left.begin() < marked && marked < delayed && delayed < before_loss &&
                    before_loss < left.end());
        EXPECT_TRUE(std::ranges::is_sorted(left, {}, &Departure::number));
        left.clear();
    }
    EXPECT_EQ(gateway.count(Verdict::forward) + gateway.count(Verdict::over_rate), arrivals.size());
}

TEST_F(RateThreads, NoFrameWaitsBeyondTheBound) {
    // Each sender's queue reckons with the whole rate, and gets half.
    apply(Tenancy().rate("server", kRate / 4));
    each_millisecond(1500ms, [&] {
        send(kAlice, kServer);
        send(kBob, kServer);
    });
    EXPECT_GT(longest_delay(kAlice, kServer), Shaper::kLongestDelay - 10ms);
    EXPECT_LE(longest_delay(kAlice, kServer), Shaper::kLongestDelay);
    EXPECT_NEAR(static_cast<double>(left.size()), 750 + 55, 10);
}

TEST_F(RateThreads, APartsEndpointsShareItsRateInEachDirectionAndDelayNoOther) {
    apply(Tenancy().lend({"alice", "twin"}, "job", kRate));
    each_millisecond(500ms, [&] {
        for (const char* client : {kAlice, kAliceTwin, kBob}) {
            send(client, kServer, 3);
            send(kServer, client, 3);
        }
    });
    EXPECT_NEAR(count(kAlice, kServer) + count(kAliceTwin, kServer), 1000 + 220, 10);
    EXPECT_NEAR(count(kServer, kAlice) + count(kServer, kAliceTwin), 1000 + 220, 10);
    EXPECT_EQ(count(kBob, kServer) + count(kServer, kBob), 3000);
    EXPECT_EQ(longest_delay(kServer, kBob), 0s);
    EXPECT_TRUE(std::ranges::none_of(left_between(kServer, kBob), &Departure::is_marked));
}

TEST_F(RateThreads, AFloodGetsOnlyItsTurnAtASharedServerWhateverItsEndpoints) {
    apply(Tenancy()
              .rate("server")
              .rate("alice", 1e9)
              .rate("twin", 2e9)
              .lend({"alice", "twin"}, "job"));
    const auto flood_beside = [&](unsigned bobs_frames) {
        send(kAlice, kServer, 8);
        send(kAliceTwin, kServer, 8);
        send(kBob, kServer, bobs_frames);
    };
    each_millisecond(100ms, [&] { flood_beside(0); });
    left.clear();
    unsigned turn = 0;
    each_millisecond(300ms, [&] { flood_beside(++turn % 2); });
    EXPECT_NEAR(count(kBob, kServer), 150, 3);
    // A frame can just miss its queue's turn, and the flood has two turns of 2 ms before each.
    EXPECT_LE(longest_delay(kBob, kServer), 8ms);
    EXPECT_TRUE(std::ranges::none_of(left_between(kBob, kServer), &Departure::is_marked));
    EXPECT_TRUE(std::ranges::all_of(left_between(kAlice, kServer), &Departure::is_marked));
    left.clear();
    each_millisecond(300ms, [&] { flood_beside(2); });
    EXPECT_NEAR(count(kBob, kServer), 300, 10);
}

TEST_F(RateThreads, AReaderAtItsLimitLeavesRoomForAnother) {
    apply(Tenancy().lend({"alice"}, "job", 10 * kRate).rate("bob"));
    send(kServer, kAlice, 5000);
    send(kServer, kBob, 500);
    wait(1ms);
    EXPECT_LT(mbuf_pool().in_use(), datapath::DelayQueues::kCapacity);
    wait(500ms);
    EXPECT_GT(gateway.count(Verdict::over_rate), 1000U);
    EXPECT_EQ(count(kServer, kBob), 500);
}

TEST_F(RateThreads, AnAcknowledgementWaitsOnlyBehindItsOwnQp) {
    apply(Tenancy().rate("alice"));
    fill_queue(kServer, kAlice);
    // One of them may share the waiting QP's place in a hash table.
    for (const std::uint32_t qpn : {9, 10, 11, 12})
        send(kServer, kAlice, 1, qpn, IBV_OPCODE_RC_ACKNOWLEDGE);
    wait(100ms);
    ASSERT_EQ(left.size(), 304U);
    const auto place_of = [&](std::uint32_t number) {
        return std::ranges::find(left, number, &Departure::number) - left.begin();
    };
    EXPECT_GT(place_of(300), place_of(299));
    EXPECT_LT(std::min({place_of(301), place_of(302), place_of(303)}), 230);
}

TEST_F(RateThreads, ATenantsQpsTakeTurnsAndEachKeepsItsOrder) {
    apply(Tenancy().rate("alice"));
    fill_queue(kAlice, kServer);
    left.clear();
    for (const std::uint32_t qpn : {10, 11}) send(kAlice, kServer, 50, qpn);
    wait(1ms);
    gateway.workers[0].stop_receiving(1);  // which goes through all that waits
    wait(200ms);
    for (const std::uint32_t first : {300, 350}) {
        std::vector<Departure> own = left;
        std::erase_if(own, [&](const Departure& each) { return each.number - first >= 50; });
        ASSERT_EQ(own.size(), 50U);
        EXPECT_LE(own.front().delay, 4ms);
        EXPECT_TRUE(std::ranges::is_sorted(own, {}, &Departure::number));
    }
}

TEST_F(RateThreads, ReloadsRefillNoMeterAndLoseNoFrameOrCount) {
    for (int job = 0; job < 20; ++job) {
        Tenancy tenancy;
        tenancy.lend({"bob"}, fmt::format("job-{}", job)).lend({"alice"}, "steady", kRate);
        if (job % 5 == 0) tenancy.model.partitions[0].name = "renamed";
        apply(tenancy);
        each_millisecond(10ms, [&] { send(kAlice, kServer, 5); });
    }
    EXPECT_NEAR(count(kAlice, kServer), 400 + 220, 10);
    apply(Tenancy().lend({"alice"}, "steady"));
    each_millisecond(10ms, [&] { send(kAlice, kServer, 5); });
    EXPECT_EQ(left.size(), arrivals.size());
    EXPECT_TRUE(std::ranges::is_sorted(left, {}, &Departure::number));
    EXPECT_EQ(metric_of("steady"), arrivals.size());
}

TEST_F(RateThreads, AWaitingFrameDoesNotLeaveOnceItIsForbidden) {
    Tenancy tenancy;
    apply(tenancy.rate("alice"));
    fill_queue(kAlice, kServer);
    const std::size_t before = left.size();
    tenancy.model.partitions[0].members.resize(1);
    apply(tenancy);
    wait(100ms);
    EXPECT_EQ(left.size(), before);
    EXPECT_EQ(gateway.count(Verdict::no_partition), 300 - before);
}

TEST_F(RateThreads, AWaitingFrameIsNotBilledToTheNextTenant) {
    apply(Tenancy().lend({"alice"}, "job-1", kRate));
    fill_queue(kAlice, kServer);
    const std::size_t before = left.size();
    apply(Tenancy().lend({"alice"}, "job-2", kRate));
    wait(100ms);
    EXPECT_EQ(left.size(), before);
    EXPECT_EQ(metric_of("job-1"), before);
    EXPECT_EQ(metric_of("job-2"), 0U);
}

TEST_F(RateThreads, AWaitingFrameDoesNotReachATenantThatGetsTheSameIdentity) {
    Tenancy base;
    base.rate("server");
    apply(Tenancy(base).lend({"alice"}, "job-1"));
    fill_queue(kServer, kAlice);
    const std::size_t before = left.size();
    apply(base);
    apply(Tenancy(base).lend({"alice"}, "job-2"));
    wait(100ms);
    EXPECT_EQ(left.size(), before);
    EXPECT_EQ(gateway.count(Verdict::no_partition), 300 - before);
    EXPECT_THAT(usage(), testing::Not(testing::Contains(testing::StartsWith("job-2"))));
}

TEST_F(RateThreads, ManyPeersGainASenderNoRoom) {
    for (const bool is_at_own_limit : {true, false}) {
        SCOPED_TRACE(is_at_own_limit);
        Tenancy tenancy;
        const auto peers =
            tenancy.add_peers(12, is_at_own_limit ? std::nullopt : std::optional(kRate / 2));
        apply(tenancy.rate("twin").rate("alice", is_at_own_limit ? kRate : 1e12));
        for (const std::string& peer : peers) send(kAlice, peer.c_str(), 300);
        send(kAliceTwin, kServer, 220 + 250);
        wait(1s, 2ms);
        EXPECT_EQ(count(kAliceTwin, kServer), 220 + 250);
        left.clear();
    }
}

TEST_F(RateThreads, ManySendersGainAReceiverNoRoom) {
    Tenancy tenancy;
    const auto peers = tenancy.add_peers(12);
    apply(tenancy.rate("twin").rate("alice"));
    for (const std::string& peer : peers) send(peer.c_str(), kAlice, 300);
    send(kAliceTwin, kServer, 220 + 250);
    wait(200ms);
    EXPECT_EQ(count(kAliceTwin, kServer), 220 + 250);
}

TEST_F(RateThreads, ManyPeersGainATenantNoTurnsAtAPartitionsLimit) {
    for (const bool is_reading_part : {false, true}) {
        SCOPED_TRACE(is_reading_part);
        Tenancy tenancy;
        const auto peers = tenancy.add_peers(12);
        tenancy.model.partitions[0].rate = kRate;
        apply(is_reading_part ? tenancy.lend({"alice"}, "job") : tenancy);
        const auto flood = [&] {
            for (const std::string& peer : peers)
                is_reading_part ? send(peer.c_str(), kAlice) : send(kAlice, peer.c_str());
            send(kAliceTwin, kServer, 2);
        };
        each_millisecond(30ms, flood);
        left.clear();
        each_millisecond(100ms, flood);
        EXPECT_NEAR(count(kAliceTwin, kServer), 100, 5);
        wait(1s, 20ms);
    }
}

TEST_F(RateThreads, FramesThatAReadersLimitDropsCostTheServerNothing) {
    apply(Tenancy().rate("server").rate("alice", kLeastRate));
    // Bob asks for more than the server's rate, so Alice's frames wait at both limits.
    each_millisecond(600ms, [&] {
        send(kServer, kBob, 3);
        send(kServer, kAlice, 4);
    });
    EXPECT_NEAR(count(kServer, kBob) + count(kServer, kAlice), 1200 + 220, 25);
    EXPECT_LT(count(kServer, kAlice), 25);
}

TEST_F(RateThreads, OnlyShortControlFramesAreFree) {
    Tenancy tenancy;
    const wire::Prefix both = wire::Prefix::parse("192.0.2.0/24").value();
    tenancy.model.exceptions = {{"", {wire::ControlProtocol::bfd}, {both}, {both}}};
    const auto roce = [](std::uint8_t opcode, const Bytes& extension) {
        return build(path(kAlice, kServer),
                     {.opcode = opcode, .qpn = Qpn{9}, .extension = extension});
    };
    for (const auto other : {policy::Other::members, policy::Other::forward}) {
        tenancy.model.other = other;
        apply(tenancy.rate("alice", kLeastRate));
        for (const Bytes& frame :
             {roce(IBV_OPCODE_RC_ACKNOWLEDGE, Bytes(4)), roce(wire::kOpcodeCnp, Bytes(16)),
              solicitation(), udp_frame(kAlice, kServer, 3784), udp_frame(kAlice, kBob, 3784)}) {
            SCOPED_TRACE(testing::PrintToString(frame));
            EXPECT_TRUE(is_free(frame));
            EXPECT_FALSE(is_free(frame + Bytes(100)));
        }
        EXPECT_FALSE(is_free(udp_frame(kAlice, kServer, 5001)));
    }
}

TEST_F(RateThreads, APartitionsRateHoldsForItsMembersWhereAllIpPasses) {
    Tenancy tenancy;
    tenancy.model.other = policy::Other::forward;
    tenancy.model.partitions[0].rate = kLeastRate;
    apply(tenancy);
    EXPECT_FALSE(is_free(udp_frame(kAlice, kServer, 5001)));
    EXPECT_EQ(gateway.count(Verdict::forward), arrivals.size());
    EXPECT_TRUE(is_free(udp_frame(kAlice, kBob, 5001)));
}

TEST_F(RateThreads, AWaitingFrameGoesWithItsPort) {
    apply(Tenancy().rate("alice"));
    fill_queue(kAlice, kServer);
    const std::size_t before = left.size();
    gateway.workers[0].stop_receiving(1);
    EXPECT_EQ(gateway.count(Verdict::link_down), 0U);
    // Nobody would take the first frame's punt out of its queue meanwhile.
    ASSERT_TRUE(eventually([&] {
        gateway.run_round(now - 1ms);
        return gateway.workers[0].punt_queue().is_empty();
    }));
    gateway.workers[0].stop_receiving(0);
    wait(100ms);
    EXPECT_EQ(left.size(), before);
    EXPECT_EQ(gateway.count(Verdict::link_down), 300 - before);
}

TEST_F(RateThreads, MonitorModeOnlyCounts) {
    Tenancy tenancy;
    tenancy.model.monitors = true;
    apply(tenancy.rate("alice"));
    send(kAlice, kServer, 300);
    wait(1ms);
    EXPECT_EQ(left.size(), 300U);
    EXPECT_TRUE(std::ranges::none_of(left, &Departure::is_marked));
    EXPECT_NEAR(static_cast<double>(gateway.ledger->of_partition(0x10).over_rate), 80, 10);
}

using UsageThreads = RateThreads;

TEST_F(UsageThreads, OnlyWhatHasLeftCounts) {
    apply(Tenancy().lend({"alice"}, "job"));
    send(kAlice, kServer, 2);
    send(kServer, kAlice, 70);
    send(kAlice, kBob);
    wait(1ms);
    gateway.ports[1].refuses = true;
    send(kAlice, kServer, 3);
    wait(5ms);
    gateway.ports[1].refuses = false;
    EXPECT_EQ(gateway.count(Verdict::tx_refused), 3U);
    // This one leaves from the backlog.
    gateway.ports[1].is_stuck = true;
    send(kAlice, kServer);
    gateway.run_round(now);
    EXPECT_EQ(metric_of("job"), 2U);
    gateway.ports[1].is_stuck = false;
    wait(1ms);
    EXPECT_THAT(usage(), testing::ElementsAre("server/server/star 70 3", "job/alice/star 3 70"));
    EXPECT_EQ(gateway.ledger->of_partition(0x10).bytes, 73 * kFrameBytes);
}

TEST_F(UsageThreads, OnlyItsSenderPaysForLinkControl) {
    Bytes frame = solicitation();
    frame.resize(kFrameBytes);
    EXPECT_TRUE(is_free(frame));
    EXPECT_THAT(usage(), testing::ElementsAre("alice/alice/ 40 0"));
}

TEST_F(UsageThreads, EachJobKeepsItsOwnTotalsForADay) {
    unsigned frames = 0;
    for (const char* job : {"job-1", "", "job-2", "job-1"}) {
        apply(*job == '\0' ? Tenancy() : Tenancy().lend({"alice"}, job));
        send(kAlice, kServer, frames += 1);
        wait(1ms);
        now += Ledger::kSettling;  // so that the accounts' numbers are used again
    }
    apply(Tenancy());
    EXPECT_EQ(metric_of("job-1"), 5U);
    now += Ledger::kLastScrape;
    EXPECT_EQ(metric_of("job-1"), std::nullopt);
    EXPECT_THAT(usage(), testing::ElementsAre("alice/alice/star 2 0", "server/server/star 0 10",
                                              "job-1/alice/star 5 0", "job-2/alice/star 3 0"));
    now += PastUsage::kKept - Ledger::kLastScrape - 1s;
    EXPECT_THAT(usage(), testing::ElementsAre("alice/alice/star 2 0", "server/server/star 0 10",
                                              "job-1/alice/star 5 0"));
}

TEST_F(UsageThreads, APartitionThatGetsAnothersKeyCountsFromZero) {
    send(kAlice, kServer, 2);
    wait(1ms);
    Tenancy tenancy;
    tenancy.model.partitions[0].name = "next";
    apply(tenancy);
    send(kAlice, kServer);
    wait(1ms);
    EXPECT_EQ(gateway.ledger->of_partition(0x10).frames, 1U);
    EXPECT_THAT(usage(), testing::IsSupersetOf({"alice/alice/next 1 0", "alice/alice/star 2 0"}));
}

TEST_F(UsageThreads, TheMetricsLeaveOutTheIdlestTenants) {
    Tenancy tenancy;
    for (std::size_t n = 0; n < runtime::TenantUsage::kMostShown; ++n)
        tenancy.lend({}, std::to_string(n));
    apply(tenancy.lend({"alice"}, "job"));
    send(kAlice, kServer);
    wait(1ms);
    EXPECT_EQ(gateway.ledger->by_tenant(now).left_out, 2U);
    EXPECT_EQ(metric_of("job"), 1U);
}

/// A ledger with room for the four endpoints, and for fewer accounts than their memberships want.
class FullLedger : public testing::Test {
protected:
    FullLedger() {
        for (std::uint16_t number = 0x11; number <= 0x12; ++number) {
            policy::Partition partition = base.model.partitions[0];
            partition.name = std::to_string(partition.number = number);
            base.model.partitions.push_back(partition);
        }
    }

    void apply(const Tenancy& tenancy) {
        auto next = std::make_unique<datapath::Ruleset>(
            std::make_shared<const policy::Policy>(tenancy.model), datapath::Site{},
            rules ? &rules->identities() : nullptr);
        ledger.open_accounts(*next, now);
        rules = std::move(next);
    }

    Tenancy base;
    datapath::Shared shared{1024};
    Ledger ledger{shared, {}, {.accounts = 17, .endpoints = 4}};
    std::unique_ptr<datapath::Ruleset> rules;
    Time now{1h};
};

TEST_F(FullLedger, TakesReloadsThatNeedNoAccount) {
    apply(base);
    for (policy::EndpointId id = 0; id < 4; ++id) EXPECT_EQ(rules->accounts->find(id, 0), id + 1);
    apply(Tenancy(base).lend({"alice"}, "job"));
    EXPECT_NO_THROW(apply(Tenancy(base).lend({"alice"}, "job")));
    EXPECT_NO_THROW(apply(Tenancy().lend({"alice"}, "job")));
}

TEST_F(FullLedger, CanAlwaysEndAJob) {
    apply(base);
    for (const char* job : {"job-1", "job-2", "job-3"}) apply(Tenancy(base).lend({"alice"}, job));
    EXPECT_THROW(apply(Tenancy(base).lend({"alice"}, "job-4")), InputError);
    EXPECT_NO_THROW(apply(base));
    now += Ledger::kSettling;
    EXPECT_NO_THROW(apply(Tenancy(base).lend({"alice"}, "job-4")));
}

TEST(PastUsage, IsBoundedAndLosesNothingOfATenantThatStays) {
    PastUsage past;
    const runtime::TenantName pods{true, "pods"};
    for (std::size_t n = 0; n < PastUsage::kMostRowsOfATenant + 5; ++n)
        past.add({pods, std::to_string(n), "pods", {1, 0}}, Time(Duration(n)));
    for (std::size_t n = 0; n < PastUsage::kMostRows + 1; ++n)
        past.note_end({true, std::to_string(n)}, Time(1s));
    past.trim(Time(2s), Time(0s));
    EXPECT_TRUE(past.tenants().contains({true, "0"}));
    past.trim(Time(2s), Time(1s));
    EXPECT_FALSE(past.tenants().contains({true, "0"}));
    EXPECT_TRUE(past.tenants().contains({true, "1"}));
    const PastUsage::Tenant& kept = past.tenants().at(pods);
    EXPECT_EQ(kept.rows.size(), PastUsage::kMostRowsOfATenant);
    EXPECT_FALSE(kept.rows.contains({"4", "pods"}));
    EXPECT_EQ(kept.older.sent, 5U);
}

}  // namespace
}  // namespace rocegate::test
