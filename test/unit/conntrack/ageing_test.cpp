// Idle times and quotas.

#include <set>

#include "test/unit/support/fabric.hpp"

namespace rocegate::test {
namespace {

using enum Verdict;

Host client(std::uint32_t n, const char* address = kAlice) {
    return {address, 0x100 + n, 0x100 + n, ip(address).low()};
}
Host listener(std::uint32_t n) {
    return {kServer, 0x900 + n, 0x900 + n, 0xb};
}

TEST(Ageing, LearnedEntriesGoUnlessTheyAreUsed) {
    Fabric fabric(star_policy(""));
    fabric.send(data(kAlice, kServer, 8));
    for (int i = 0; i < 30; ++i) {
        fabric.send(data(kAlice, kServer, 9));
        fabric.wait(10);
    }
    EXPECT_EQ(fabric.gateway.table().size(), 1U);
    fabric.wait(130);
    EXPECT_TRUE(fabric.is_empty());
}

TEST(Ageing, DroppedFramesRefreshNothing) {
    Fabric fabric(star_policy("allow = ['send']"));
    fabric.send(data(kAlice, kServer, 9));
    for (int i = 0; i < 15; ++i) {
        ASSERT_EQ(fabric.send(data(kAlice, kServer, 9, 0xffff, 0x0a)), denied);
        fabric.wait(10);
    }
    EXPECT_TRUE(fabric.is_empty());
}

TEST(Ageing, AnIdleConnectionStaysValidButLosesItsClaimUntilItIsUsedAgain) {
    Fabric fabric(star_policy(""));
    fabric.connect(client(0), listener(0));
    fabric.wait(100);
    EXPECT_EQ(fabric.send_data(client(0, kBob), listener(0)), qp_mismatch);
    fabric.wait(86400);
    EXPECT_EQ(fabric.send_data(client(0, kBob), listener(0)), forward);
    fabric.wait(86400);
    EXPECT_EQ(fabric.state(), cm::State::established);
    EXPECT_EQ(fabric.send_data(listener(0), client(0)), forward);
    fabric.wait(20);
    EXPECT_EQ(fabric.send_data(client(0, kBob), listener(0)), qp_mismatch);
}

TEST(Ageing, AnIdleQpStaysInItsPartitionUntilTheLongIdleTime) {
    for (const char* target : {kServer, kServerAlias}) {
        Fabric fabric(kTwoPartitions);
        fabric.connect(kClient, kListener);
        fabric.wait(11 * 3600);
        EXPECT_EQ(fabric.send(data(kBob, target, kListener.qpn)), qp_mismatch);
        EXPECT_EQ(fabric.send(data(kCarol, target, kListener.qpn, 0x8020)), qp_mismatch);
        EXPECT_EQ(fabric.send(data(kCarol, target, kListener.qpn)), forward);
        EXPECT_EQ(fabric.last.key.partition(), 0x10) << "though her first partition is the other";
        EXPECT_EQ(fabric.send(data(kBob, target, kListener.qpn)), qp_mismatch);
        fabric.wait(2 * 3600);
        EXPECT_EQ(fabric.send(data(kBob, target, kListener.qpn)), forward);
    }
}

TEST(Ageing, AnIdleQpOfAPartitionThatDoesNotLearnIsLearnedInNoOther) {
    Fabric fabric(kTwoPartitions + std::string("qps = 'cm'"));
    fabric.connect(kClient, kListener);
    fabric.wait(1000);
    EXPECT_EQ(fabric.send(data(kCarol, kServer, kListener.qpn)), qp_mismatch);
    EXPECT_EQ(fabric.send(data(kServerAlias, kAlice, kClient.qpn)), unknown_qp);
}

TEST(Ageing, AnIdleQpGoesToAnotherPartitionByAHandshakeOrTheOperator) {
    for (const bool by_handshake : {false, true}) {
        Fabric fabric(kTwoPartitions);
        fabric.connect(kClient, kListener);
        fabric.wait(1000);
        if (by_handshake) {
            fabric.connect(kRival, {kServer, 0x201, kListener.qpn, kListener.guid});
        } else {
            remove_qp(fabric.gateway.controller(), fabric.connections()[0].ends[0].entry);
        }
        EXPECT_EQ(fabric.send_data(kRival, kListener), forward);
    }
}

TEST(Ageing, AClaimIsBackWithTheOwnersNextFrameInEitherDirection) {
    for (const int pause : {1000, 13 * 3600}) {
        for (const char* target : {kServer, kServerAlias}) {
            Fabric fabric(kTwoPartitions);
            fabric.connect(kClient, kListener);
            const Bytes intruder = data(kCarol, target, kListener.qpn);
            for (const auto& [from, to] : {std::pair(kClient, kListener), {kListener, kClient}}) {
                fabric.wait(pause);
                ASSERT_EQ(fabric.send(intruder), forward);
                ASSERT_EQ(fabric.send_data(from, to), forward);
                EXPECT_EQ(fabric.send(intruder), qp_mismatch);
            }
        }
    }
}

TEST(Ageing, AClaimEndsWithTheTeardown) {
    Fabric fabric(star_policy(""));
    fabric.connect(client(0), listener(0));
    fabric.send(CmKind::dreq, client(0), listener(0));
    EXPECT_EQ(fabric.send_data(client(0, kBob), listener(0)), forward);
}

TEST(Quota, OnlyAnIdleConnectionGivesUpItsRoom) {
    Fabric fabric(star_policy("qps = 'cm'", "max_qps = 4"));
    fabric.connect(client(0), listener(0));
    fabric.connect(client(1), listener(1));
    EXPECT_EQ(fabric.send(CmKind::req, client(2), listener(2)), quota);
    EXPECT_EQ(fabric.answers.size(), 1U);
    fabric.connect(client(3, kBob), listener(3));
    fabric.wait(1000);
    fabric.send_data(client(0), listener(0));
    fabric.connect(client(2), listener(2));
    EXPECT_EQ(fabric.send_data(client(0), listener(0)), forward);
    EXPECT_EQ(fabric.send_data(client(1), listener(1)), unknown_qp);
    EXPECT_EQ(fabric.send_data(client(3, kBob), listener(3)), forward);
}

TEST(Quota, AnIdleConnectionIsEvictedOnlyForAHandshakeThatIsAccepted) {
    Fabric fabric(star_policy("", "max_qps = 2"));
    fabric.connect(client(0), listener(0));
    fabric.wait(1000);
    EXPECT_EQ(fabric.send(data(kAlice, kServer, 9)), quota);
    EXPECT_EQ(fabric.send(CmKind::req, client(1), listener(1)), forward);
    fabric.wait(1000);
    EXPECT_EQ(fabric.state(), cm::State::established);
    EXPECT_TRUE(fabric.events.empty() && fabric.answers.empty());

    // Both count on the one idle connection, and the slower is rejected.
    EXPECT_EQ(fabric.send(CmKind::req, client(2), listener(2)), forward);
    fabric.connect(client(3), listener(3));
    EXPECT_EQ(fabric.send(cm_frame(CmKind::rep, listener(2), client(2)), 1), quota);
    fabric.wait(0.1);
    std::multiset<std::pair<CmKind, std::uint32_t>> told;
    for (const Bytes& answer : fabric.answers)
        told.emplace(read_cm(answer).kind, read_cm(answer).receiver_id);
    EXPECT_EQ(told, (decltype(told){{CmKind::dreq, client(0).id},
                                    {CmKind::dreq, listener(0).id},
                                    {CmKind::rej, client(2).id},
                                    {CmKind::dreq, listener(2).id}}));
    EXPECT_EQ(fabric.events, std::vector{conntrack::Change::Kind::evicted});
    EXPECT_EQ(fabric.tables().quotas.of_partition(0x10).qps, 2U);
}

TEST(Quota, HalfOpenConnectionsAndTheirRateAreLimitedForEachEndpointAndPartition) {
    for (const std::string limit : {"max_half_open = 3", "max_cm_rate = 3"}) {
        for (const bool shared : {false, true}) {
            Fabric fabric(shared ? star_policy(limit) : star_policy("", limit));
            for (std::uint32_t n = 0; n < 3; ++n)
                EXPECT_EQ(fabric.send(CmKind::req, client(n), listener(n)), forward);
            EXPECT_EQ(fabric.send(CmKind::req, client(3), listener(3)), quota);
            EXPECT_EQ(fabric.send(CmKind::req, client(0), listener(0)), forward);  // a retry
            EXPECT_EQ(fabric.send(CmKind::req, client(4, kBob), listener(4)),
                      shared ? quota : forward);
            fabric.wait(100);
            EXPECT_EQ(fabric.send(CmKind::req, client(3), listener(3)), forward);
        }
    }
}

TEST(Quota, AFloodCannotFillTheTableForOthers) {
    Fabric fabric(star_policy(""), 240);
    int learned = 0;
    for (std::uint32_t qpn = 2; qpn < 1000; ++qpn)
        learned += fabric.send(data(kAlice, kServer, qpn)) == forward ? 1 : 0;
    EXPECT_EQ(learned, 180);
    for (std::uint32_t n = 0; n < 10; ++n) fabric.connect(client(n, kBob), listener(n));
    EXPECT_EQ(fabric.send(data(kAlice, kServer, 2)), forward);
}

}  // namespace
}  // namespace rocegate::test
