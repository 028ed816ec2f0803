// Two members' tables that have gone apart, and meet again.

#include "test/unit/support/replica_stream.hpp"

namespace rocegate::test {
namespace {

using enum Verdict;
using conntrack::Tombstone;
using conntrack::Tombstones;

constexpr Host kSecondListener{kServer, 0x201, 0x23, 0xb};

/// Both have one connection, and then each is a master by itself.
class Merge : public testing::Test {
protected:
    Merge() {
        set_role(winner, GroupRole::master);
        winner.connect(kClient, kListener);
        join();
        set_role(loser, GroupRole::master);
    }

    void join() {
        set_role(loser, GroupRole::standby);
        Stream(winner, loser).catch_up();
        loser.gateway.controller().replica().reset();
        winner.wait(0.2);
    }
    static void remove(Fabric& fabric, const Host& from, const Host& to) {
        remove_qp(fabric.gateway.controller(),
                  fabric.gateway.table().find({ip(from.address), ip(to.address), Qpn{to.qpn}}));
    }
    static void pin(Fabric& fabric, const Host& from, const Host& to) {
        ASSERT_TRUE(pin_qp(fabric.gateway.controller(),
                           {ip(from.address), ip(to.address), Qpn{to.qpn}}, nullptr));
    }
    /// The IDs of the hosts that the winner has sent a DREQ.
    std::vector<std::uint32_t> told() const {
        std::vector<std::uint32_t> ids;
        for (const Bytes& frame : winner.answers) {
            if (read_cm(frame).kind == CmKind::dreq) ids.push_back(read_cm(frame).receiver_id);
        }
        return ids;
    }
    void expect_on_both(const Host& from, const Host& to, bool passes) {
        for (Fabric* each : {&winner, &loser})
            EXPECT_EQ(each->send_data(from, to) == forward, passes);
    }

    Fabric winner;
    Fabric loser;
};

TEST_F(Merge, TheLosersConnectionsAndRemovalsAreKept) {
    loser.connect(kRival, kSecondListener);
    remove(loser, kClient, kListener);
    join();
    expect_on_both(kRival, kSecondListener, true);
    expect_on_both(kClient, kListener, false);
    EXPECT_EQ(told(), (std::vector{kClient.id, kListener.id}));
}

TEST_F(Merge, WhatTheWinnerRemovedIsNotBroughtBack) {
    remove(winner, kClient, kListener);
    join();
    expect_on_both(kClient, kListener, false);
}

TEST_F(Merge, ATeardownByTheHostsIsHandedInWithNoMessageToThem) {
    loser.send(CmKind::dreq, kClient, kListener);
    loser.send(CmKind::drep, kListener, kClient);
    join();
    for (Fabric* each : {&winner, &loser}) each->wait(5);
    EXPECT_TRUE(winner.is_empty() && loser.is_empty());
    EXPECT_TRUE(winner.answers.empty());
}

TEST_F(Merge, NumbersThatAreUsedAgainAfterARemovalAreANewConnection) {
    remove(loser, kClient, kListener);
    loser.connect(kClient, kListener);
    for (int turn = 0; turn < 2; ++turn) {
        pin(loser, kRival, kSecondListener);
        if (turn == 0) remove(loser, kRival, kSecondListener);
    }
    join();
    expect_on_both(kRival, kSecondListener, true);
    expect_on_both(kClient, kListener, true);
    EXPECT_TRUE(told().empty());
}

TEST_F(Merge, AConnectionWhoseQpIsTakenIsEndedTowardsItsHosts) {
    const Host other_client{kAlice, 0x101, 0x12, 0xa};
    const Host same_qp{kServer, 0x202, kSecondListener.qpn, 0xb};
    winner.connect(other_client, same_qp);
    loser.connect(kRival, kSecondListener);
    join();
    expect_on_both(other_client, same_qp, true);
    expect_on_both(kRival, kSecondListener, false);
    EXPECT_EQ(told(), (std::vector{kRival.id, kSecondListener.id}));
}

TEST_F(Merge, AConnectionThatTheWinnersPolicyForbidsIsEndedTowardsItsHosts) {
    loser.connect(kRival, kSecondListener);
    std::string without_bob = star_policy();
    without_bob.erase(without_bob.rfind(", \"bob\""), 7);
    winner.reload(without_bob);
    join();
    expect_on_both(kRival, kSecondListener, false);
    EXPECT_EQ(told(), (std::vector{kRival.id, kSecondListener.id}));
}

TEST_F(Merge, AnRtuThatOnlyTheLoserSawKeepsAnIdleConnection) {
    winner.send(CmKind::req, kRival, kSecondListener);
    winner.send(CmKind::rep, kSecondListener, kRival);
    join();
    set_role(loser, GroupRole::master);
    loser.send(CmKind::rtu, kRival, kSecondListener);
    join();
    winner.wait(200);
    EXPECT_EQ(winner.send_data(kRival, kSecondListener), forward);
}

TEST_F(Merge, AForgottenTombstoneBringsNothingBackAndCostsNoNewerConnection) {
    winner.tables().replication->tombstones = Tombstones(1);
    remove(winner, kClient, kListener);
    pin(winner, kClient, kSecondListener);
    remove(winner, kClient, kSecondListener);
    loser.connect(kRival, kSecondListener);
    join();
    expect_on_both(kClient, kListener, false);
    expect_on_both(kRival, kSecondListener, true);
}

TEST_F(Merge, FullAccountsCostTheLoserNeitherItsRemovalsNorItsConnections) {
    const auto churn = [&](Fabric& fabric, std::uint32_t first, std::uint32_t count) {
        for (std::uint32_t qpn = first; qpn < first + count; ++qpn) {
            pin(fabric, kClient, {kServer, 0, qpn});
            remove(fabric, kClient, {kServer, 0, qpn});
        }
    };
    for (Fabric* each : {&winner, &loser}) each->tables().replication->tombstones = Tombstones(4);
    churn(winner, 0x1000, 6);
    join();
    set_role(loser, GroupRole::master);
    loser.connect(kRival, kSecondListener);
    churn(loser, 0x2000, 6);
    remove(loser, kClient, kListener);
    join();
    expect_on_both(kClient, kListener, false);
    expect_on_both(kRival, kSecondListener, true);
}

TEST(Replica, WhatAMemberHasLearnedOrStillHasFromBeforeMakesWayForTheMastersConnections) {
    for (const bool is_learned : {true, false}) {
        Fabric master(star_policy(""));
        Fabric member(star_policy(""), 8);
        set_role(master, GroupRole::master);
        const auto qp = [](std::uint32_t qpn) { return Host{kServer, qpn, qpn, 0xb}; };
        for (std::uint32_t qpn = 0x50; qpn < 0x54 && !is_learned; ++qpn)
            master.connect({kBob, qpn, qpn, 0xc}, qp(qpn));
        set_role(member, GroupRole::active_member);
        Stream(master, member).catch_up();
        for (std::uint32_t qpn = 0x50; qpn < 0x58; ++qpn) {
            if (is_learned) member.send_data(kRival, qp(qpn));
            if (is_learned || qpn >= 0x54) continue;
            master.send(CmKind::dreq, {kBob, qpn, qpn, 0xc}, qp(qpn));
            master.send(CmKind::drep, qp(qpn), {kBob, qpn, qpn, 0xc});
        }
        ASSERT_GE(member.gateway.table().size(), 6U);
        for (std::uint32_t qpn = 0x60; qpn < 0x62; ++qpn)
            master.connect({kAlice, qpn, qpn, 0xa}, qp(qpn));
        EXPECT_EQ(Stream(master, member).replica.refused(), 0U) << is_learned;
    }
}

TEST_F(Merge, ATableThatNoGroupHasWrittenAddsNothingAndItsHostsAreTold) {
    loser.connect(kRival, kSecondListener);
    loser.tables().replication->version = {};
    join();
    expect_on_both(kClient, kListener, true);
    expect_on_both(kRival, kSecondListener, false);
    EXPECT_EQ(told(), (std::vector{kRival.id, kSecondListener.id}));
}

TEST_F(Merge, AMemberThatRefusesAConnectionHasItEndedOnlyAfterItsGrace) {
    set_role(loser, GroupRole::active_member);
    Stream stream(winner, loser);
    loser.reload("");
    for (const bool is_over : {false, true}) {
        stream.replica.end_refused(loser.now + Duration(is_over ? 1 : 0));
        stream.hand_in();
        winner.wait(0.2);
        EXPECT_EQ(told().size(), is_over ? 2U : 0U);
    }
}

TEST(Tombstones, ATenantThatFillsItsAccountCostsNeitherTheOperatorNorAnotherTenant) {
    const auto numbered = [](std::uint32_t number, Tombstone::Cause cause) {
        return Tombstone{.name = {.ids = {wire::big_endian(number)}},
                         .count = wire::big_endian(1U),
                         .cause = cause,
                         .made = conntrack::PackedVersion::of({1, number})};
    };
    Tombstones tombstones(8, 10);
    tombstones.put(numbered(1, Tombstone::Cause::operator_command), 7);
    for (std::uint32_t number = 2; number < 100; ++number)
        tombstones.put(numbered(number, Tombstone::Cause::hosts), number < 6 ? 5 : 7);
    for (const std::uint32_t kept : {1, 2, 5, 94, 99})
        EXPECT_EQ(tombstones.count_of(numbered(kept, {}).name), 1U) << kept;
    EXPECT_EQ(tombstones.count_of(numbered(93, {}).name), 0U);
    EXPECT_EQ(tombstones.horizon().of(5).position, 0U);
    EXPECT_EQ(tombstones.horizon().of(7).position, 93U);

    // A member that copies them learns what has been forgotten, too.
    Tombstones copy;
    Tombstones::Position position = 0;
    for (const Tombstone& each : tombstones.since(position, 100, false))
        copy.put(each, each.made.get().position < 6 ? 5 : 7);
    EXPECT_EQ(copy.horizon().of(7).position, 93U);
}

}  // namespace
}  // namespace rocegate::test
