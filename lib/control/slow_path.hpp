#pragma once

#include "conntrack/conntrack.hpp"
#include "control/outbox.hpp"
#include "datapath/cache/endpoints.hpp"

namespace rocegate::control {

/// Applies the rules to a punted frame, and turns it into an event for connection tracking.
class SlowPath {
public:
    /// A frame with all that the rules say of it.
    struct Classified {
        const datapath::Packet& packet;
        datapath::EndpointPair pair;
        datapath::Result result;

        /// Whether it may change what a group replicates.
        bool changes_records() const;
        /// Whether it asks for a connection or grants one.
        bool opens_connection() const;
        /// Whether it is a DREQ or a DREP.
        bool closes_connection() const;
    };

    SlowPath(conntrack::Conntrack& conntrack, Outbox& outbox)
        : conntrack_(conntrack), tables_(conntrack.tables()), outbox_(outbox) {}

    /// The frame is classified again, since the tables or the policy may have changed meanwhile.
    Classified classify(const datapath::Packet& packet);
    /// For a frame that came by another member, which has checked the bindings against its ports.
    Classified classify_remote(datapath::Packet& packet, Verdict refusal) const;
    /// Unless `may_open` is set, hosts can finish what they have and begin nothing.
    conntrack::Actions track(const Classified& frame, bool may_open);
    /// Gives the frame its result, and tells the sender of a request why it was refused.
    datapath::Result conclude(const Classified& frame, const conntrack::Actions& actions);

private:
    const datapath::Ruleset& rules() const { return *tables_.rules; }
    void refuse(const datapath::Packet& packet, const datapath::Result& result);

    conntrack::Conntrack& conntrack_;
    conntrack::Tables& tables_;
    Outbox& outbox_;
    datapath::EndpointCache endpoints_;
};

}  // namespace rocegate::control
