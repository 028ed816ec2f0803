#pragma once

// One member's state machine for electing the master of a group with standbys. It takes
// announcements and the time, and does no I/O.

#include <vector>

#include "ha/heartbeat.hpp"

namespace rocegate::ha {

/// A member's own health, as input to the election.
struct Condition {
    bool is_fit = true;          // not drained, and its links and workers work
    bool is_listening = true;    // every worker has polled since the last advance()
    bool has_forwarded = false;  // it has forwarded RoCE since the last advance()
    Run in_step_with = 0;
    conntrack::TableVersion table;
};

class Election {
public:
    Election(Rank rank, SyncState sync_state, std::size_t ports, Time now, bool has_pairs = true);

    void hear(const ReceivedAnnouncement& received, Time now);
    /// To be called after hear(), and at least twice an interval.
    void advance(const Condition& condition, Time now);
    /// What is to be sent on every port, if anything is due.
    std::optional<Announcement> announce(Time now);

    State state() const { return own_.state; }
    const Rank& rank() const { return own_.rank; }
    Run successor() const { return own_.successor; }
    /// The latest announcement of each live member, with the preferred member first.
    std::vector<Announcement> peers() const { return heartbeat_.alive(); }
    /// The master whose connections this member is to copy, if there is one.
    std::optional<Announcement> master() const;

private:
    void hear_foreign(const ReceivedAnnouncement& received, Time now);
    void keep_time(bool is_listening, Time now);
    SyncState sync_state(Time now) const;
    void lead(const std::vector<Announcement>& peers, Time now);
    void stand_by(const std::vector<Announcement>& peers, Time now);
    bool is_kept_out(Time now) const;
    void listen(Duration duration, Time now);
    void hand_over(Run successor, State next, Time now);
    void enter(State state);

    Announcement own_;
    SyncState sync_state_;
    Heartbeat heartbeat_;
    Time advanced_;
    Time master_since_;
    Time listening_until_;
    Time handing_over_until_;
    std::optional<Time> joining_since_;  // until it has had a master, or been one
    std::optional<Time> serving_since_;
    std::vector<Time> foreign_until_;  // by port: until when another key or version counts
    bool has_pairs_;                   // otherwise any two ports are joined
};

}  // namespace rocegate::ha
