#pragma once

#include <deque>
#include <functional>
#include <limits>

#include "conntrack/change_log.hpp"

namespace rocegate::control {

/// What waits until the group's members have a change: a REP, or the answer to an operator.
/// Outside a group every change is confirmed at once.
class Confirmations {
public:
    using Sequence = conntrack::ChangeLog::Sequence;

    enum class Outcome : std::uint8_t {
        confirmed,
        stalled,     // a member that must have it is silent, and cannot be left out
        not_master,  // another member has taken over
    };
    using Callback = std::function<void(Outcome)>;

    bool is_confirmed(Sequence sequence) const { return sequence <= confirmed_; }
    void await(Sequence sequence, Time now, Callback callback);

    /// No DREQ is to be sent until all that waits now has gone, so that none overtakes its REP.
    void hold_teardowns() { teardowns_after_ = waiting_.empty() ? 0 : waiting_.back().sequence; }
    bool holds_teardowns() const {
        return !waiting_.empty() && waiting_.front().sequence <= teardowns_after_;
    }

    // For the replication.
    void confirm_through(Sequence sequence);
    /// While it is stalled, whatever is not confirmed fails at once.
    void set_stalled(bool is_stalled);
    bool is_stalled() const { return is_stalled_; }
    /// Fails all that waits. Nothing counts as confirmed until the members say so again.
    void abandon();
    /// Since when something has waited for a later change than this one, or Time::max().
    Time waiting_since(Sequence sequence) const;

private:
    struct Waiting {
        Sequence sequence;
        Time since;
        Callback callback;
    };

    void fail_all(Outcome outcome);

    std::deque<Waiting> waiting_;
    Sequence confirmed_ = std::numeric_limits<Sequence>::max();
    Sequence teardowns_after_ = 0;
    bool is_stalled_ = false;
};

}  // namespace rocegate::control
