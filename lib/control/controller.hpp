#pragma once

#include "conntrack/replica.hpp"
#include "control/policy_reload.hpp"
#include "control/punt_handler.hpp"

namespace rocegate::control {

/// Holds the control core's parts together, with no thread, clock or I/O of its own. It is the only
/// writer of the shared tables.
class Controller {
public:
    /// Takes a DREQ that another member is to send, or else readdresses it for this one.
    using Relay = std::function<bool(conntrack::OutgoingFrame&)>;

    /// Without a forwarder, as in an audit, it makes no frames.
    Controller(datapath::Shared& shared, std::unique_ptr<datapath::Ruleset> rules,
               const datapath::Forwarder* forwarder = nullptr);

    /// Sets the time and runs the timers.
    void advance(Time now);
    /// When advance() next has something urgent to do.
    Time next_deadline() const;

    /// Handles some of one worker's punted packets, and returns how many.
    std::size_t serve(datapath::PuntQueue& queue);

    /// Begins to put new rules in force, and to revoke what they forbid.
    void begin_reload(std::unique_ptr<datapath::Ruleset> next);
    /// Does a short step of that. After the last it returns the old rules, which are slow to free.
    std::unique_ptr<datapath::Ruleset> continue_reload();

    /// The first call makes the gateway one of a group, and must come before any record.
    void set_role(conntrack::GroupRole role);
    void set_relay(Relay relay) { relay_ = std::move(relay); }

    const datapath::Ruleset& rules() const { return *tables().rules; }
    conntrack::Conntrack& conntrack() { return conntrack_; }
    conntrack::Tables& tables() { return conntrack_.tables(); }
    const conntrack::Tables& tables() const { return conntrack_.tables(); }
    /// The caller takes the frames out and sends them.
    Outbox& outbox() { return outbox_; }
    Confirmations& confirmations() { return confirmations_; }
    PuntHandler& punts() { return punts_; }
    /// Present while this gateway follows a master.
    std::optional<conntrack::Replica>& replica() { return replica_; }

private:
    datapath::Shared& shared_;
    std::unique_ptr<datapath::Ruleset> rules_;  // null while a reload has them
    conntrack::Conntrack conntrack_;
    Outbox outbox_;
    Confirmations confirmations_;
    PuntHandler punts_{conntrack_, outbox_, confirmations_};
    std::optional<conntrack::Replica> replica_;
    std::optional<PolicyReload> reload_;
    Relay relay_;
};

}  // namespace rocegate::control
