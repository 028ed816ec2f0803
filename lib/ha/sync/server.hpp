#pragma once

#include <map>

#include "control/controller.hpp"
#include "ha/sync/dreq_router.hpp"
#include "ha/sync/links.hpp"
#include "ha/sync/messages.hpp"

namespace rocegate::ha {

/// The master's end of replication, for one term. It streams the table to each member, merges what
/// they hand in, and confirms changes once they have them. It runs on the control core, and does no
/// I/O.
class SyncServer {
public:
    /// How long a change waits for a member that is not required to have it.
    static constexpr Duration kLongestWait = std::chrono::milliseconds(100);
    /// A required member that holds up a change for this long is to be left out of the set.
    static constexpr Duration kLongestLag = std::chrono::milliseconds(250);
    /// If it is still required after this long, the master refuses what it cannot confirm.
    static constexpr Duration kStallTime = std::chrono::milliseconds(1500);

    /// `term` is 0 in a group with standbys.
    SyncServer(control::Controller& controller, Links& links, const MacTable& hosts, Run run,
               std::uint64_t term);
    ~SyncServer();
    SyncServer(const SyncServer&) = delete;
    SyncServer& operator=(const SyncServer&) = delete;

    /// Throws InputError, and the link is then to be closed.
    void receive(LinkId link, const MemberMessage& message, Time now);
    void note_closed(LinkId link, Time now);
    /// Confirms what the members have acknowledged, and sends what is due.
    void advance(Time now);
    Time next_deadline() const;

    std::uint64_t term() const { return term_; }
    /// Whether the members that keep up have acknowledged all changes and hosts.
    bool is_flushed() const;

    // For an active-active group.
    /// Nothing is confirmed until the `required` members have it.
    void require(const std::vector<Run>& required, const std::vector<MemberId>& in_set, Time now);
    /// Those of them that are silent, or too far behind.
    std::vector<Run> lagging(Time now) const;
    /// The members that have all that has been confirmed.
    std::vector<MemberId> caught_up(Time now) const;
    /// Whether this member's own link can take DREQs.
    void set_can_send(bool can_send) { can_send_ = can_send; }

private:
    using Sequence = conntrack::ChangeLog::Sequence;

    /// A batch that has yet to be acknowledged.
    struct Batch {
        Time sent;
        Sequence through;  // it completes the changes up to this one
        bool is_current;   // no change was left for the next
        bool has_merged;
    };

    struct Follower {
        MemberId id;
        Time received;
        conntrack::ChangeLog::Cursor cursor;
        conntrack::Tombstones::Position next_tombstone = 0;
        conntrack::Horizon horizon;  // whatever is forgotten later, it has been sent
        std::uint64_t next_host = 0;
        std::optional<Batch> batch;
        Time next_batch = Time::min();
        Sequence acknowledged = 0;
        bool has_tombstones = false;
        bool has_handed_in = false;
        bool is_whole = false;    // it has acknowledged the whole table, with its own part merged
        bool is_awaited = false;  // it keeps up, so changes wait for it
        bool is_in_set = false;
        bool can_send = false;
        LinkRouters routers;
        std::vector<RelayedFrame> frames;
    };

    bool is_active() const { return term_ != 0; }
    void greet(LinkId link, const MemberMessage::Header& hello, Time now);
    void take_acknowledgement(Follower& follower, const MemberMessage& message);
    void remove(std::map<LinkId, Follower>::iterator follower, Time now);
    const Follower* follower_with(Run run) const;
    Duration lag_of(Run run, Time now) const;
    Duration lag_of(const Follower& follower, Time now) const;
    void confirm(Time now);
    bool has_news_for(const Follower& follower) const;
    void fill_batch(Follower& follower, MasterMessage& message, Time now);
    bool relay(conntrack::OutgoingFrame& frame);

    control::Controller& controller_;
    conntrack::Tables& tables_;
    Links& links_;
    const MacTable& hosts_;
    Run run_;
    std::uint64_t term_;
    std::map<LinkId, Follower> followers_;
    std::map<Run, Time> required_;  // each with the time from which its absence counts
    Sequence confirmed_ = 0;
    bool can_send_ = true;
    LinkRouters routers_;
    std::uint64_t next_own_host_ = 0;
};

}  // namespace rocegate::ha
