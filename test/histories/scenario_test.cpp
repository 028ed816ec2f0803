// What a group does, and how soon, after single faults.

#include <gtest/gtest.h>

#include "histories/site.hpp"

namespace rocegate::test {
namespace {

using namespace std::chrono_literals;
using Indices = std::vector<std::size_t>;

class Group : public Site {
public:
    /// Member 0 is the master.
    Group(bool all_forward, std::size_t size) : Site(all_forward, size, 1) {
        on_own_frame = [](const Bytes&) {};
        for (std::size_t number = 0; number < size; ++number) {
            kill(number);
            members[number].priority = 0;
            start(number);
        }
        run(2s);
    }

    void run(Duration duration) {
        for (const Time end = now + duration; now < end;) step();
    }
    void isolate(std::size_t number, Path path = Path::drops) {
        for (std::size_t other = 0; other < members.size(); ++other)
            management[number][other] = management[other][number] = path;
    }
    Indices masters() const {
        Indices found;
        for (std::size_t number = 0; number < members.size(); ++number) {
            if (members[number].is_running() && members[number].process->is_master())
                found.push_back(number);
        }
        return found;
    }

    /// Returns how long a REQ and its REP took, or nothing if one was refused.
    std::optional<Duration> connect(std::size_t through) {
        const Host client{kAlice, ++last_id_, 0x100 + last_id_, 0xa};
        const Host server{kServer, last_id_, 0x100 + last_id_, 0xb};
        const Time begun = now;
        for (const Bytes& frame :
             {cm_frame(CmKind::req, client, server), cm_frame(CmKind::rep, server, client)}) {
            std::optional<Verdict> verdict;
            members[through].process->punt(frame, 0, [&](Verdict given) { verdict = given; });
            while (!verdict) step();
            if (verdict != Verdict::forward) return std::nullopt;
        }
        return now - begun;
    }
    bool forwards_last(std::size_t number) {
        return members[number].process->passes(data(kAlice, kServer, 0x100 + last_id_));
    }

private:
    std::uint32_t last_id_ = 0;
};

constexpr Duration kNever = Duration::max();

TEST(StandbyGroup, ARepWaitsForAStandbyButNotForEverAndOnlyOnce) {
    Group group(false, 2);
    ASSERT_TRUE(group.connect(0));
    EXPECT_TRUE(group.forwards_last(1));
    group.members[1].is_frozen = true;
    const Duration first = group.connect(0).value_or(kNever);
    EXPECT_GE(first, ha::SyncServer::kLongestWait);
    EXPECT_LT(first, 2 * ha::SyncServer::kLongestWait);
    EXPECT_LE(group.connect(0).value_or(kNever), 2 * kStep);
}

TEST(ActiveGroup, AGroupOfTwoSurvivesTheSilenceOfEither) {
    for (const std::size_t lost : {0, 1}) {
        Group group(true, 2);
        group.members[lost].is_frozen = true;
        EXPECT_LT(group.connect(1 - lost).value_or(kNever), 1s);
        EXPECT_EQ(group.masters(), Indices{1 - lost});
    }
}

TEST(ActiveGroup, WithoutEtcdAWholeGroupCarriesOnAndOneThatIsNotWholeAdmitsNothing) {
    Group group(true, 3);
    group.is_etcd_down = true;
    group.members[0].is_drained = true;
    group.run(20s);
    EXPECT_LT(group.connect(1).value_or(kNever), 100ms);
    group.members[2].is_frozen = true;
    EXPECT_FALSE(group.connect(1));
    group.members[2].is_frozen = false;
    group.run(500ms);
    EXPECT_TRUE(group.connect(2));
    group.is_etcd_down = false;
    group.run(2s);
    EXPECT_EQ(group.masters(), Indices{1});
}

TEST(ActiveGroup, AMemberThatLosesItsPeersDoesNotUnseatTheirMaster) {
    for (const auto path : {Site::Path::drops, Site::Path::rejects}) {
        Group group(true, 3);
        group.isolate(1, path);
        group.run(10s);
        EXPECT_EQ(group.masters(), Indices{0});
        EXPECT_TRUE(group.connect(2));
        EXPECT_FALSE(group.connect(1));
    }
}

TEST(ActiveGroup, AMemberOutsideTheSetWaitsUntilTheOperatorDeletesTheRecord) {
    Group group(true, 2);
    group.isolate(1);
    ASSERT_TRUE(group.connect(0));
    group.kill(0);
    group.isolate(1, Site::Path::open);
    group.run(30s);
    EXPECT_EQ(group.masters(), Indices{});
    group.delete_record();
    group.run(3s);
    EXPECT_TRUE(group.connect(1));
}

TEST(ActiveGroup, AMemberThatRestartsWithoutStateWaitsForTheRestOfTheSet) {
    Group group(true, 2);
    ASSERT_TRUE(group.connect(0));
    for (const std::size_t number : {0, 1}) group.kill(number);
    group.members[0].disk = {};
    group.start(0);
    group.run(30s);
    EXPECT_EQ(group.masters(), Indices{});
    group.start(1);
    group.run(2s);
    EXPECT_EQ(group.masters(), Indices{0});
    EXPECT_TRUE(group.forwards_last(0));
}

TEST(ActiveGroup, ADrainedMemberOfTheSetLeadsUntilARestartedMasterIsBack) {
    Group group(true, 2);
    group.members[1].is_drained = true;
    ASSERT_TRUE(group.connect(0));
    group.kill(0);
    group.members[0].disk = {};
    group.start(0);
    group.run(3s);
    EXPECT_EQ(group.masters(), Indices{0});
    EXPECT_TRUE(group.forwards_last(0));
}

TEST(ActiveGroup, AMasterThatHasLostEtcdAndAMemberIsRelievedForGood) {
    Group group(true, 3);
    group.members[0].is_cut_from_etcd = true;
    group.kill(2);
    group.run(4s);
    const std::uint64_t term = group.record.term;
    EXPECT_TRUE(group.connect(0));
    group.run(20s);
    EXPECT_EQ(group.masters(), Indices{1});
    EXPECT_EQ(group.record.term, term);
}

TEST(ActiveGroup, ARecordThatEtcdHasLostIsWrittenAgainByTheSameMaster) {
    Group group(true, 3);
    const ha::GroupRecord before = group.record;
    group.delete_record();
    group.run(3s);
    EXPECT_EQ(std::tie(group.record.term, group.record.in_step),
              std::tie(before.term, before.in_step));
}

}  // namespace
}  // namespace rocegate::test
