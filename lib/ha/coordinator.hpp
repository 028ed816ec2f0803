#pragma once

// One member's state machine for an active-active group's record in etcd: who is the master, and
// which members are in step. It takes announcements, etcd's answers and the time, and does no I/O.

#include "ha/group_record.hpp"
#include "ha/heartbeat.hpp"

namespace rocegate::ha {

class Coordinator {
public:
    /// A master leaves a member out sooner than that member would take over, so a member that has
    /// lost its peers does not unseat a master that has not.
    static constexpr Duration kTakeoverTime = std::chrono::milliseconds(750);
    /// A member that has had no working master for this long is cut off.
    static constexpr Duration kCutOffTime = std::chrono::seconds(2);
    /// How long a restarted member with saved state waits for the rest of the set.
    static constexpr Duration kRestartTime = std::chrono::seconds(5);

    struct Input {
        bool is_fit = true;
        bool has_heard_master = false;  // since the last advance(), and it was not stalled
        Run in_step_with = 0;
        conntrack::TableVersion table;
        // For the master.
        std::vector<Run> lagging;         // of required(), those that hold up confirmations
        std::vector<MemberId> caught_up;  // those that have all that has been confirmed
    };

    Coordinator(Rank rank, SyncAddress address, SyncState sync_state, Time now);

    void hear(const ReceivedAnnouncement& received, Time now);
    void take(const EtcdAnswer& answer, Time now);
    /// To be called at least twice an interval. It returns no request until the last is answered.
    std::optional<EtcdRequest> advance(const Input& input, Time now);
    std::optional<Announcement> announce(Time now);

    std::uint64_t term() const { return own_.term; }
    /// The master of that term, if this member knows it. It may be this one.
    const std::optional<MemberId>& master() const { return master_; }
    bool is_master() const { return master_ && master_->run == own_.rank.run; }
    /// The other members that must have a change before the master confirms it. That includes any
    /// that a write of unknown outcome may have put into the set.
    std::vector<Run> required() const;
    const GroupRecord& record() const { return record_; }

    bool is_cut_off() const;
    /// It has yet to join, and hears a member of another protocol version.
    bool is_kept_out() const { return advanced_ < kept_out_until_; }
    std::vector<Announcement> peers() const { return heartbeat_.alive(); }
    std::string etcd_error() const;

private:
    using Peers = std::vector<Announcement>;

    void set_master(std::uint64_t term, std::optional<MemberId> master);
    void keep_time(const Input& input, Time now);
    bool is_in_set(Run run) const;
    /// Each of these returns the record that is to be written, if any.
    std::optional<GroupRecord> lead(const Input& input, const Peers& peers) const;
    std::optional<GroupRecord> claim(const Peers& peers) const;
    const Announcement* heir(const Input& input, const Peers& peers) const;
    /// After how long a silence of the master this member may take over.
    Duration time_to_claim(const Peers& peers) const;

    Announcement own_;
    Heartbeat heartbeat_;
    std::optional<MemberId> master_;
    GroupRecord record_;
    std::int64_t revision_ = 0;
    bool has_read_ = false;
    /// etcd has no record, or an older one than the members know, so there is no set to go by.
    bool is_record_lost_ = false;
    std::vector<MemberId> proposed_;  // for the set, in any write since the revision last changed

    std::optional<std::uint64_t> term_at_request_;  // while a request is out
    Time next_request_;
    Time next_read_;
    std::string etcd_error_;
    Time record_agreed_;  // with what the master announces

    Time advanced_;
    Duration uptime_{};
    Duration silence_{};     // of the master of this term
    Duration masterless_{};  // since any master was heard
    bool hears_master_ = false;
    bool has_joined_ = false;
    Time foreign_master_until_ = Time::min();
    Time kept_out_until_ = Time::min();
};

}  // namespace rocegate::ha
