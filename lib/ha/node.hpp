#pragma once

// One member's whole part in its group's protocol, but for the election of a group with standbys.
// It runs on the control core. It takes messages and the time, and does no I/O.

#include "ha/coordinator.hpp"
#include "ha/sync/client.hpp"
#include "ha/sync/server.hpp"

namespace rocegate::ha {

/// What a node sends. No call waits.
class Network : public Links {
public:
    // For an active-active group.
    virtual void announce(const Announcement& announcement) = 0;
    virtual void ask_etcd(const EtcdRequest& request) = 0;
};

class Node {
public:
    struct Settings {
        Rank rank;
        SyncAddress address;
        SyncState sync_state = SyncState::none;
        bool is_active = false;  // all members forward
    };

    /// What the rest of the gateway tells it.
    struct Input {
        /// In a group with standbys, the master by the election. It may be this member.
        std::optional<MemberId> elected;
        // In an active-active group.
        bool is_fit = true;
        bool can_send = false;  // it forwards, and its links are up

        bool operator==(const Input&) const = default;
    };

    /// What the election and the forwarding lease go by.
    struct Progress {
        conntrack::TableVersion table;
        Run in_step_with = 0;
        bool is_master = false;
        bool is_flushed = true;  // as a master, it has nothing left to send
        /// It has had the group's connections, or has had to go on without a master.
        bool has_joined = false;

        bool operator==(const Progress&) const = default;
    };

    Node(control::Controller& controller, Network& network, MacTable& hosts,
         const Settings& settings, Time now);
    ~Node();
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;

    void set_input(const Input& input, Time now);
    void receive(LinkId link, std::span<const std::uint8_t> message, Time now);
    void note_closed(LinkId link, const std::string& error, Time now);
    void hear(const ReceivedAnnouncement& received, Time now);
    void take(const EtcdAnswer& answer, Time now);

    /// To be called after the above, after any change of the tables, and by next_deadline().
    void advance(Time now);
    Time next_deadline() const;

    Progress progress() const;
    /// Null in a group with standbys.
    const Coordinator* coordinator() const { return coordinator_ ? &*coordinator_ : nullptr; }
    /// Why it cannot follow its master, if it cannot.
    std::string sync_error(Time now) const { return client_ ? client_->error(now) : ""; }
    /// The member that it tries to follow.
    SyncAddress master_address() const {
        return client_ ? client_->master().address : SyncAddress();
    }
    /// Whether it or its master refuses changes, because a member of the set cannot be left out.
    bool is_stalled() const;

private:
    void coordinate(Time now);
    /// Leads, follows or does neither, as the election or the coordinator says.
    void take_role(Time now);

    control::Controller& controller_;
    Network& network_;
    MacTable& hosts_;
    MemberId id_;
    Input input_;
    std::optional<Coordinator> coordinator_;
    Time next_tick_ = Time::min();
    std::optional<SyncServer> server_;
    std::optional<SyncClient> client_;
    bool has_joined_ = false;
};

}  // namespace rocegate::ha
