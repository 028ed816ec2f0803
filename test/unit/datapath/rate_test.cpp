// What a rate marks, delays and drops.

#include "test/unit/datapath/tenancy.hpp"

namespace rocegate::test::rates {
namespace {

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

}  // namespace
}  // namespace rocegate::test::rates
