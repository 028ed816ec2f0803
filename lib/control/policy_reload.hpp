#pragma once

#include <memory>

#include "conntrack/reload.hpp"
#include "datapath/shared.hpp"

namespace rocegate::control {

/// One change of the rules, done in short steps so that handshakes are served in between. It owns
/// both rulesets until it is done.
class PolicyReload {
public:
    using Rules = std::unique_ptr<datapath::Ruleset>;

    enum class Phase : std::uint8_t {
        revoking,  // the old rules are in force, and what the next ones forbid is being ended
        renewing,  // the next rules are in force, and the cached verdicts are being renewed
        done,
    };

    PolicyReload(datapath::Shared& shared, conntrack::Tables& tables, Rules old, Rules next);

    /// `replica` is null unless this gateway follows a master.
    Phase step(conntrack::Replica* replica);

    // For when it is done.
    Rules take_old() { return std::move(old_); }
    Rules take_next() { return std::move(next_); }

private:
    datapath::Shared& shared_;
    Rules old_;
    Rules next_;
    conntrack::Reload passes_;
    Phase phase_ = Phase::revoking;
};

}  // namespace rocegate::control
