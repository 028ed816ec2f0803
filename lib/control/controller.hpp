#pragma once

#include <deque>
#include <memory>
#include <span>

#include "conntrack/conntrack.hpp"
#include "conntrack/reload.hpp"
#include "conntrack/replica.hpp"
#include "control/referrals.hpp"
#include "datapath/cache/endpoints.hpp"
#include "datapath/punt_queue.hpp"
#include "datapath/shared.hpp"

namespace rocegate::control {

/// All that the control core does, with no thread, clock or I/O of its own. It turns punted
/// packets and the operator's requests into events for connection tracking, and carries out the
/// actions that come back. It is the only writer of the shared tables.
class Controller {
public:
    /// How long a REP waits for a standby that has stopped answering.
    static constexpr Duration kLongestStandbyWait = std::chrono::milliseconds(100);

    /// Without a forwarder, as in an audit, it makes no frames.
    Controller(datapath::Shared& shared, std::unique_ptr<datapath::Ruleset> rules,
               const datapath::Forwarder* forwarder = nullptr);

    /// Sets the time and runs the timers.
    void advance(Time now);
    /// When advance() next has something urgent to do.
    Time next_deadline() const;

    /// Decides on some of one worker's punted packets, and returns how many.
    std::size_t serve(datapath::PuntQueue& punts);
    /// Whether advance() would now let a REP go that has waited for the standbys.
    bool has_replicated_reply() const;

    /// The frames that the gateway has made. The caller takes them out and sends them.
    std::deque<conntrack::OutgoingFrame>& outbox() { return outbox_; }

    /// Opens one direction of a QP for the operator, in the given partition or else the first that
    /// the two addresses share. Returns that partition, or why not.
    policy::Access pin(const flow::Key& key, const policy::Partition* partition);

    /// Removes an entry. If it belongs to a connection, the connection is revoked.
    void remove(flow::Slot slot);

    /// Unties some connections from a port's number, which is to stand for another port. It begins
    /// at `next`, moves that on, and returns whether it has reached the last.
    bool forget_port(PortIndex port, conntrack::ConnectionId& next);

    /// Begins to put new rules in force, and to revoke what they forbid.
    void begin_reload(std::unique_ptr<datapath::Ruleset> next);
    /// Does a short step of that. After the last it returns the old rules, which are slow to free.
    std::unique_ptr<datapath::Ruleset> continue_reload();

    const datapath::Ruleset& rules() const { return *rules_; }
    conntrack::Tables& tables() { return conntrack_.tables(); }
    const conntrack::Tables& tables() const { return conntrack_.tables(); }
    /// Present while this gateway follows a master.
    std::optional<conntrack::Replica>& replica() { return replica_; }

    // For a group whose members all forward.
    /// Takes a DREQ that another member is to send, or else readdresses it for this one.
    using Relay = std::function<bool(conntrack::OutgoingFrame&)>;
    void share_with_members(Relay relay);
    Referrals& referrals() { return referrals_; }
    /// Lets a frame go that was referred to the master.
    void take_answer(const Answer& answer);
    /// As the master, decides on another member's frames. `done` is called once the live members
    /// know of the changes.
    void arbitrate(std::span<const Referral> referred, std::vector<Answer>& answers,
                   std::function<void()> done);

private:
    /// A frame that is permitted, and waits until the standbys know of its connection.
    struct WaitingReply {
        std::function<void()> release;
        conntrack::ChangeLog::Sequence sequence;
        Time deadline;
    };

    /// A frame with all that the rules say of it.
    struct Classified {
        const datapath::Packet& packet;
        datapath::EndpointPair pair;
        datapath::Result result;
    };

    Classified classify(const datapath::Packet& packet);
    /// Gives a punted packet its result: now, or once the master or the standbys know of it.
    void decide(datapath::PuntedPacket& punted);
    void decide_here(datapath::PuntedPacket& punted, const Classified& frame);
    /// Hands the frame to connection tracking.
    conntrack::Actions track(const Classified& frame);
    datapath::Result conclude(const Classified& frame, const conntrack::Actions& actions);
    void after_replication(std::function<void()> release);
    /// Tells the sender of a request why it was refused.
    void refuse(const datapath::Packet& packet, const datapath::Result& result);
    void release_replies(Time now);
    /// Stops waiting for the standbys, so that no DREQ can overtake its connection's REP.
    void release_all_replies() { release_replies(Time::max()); }

    datapath::Shared& shared_;
    std::unique_ptr<datapath::Ruleset> rules_;
    conntrack::Conntrack conntrack_;
    std::optional<conntrack::Replica> replica_;
    std::unique_ptr<datapath::Ruleset> other_rules_;  // in a reload: the next, and then the old
    std::optional<conntrack::Reload> reload_;
    datapath::EndpointCache endpoints_;
    Referrals referrals_;
    Relay relay_;
    std::deque<WaitingReply> waiting_replies_;
    std::deque<conntrack::OutgoingFrame> outbox_;
};

}  // namespace rocegate::control
