#pragma once

#include "ha/election.hpp"
#include "ha/mac_announcer.hpp"
#include "ha/node_driver.hpp"
#include "ha/segment_guard.hpp"

namespace rocegate::ha {

/// The thread that announces this member, runs the election of a group with standbys, and grants
/// the lease. It logs nothing and never waits long for another thread, because the other members
/// take its silence to mean that the gateway is dead.
class Member {
public:
    /// Announcements that point to a mistake in the set-up.
    enum class Misconfiguration : std::uint8_t {
        foreign_key,
        peer_with_foreign_key,  // it came to --ha-listen
        other_version,
        crossed,    // it came by another port than it left by
        neighbour,  // it came by a data port, in an active-active group
        unlisted,   // --ha-peer lacks its sender
    };

    /// A recent snapshot, for other threads.
    struct View {
        State state = State::discovering;
        std::string_view unfitness;  // why it is not to be the master
        std::uint64_t takeovers = 0;
        std::vector<Announcement> peers;
        /// The latest of each kind, with its time.
        std::map<Misconfiguration, std::pair<ReceivedAnnouncement, Time>> misconfigurations;
    };

    Member(const Attachment& gateway, const Credentials& credentials, SyncState sync_state);

    void set_drained(bool is_drained);
    void set_policy_digest(std::uint64_t digest) { policy_digest_ = digest; }

    View view() const;
    const NodeDriver& node() const { return node_; }

private:
    struct WorkerProgress {
        std::uint64_t rounds = 0;
        Duration silence{};
    };

    void run(const std::stop_token& stop);
    void listen(Time now);
    void hear_on_port(const ReceivedAnnouncement& received, Time now);
    void note_foreign(const ReceivedAnnouncement& received, Time now);
    Condition examine(Time now);
    bool must_yield_for_links() const;
    /// The rest of a turn. Returns whether more is due at once.
    bool act_as_sole_forwarder(const Condition& condition, Time now);
    void act_among_forwarders(const Condition& condition, Time now);
    void withdraw_lease();
    void flush_to_successor();
    void tell_node(const Node::Input& input);
    void announce_on_ports(Announcement announcement, Time now);
    void publish(Time now);

    const Attachment& gateway_;
    const Credentials& credentials_;
    ForwardingLease& lease_;
    bool has_pairs_;
    MacTable mac_table_;
    MacAnnouncer mac_announcer_;
    NodeDriver node_;
    Node::Input input_;
    NodeDriver::Output output_;
    Election election_;           // of a group with standbys
    SegmentGuard segment_guard_;  // of an active-active group
    std::uint64_t announced_ = 0;
    Time last_standby_;
    std::atomic<bool> is_drained_{false};
    std::atomic<std::uint64_t> policy_digest_{0};

    std::vector<WorkerProgress> progress_;  // by worker
    Time examined_;
    std::uint64_t roce_bursts_ = 0;
    View next_view_;
    mutable std::mutex view_mutex_;
    View view_;
    std::jthread thread_;
};

}  // namespace rocegate::ha
