#include "ha/election.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "ha/heartbeat_filter.hpp"
#include "wire/cm_message.hpp"

namespace rocegate::ha {

std::ostream& operator<<(std::ostream& out, State state) {
    return out << name_of(state);
}

namespace {

using namespace std::chrono_literals;

/// Members between two segments, on a fake clock.
class Group {
public:
    struct Member {
        Rank rank;
        int key = 0;
        int island = 0;
        bool is_drained = false;
        bool can_sync = true;
        bool has_traffic = true;
        Time stalled_until;
        std::optional<Election> election;
        Run following = 0;
        conntrack::TableVersion table;
        Time in_step_from;
        std::multimap<Time, ReceivedAnnouncement> inbox;

        State state() const { return election ? election->state() : State::notactive; }
    };

    explicit Group(std::uint64_t seed = 1) : random(seed) {}

    std::size_t add(std::uint8_t priority, std::uint64_t guid, int key = 0) {
        members.push_back({{priority, {guid}}, key});
        start(members.back());
        return members.size() - 1;
    }
    void start(Member& member) {
        member.rank.run = random();
        member.following = 0;
        member.inbox.clear();
        member.election.emplace(member.rank, SyncState::none, 2, now);
    }

    void run(Duration duration) {
        for (const Time end = now + duration; now < end; now += 4ms) {
            for (Member& member : members) {
                if (member.election && now >= member.stalled_until) step(member);
            }
            most_masters = std::max(most_masters, masters().size());
        }
    }

    std::vector<std::size_t> masters() const {
        std::vector<std::size_t> found;
        for (std::size_t i = 0; i < members.size(); ++i) {
            if (members[i].state() == State::master && now >= members[i].stalled_until)
                found.push_back(i);
        }
        return found;
    }

    std::uint64_t below(std::uint64_t bound) { return random() % bound; }

    std::mt19937_64 random;
    std::vector<Member> members;
    Time now{1h};
    unsigned loss_percent = 0;
    Duration longest_delay = 1ms;
    std::size_t most_masters = 0;
    std::size_t changes = 0;
    std::vector<ReceivedAnnouncement> recording;

private:
    void step(Member& member) {
        Election& election = *member.election;
        for (; !member.inbox.empty() && member.inbox.begin()->first <= now;
             member.inbox.erase(member.inbox.begin())) {
            election.hear(member.inbox.begin()->second, now);
        }
        Run master = 0;
        for (const Announcement& peer : election.peers()) {
            if (peer.state == State::master && member.state() != State::master && member.can_sync)
                master = peer.rank.run;
        }
        if (std::exchange(member.following, master) != master) member.in_step_from = now + 100ms;
        const State before = election.state();
        election.advance({!member.is_drained, true, member.has_traffic,
                          now >= member.in_step_from ? master : 0, member.table},
                         now);
        changes += election.state() != before ? 1 : 0;
        if (const auto words = election.announce(now)) broadcast(member, *words);
    }

    void broadcast(const Member& sender, const Announcement& words) {
        for (const std::uint8_t port : std::array<std::uint8_t, 2>{0, 1}) {
            recording.push_back({words, true, port});
            for (Member& other : members) {
                if (&other == &sender || !other.election || other.island != sender.island ||
                    below(100) < loss_percent) {
                    continue;
                }
                other.inbox.emplace(now + Duration(1 + below(longest_delay.count())),
                                    ReceivedAnnouncement{words, other.key == sender.key, port});
            }
        }
    }
};

using Indices = std::vector<std::size_t>;

TEST(Election, TheHigherPriorityWinsAndThenTheLowerGuidInHostOrder) {
    EXPECT_TRUE(outranks({0, {0x0100000000000002}}, {0, {0x0200000000000001}}));
    EXPECT_FALSE(outranks({0, {0x0200000000000001}}, {0, {0x0100000000000002}}));
    EXPECT_TRUE(outranks({1, {9}}, {0, {1}}));

    Group group;
    group.add(3, 0x0200000000000001);
    group.add(3, 0x0100000000000002);
    group.add(2, 1);
    group.run(1s);
    EXPECT_EQ(group.masters(), Indices{1});
    EXPECT_EQ(group.members[0].state(), State::standby);
    EXPECT_EQ(group.most_masters, 1U);
}

TEST(Election, AStandbyTakesOverWithin300MillisecondsEvenIfTheMasterRestarts) {
    for (const bool restarts : {false, true}) {
        Group group;
        group.add(9, 1);
        group.add(1, 2);
        group.run(2s);
        group.members[0].election.reset();
        if (restarts) group.start(group.members[0]);
        group.run(180ms);
        EXPECT_EQ(group.masters(), Indices{});
        group.run(100ms);
        EXPECT_EQ(group.masters(), Indices{1});
    }
}

TEST(Election, ABetterMemberTakesOverOnlyOnceItHasTheState) {
    Group group;
    group.add(1, 1);
    group.run(2s);
    group.members[group.add(9, 2)].can_sync = false;
    group.run(5s);
    EXPECT_EQ(group.masters(), Indices{0});
    group.members[1].can_sync = true;
    group.run(1s);
    EXPECT_EQ(group.masters(), Indices{1});

    const std::size_t changes = group.changes;
    group.members[0].can_sync = false;
    group.run(5s);
    EXPECT_EQ(group.changes, changes);
    EXPECT_EQ(group.most_masters, 1U);
}

TEST(Election, AMasterThatStartedCutOffYieldsUntilItHasTheState) {
    Group group;
    group.add(1, 1);
    Group::Member& latecomer = group.members[group.add(9, 2)];
    latecomer.island = 1;
    latecomer.has_traffic = latecomer.can_sync = false;
    group.run(3s);
    latecomer.island = 0;
    latecomer.has_traffic = true;
    group.run(100ms);
    EXPECT_EQ(group.masters(), Indices{0});
}

TEST(Election, TheNewestTableOutranksPriorityAfterADeathAndAfterASplit) {
    Group group;
    for (const std::uint8_t priority : std::array<std::uint8_t, 3>{9, 5, 1})
        group.members[group.add(priority, 1)].can_sync = false;
    group.run(2s);
    group.members[1].table = {1, 900};
    group.members[2].table = {2, 1};
    group.members[0].election.reset();
    group.run(2s);
    EXPECT_EQ(group.masters(), Indices{2});

    group.members[1].island = 1;
    group.run(2s);
    group.members[1].table = {2, 2};
    group.members[1].island = 0;
    group.run(100ms);
    EXPECT_EQ(group.masters(), Indices{1});
}

TEST(Election, TwoMastersWhoseTablesBothKeepGrowingStillSettle) {
    Group group;
    group.add(1, 1);
    group.members[group.add(1, 2)].island = 1;
    group.run(2s);
    group.members[1].island = 0;
    for (std::uint64_t position = 1; position < 25; ++position) {
        for (Group::Member& member : group.members) member.table = {1, position};
        group.run(4ms);
    }
    EXPECT_EQ(group.masters().size(), 1U);
}

TEST(Election, ADrainedMemberIsNeverChosenAndComesBack) {
    Group group;
    group.add(9, 1);
    group.add(1, 2);
    group.run(2s);
    group.members[0].is_drained = true;
    group.run(12ms);
    EXPECT_EQ(group.masters(), Indices{1});
    group.members[1].election.reset();
    group.run(3s);
    EXPECT_EQ(group.masters(), Indices{});
    group.members[0].is_drained = false;
    group.run(1s);
    EXPECT_EQ(group.masters(), Indices{0});
}

TEST(Election, AStalledMasterStepsDownAndAStalledStandbyDoesNotStepUp) {
    for (const std::size_t stalled : {0, 1}) {
        Group group;
        group.add(9, 1);
        group.add(1, 2);
        group.run(2s);
        group.members[stalled].stalled_until = group.now + 1002ms;
        group.run(1s);
        group.members[stalled].inbox.clear();
        group.run(2s);
        EXPECT_EQ(group.masters(), Indices{0});
        EXPECT_EQ(group.most_masters, 1U);
    }
}

TEST(Election, NeitherADuplicateGuidNorADifferentKeyGivesTwoMasters) {
    for (const Duration later : {Duration(0s), Duration(150ms), Duration(2s)}) {
        for (const auto& [guid, key] : {std::pair{5, 0}, {4, 1}, {5, 1}, {6, 1}}) {
            Group group;
            group.add(0, 5);
            group.run(later);
            group.add(0, guid, key);
            group.run(5s);
            EXPECT_EQ(group.masters().size(), 1U);
            EXPECT_EQ(group.most_masters, 1U);
        }
    }
}

TEST(Election, ForgeriesAndRecordingsNeitherUnseatAMasterNorHoldUpItsSuccessor) {
    for (const bool is_authentic : {false, true}) {
        Group group;
        group.add(15, 1);
        group.run(20s);
        const std::vector<ReceivedAnnouncement> recording = group.recording;
        group.members[0].election.reset();
        group.add(2, 2);
        group.add(1, 3);
        group.run(2s);
        Time due = group.now;
        for (ReceivedAnnouncement heard : recording) {
            heard.is_authentic = is_authentic;
            for (const std::size_t i : {1, 2}) group.members[i].inbox.emplace(due += 5ms, heard);
        }
        const std::size_t changes = group.changes;
        group.run(3s);
        EXPECT_EQ(group.changes, changes);
        group.members[1].election.reset();
        group.run(300ms);
        EXPECT_EQ(group.masters(), Indices{2});
    }
}

void disturb(Group& group, bool splits) {
    Group::Member& member = group.members[group.below(group.members.size())];
    switch (group.below(splits ? 6 : 3)) {
    case 0: member.election.reset(); break;
    case 1: group.start(member); break;
    case 2: member.is_drained = !member.is_drained; break;
    case 3: member.island = static_cast<int>(group.below(3)); break;
    case 4: member.stalled_until = group.now + group.below(600) * 1ms; break;
    default:
        group.loss_percent = static_cast<unsigned>(group.below(90));
        group.longest_delay = 1ms + group.below(150) * 1ms;
    }
}

TEST(Election, AlwaysSettlesOnTheBestMemberAndStaysThere) {
    for (std::uint64_t seed = 1; seed <= 120; ++seed) {
        SCOPED_TRACE(seed);
        Group group(seed);
        const bool splits = seed % 3 != 0;
        for (std::uint64_t i = 2 + seed % 4; i > 0; --i)
            group.add(static_cast<std::uint8_t>(group.below(3)), group.random());
        for (int i = 0; i < 16; ++i) {
            disturb(group, splits);
            group.run(group.below(500) * 1ms);
        }
        group.loss_percent = 15;
        group.longest_delay = 10ms;
        std::size_t best = 0;
        for (std::size_t i = 0; i < group.members.size(); ++i) {
            Group::Member& member = group.members[i];
            member.island = 0;
            member.is_drained = false;
            if (!member.election) group.start(member);
            if (outranks(member.rank, group.members[best].rank)) best = i;
        }
        group.run(2s);
        const std::size_t changes = group.changes;
        group.run(3s);
        ASSERT_EQ(group.masters(), Indices{best});
        ASSERT_EQ(group.changes, changes);
        ASSERT_TRUE(splits || group.most_masters == 1);
    }
}

TEST(Announcement, IsAuthenticOnlyAsItWasMadeAndUnderItsKey) {
    const Key key("secret");
    Announcement words{{7, {0x0100000000000002}, 5}, State::master, SyncState::live, 99};
    words.echoes.fill({3, 4});
    const auto frame = build(words, key, 100);
    EXPECT_LE(frame.size(), wire::kMaxCmFrameBytes);
    const auto heard = parse_announcement(frame, Key("\xef\xbb\xbfsecret\r\n"), 0);
    ASSERT_TRUE(heard && heard->is_authentic);
    EXPECT_EQ(heard->announcement.rank.guid, words.rank.guid);
    EXPECT_EQ(heard->announcement.echoes.back().sequence, 4U);
    EXPECT_FALSE(parse_announcement(frame, Key("Secret"), 0)->is_authentic);
    for (std::size_t byte = 16; byte < frame.size(); ++byte) {
        auto changed = frame;
        changed[byte] ^= 1U;
        EXPECT_FALSE(
            parse_announcement(changed, key, 0).value_or(ReceivedAnnouncement{}).is_authentic)
            << byte;
        EXPECT_FALSE(parse_announcement(std::span(frame).first(byte), key, 0)) << byte;
    }
}

TEST(Election, AMemberStaysOutWhileAMasterOfAnotherVersionIsHeard) {
    const Key key("secret");
    for (const unsigned version : {0U, 2U}) {
        auto frame = build({{3, {7}, 5}, State::master}, key, 0);
        constexpr std::size_t kVersionAndPriority = 14 + 19 + 1;
        frame[kVersionAndPriority] = static_cast<std::uint8_t>(version << 4U | 3U);
        frame[kVersionAndPriority + 60] ^= 0xffU;  // the rest may have any layout
        Time now(1h);
        Election election({9, {1}, 1}, SyncState::saved, 2, now);
        for (const Time end = now + 5s; now < end; now += 10ms) {
            for (std::uint8_t port = 0; port < 2 && now < end - 2s; ++port) {
                const auto heard = parse_announcement(frame, key, port).value();
                ASSERT_EQ(heard.version, version);
                election.hear(heard, now);
                ASSERT_NE(election.state(), State::master);
            }
            election.advance({}, now);
            election.announce(now);
        }
        EXPECT_EQ(election.state(), State::master);
    }
}

TEST(HeartbeatFilter, AFloodLeavesRoomForTheRealAnnouncements) {
    HeartbeatFilter filter;
    const Time now(1h);
    const auto from = [](ha::Run run, std::uint64_t sequence, bool is_authentic = true) {
        return ReceivedAnnouncement{{.rank = {.run = run}, .sequence = sequence}, is_authentic};
    };
    ASSERT_TRUE(filter.admits(from(1, 50'000), now));
    int admitted = 0;
    for (std::uint64_t i = 1; i <= 10'000; ++i) {
        for (const ReceivedAnnouncement& heard : {from(1, i), from(2, i), from(i, i, false)})
            admitted += filter.admits(heard, now) ? 1 : 0;
    }
    EXPECT_EQ(admitted, 1000);
    EXPECT_TRUE(filter.admits(from(1, 50'001), now));
}

}  // namespace
}  // namespace rocegate::ha
