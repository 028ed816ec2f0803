// Copies of the tables, as a standby or a restart gets them.

#include "conntrack/replica.hpp"

#include <random>
#include <set>

#include "test/unit/support/replica_stream.hpp"

namespace rocegate::test {
namespace {

using enum Verdict;

TEST(Replica, AMemberThatForwardsKeepsItsEntriesThroughUpdatesAndANewMaster) {
    Fabric master;
    Fabric member;
    set_role(member, GroupRole::active_member);
    master.send(CmKind::req, kClient, kListener);
    master.send(CmKind::rep, kListener, kClient);
    {
        Stream stream(master, member);
        ASSERT_EQ(member.send_data(kClient, kListener), forward);
        master.send(CmKind::rtu, kClient, kListener);
        stream.catch_up();
    }
    Stream stream(master, member);
    // An entry that had been put in again would have lost its mark of use.
    const flow::Table& table = member.gateway.table();
    EXPECT_TRUE(table[table.find({ip(kAlice), ip(kServer), Qpn{kListener.qpn}})].used.get());
    EXPECT_EQ(member.state(), cm::State::established);

    for (const auto& [kind, from, to] :
         {std::tuple(CmKind::dreq, kClient, kListener), {CmKind::drep, kListener, kClient}}) {
        master.send(kind, from, to);
        stream.catch_up();
        EXPECT_EQ(member.send_data(kClient, kListener), forward);
    }
    member.wait(60);
    EXPECT_TRUE(member.is_empty());
}

TEST(Replica, AConnectionGoesOnFromEveryStageAndStaysGuarded) {
    const std::vector<std::pair<CmKind, bool>> life{{CmKind::req, true},
                                                    {CmKind::rep, false},
                                                    {CmKind::rtu, true},
                                                    {CmKind::dreq, true},
                                                    {CmKind::drep, false}};
    for (std::size_t cut = 1; cut < life.size(); ++cut) {
        Fabric first;
        Fabric second;
        second.now += std::chrono::hours(5);
        for (std::size_t step = 0; step < life.size(); ++step) {
            if (step == cut) Stream(first, second).catch_up();
            Fabric& fabric = step < cut ? first : second;
            if (step >= 2) {
                EXPECT_EQ(fabric.send_data(kClient, kListener), forward);
                EXPECT_EQ(fabric.send_data(kListener, kClient), forward);
                EXPECT_NE(fabric.send_data(kRival, kListener), forward);
                EXPECT_EQ(fabric.send(CmKind::dreq, kRival, kListener), cm_invalid);
            }
            const auto [kind, from_client] = life[step];
            EXPECT_EQ(fabric.send(kind, from_client ? kClient : kListener,
                                  from_client ? kListener : kClient),
                      forward);
        }
        second.wait(2);
        EXPECT_TRUE(second.is_empty()) << cut;
    }
}

TEST(Replica, TakesOnlyWhatItsOwnPolicyAndTableAllow) {
    Fabric master;
    master.connect(kClient, kListener);
    master.connect(kRival, {kServer, 0x201, 0x23, 0xb});
    Fabric stricter(star_policy("qps = 'cm'\nservices = [1]"));
    EXPECT_EQ(Stream(master, stricter).replica.refused(), 2U);
    EXPECT_TRUE(stricter.is_empty());
    Fabric smaller(star_policy(), 3);
    EXPECT_EQ(Stream(master, smaller).replica.refused(), 1U);
}

TEST(Replica, ALapsedClaimDoesNotComeBackAndAStandbyLetsNoneLapse) {
    Fabric master(star_policy(""));
    Fabric standby(star_policy(""));
    set_role(standby, GroupRole::standby);
    Stream stream(master, standby);
    master.connect(kClient, kListener);
    stream.catch_up();
    standby.wait(1000);
    EXPECT_EQ(standby.send_data(kRival, kListener), qp_mismatch);
    master.wait(1000);
    stream.catch_up();
    set_role(standby, GroupRole::master);
    standby.wait(20);
    EXPECT_EQ(standby.send_data(kRival, kListener), forward);
}

TEST(Replica, AnIdleQpStaysInItsPartitionUntilTheLongIdleTime) {
    for (const bool is_resolved : {false, true}) {
        Fabric master(kTwoPartitions);
        if (is_resolved) {
            master.send(CmKind::sidr_req, kClient, kListener);
            master.send(CmKind::sidr_rep, kListener, kClient);
        } else {
            master.connect(kClient, kListener);
        }
        for (const int pause : {1000, 13 * 3600}) {
            master.wait(pause);
            Fabric heir(kTwoPartitions);
            Stream(master, heir).catch_up();
            for (const int later : {0, 1000}) {
                heir.wait(later);
                EXPECT_EQ(heir.send_data(kRival, kListener), pause == 1000 ? qp_mismatch : forward);
                EXPECT_EQ(heir.send(data(kCarol, kServer, kListener.qpn)), forward);
            }
        }
    }
}

TEST(Replica, UseOnOneMemberBringsAClaimBackOnAll) {
    Fabric master(kTwoPartitions);
    Fabric member(kTwoPartitions);
    set_role(member, GroupRole::active_member);
    Stream stream(master, member);
    master.connect(kClient, kListener);
    master.wait(1000);
    stream.catch_up();
    const Bytes intruder = data(kCarol, kServer, kListener.qpn);
    for (Fabric* each : {&master, &member}) ASSERT_EQ(each->send(intruder), forward);
    ASSERT_EQ(member.send_data(kClient, kListener), forward);
    for (const conntrack::RecordId id : member.tables().used_records)
        mark_used(master.tables(), stream.replica.their_id_of(id));
    for (Fabric* each : {&master, &member}) EXPECT_EQ(each->send(intruder), qp_mismatch);
}

TEST(Replica, GoesOnAcrossItsOwnReloads) {
    Fabric master;
    Fabric standby;
    set_role(standby, GroupRole::standby);
    Stream stream(master, standby);
    master.connect(kClient, kListener);
    stream.catch_up();
    standby.reload("");
    const Host second{kServer, 0x201, 0x23, 0xb};
    master.connect(kRival, second);
    stream.catch_up();
    EXPECT_EQ(stream.replica.refused(), 2U);
    standby.reload(star_policy());
    EXPECT_EQ(stream.replica.refused(), 0U);
    set_role(standby, GroupRole::master);
    standby.wait(1);
    EXPECT_EQ(standby.send_data(kClient, kListener), forward);
    EXPECT_EQ(standby.send_data(kRival, second), forward);
    EXPECT_TRUE(standby.answers.empty());
}

auto contents_of(Fabric& fabric) {
    std::set<std::tuple<wire::IpAddress, wire::IpAddress, Qpn, flow::Kind, flow::Claim>> entries;
    const flow::Table& table = fabric.gateway.table();
    for (flow::Slot slot = 0; slot < table.end_slot(); ++slot) {
        if (!table.is_live(slot)) continue;
        const auto owner = fabric.tables().connection_of(slot);
        const flow::Entry& entry = table[slot];
        if (!owner || fabric.connections()[*owner].state != cm::State::timewait)
            entries.emplace(entry.source, entry.destination, entry.qp.qpn(), entry.kind,
                            entry.claim.get());
    }
    return entries;
}

TEST(Replica, EndsUpWithTheMastersEntriesWhateverHappens) {
    const std::array kinds{CmKind::req,      CmKind::req,     CmKind::rep,  CmKind::rep,
                           CmKind::rtu,      CmKind::dreq,    CmKind::drep, CmKind::rej,
                           CmKind::sidr_req, CmKind::sidr_rep};
    std::mt19937 random(1);
    const auto below = [&](std::size_t bound) {
        return static_cast<std::uint32_t>(random() % bound);
    };
    Fabric master;
    Fabric standby;
    set_role(standby, GroupRole::standby);
    std::optional<Stream> stream(std::in_place, master, standby);
    std::size_t most = 0;
    for (int i = 0; i < 20'000; ++i) {
        const std::uint32_t n = below(5);
        const Host client{n % 2 == 0 ? kAlice : kBob, 1 + n, 2 + below(2) * n, n % 2};
        const Host server{kServer, 11 + n, 12 + n + below(8) / 7, 9};
        const CmKind kind = kinds[below(kinds.size())];
        const bool from_server = kind == CmKind::rep || kind == CmKind::sidr_rep;
        master.send(kind, from_server ? server : client, from_server ? client : server);
        if (below(40) == 0)
            pin_qp(master.gateway.controller(), {ip(kBob), ip(kServer), Qpn{server.qpn}}, nullptr);
        if (below(100) == 0) master.wait(below(200));
        if (below(500) == 0) stream.emplace(master, standby);
        if (below(10) != 0) continue;
        stream->catch_up();
        ASSERT_EQ(contents_of(standby), contents_of(master)) << i;
        most = std::max(most, contents_of(master).size());
    }
    EXPECT_GE(most, 8U);
}

}  // namespace
}  // namespace rocegate::test
