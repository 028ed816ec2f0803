#pragma once

// What connection tracking is told, and what it answers.

#include <vector>

#include "cm/messages.hpp"
#include "conntrack/quota_usage.hpp"
#include "datapath/packet.hpp"
#include "flow/entry.hpp"

namespace rocegate::conntrack {

/// A CM message has arrived.
struct CmReceived {
    wire::CmMessage message;
    wire::Path path;
    datapath::Ingress ingress;
    wire::PKey key;  // of the BTH
    datapath::Identity sender = policy::kNoEndpoint;
    datapath::Identity sending_host = policy::kNoEndpoint;
    datapath::Identity receiving_host = policy::kNoEndpoint;
    std::uint16_t partition = 0;  // the one chosen for a request
    /// What the policy has against the message. Only the REP or DREP of a revoked connection is
    /// considered when the two addresses may not talk at all.
    Verdict refusal = Verdict::forward;
    bool may_learn = false;    // some partition between the two learns QPs
    bool owns_guid = false;    // the policy gives the sender the GUID in the message
    bool steals_guid = false;  // the policy gives that GUID only to other hosts
    wire::NetworkId network{};
    std::optional<wire::Tunnel> tunnel;  // `path` is then the inner one

    wire::ScopedAddress source() const { return {path.source, network}; }
    wire::ScopedAddress destination() const { return {path.destination, network}; }
};

/// A flow that belongs to no connection needs an entry, in place of any with the same key.
struct NewFlow {
    flow::Key key;
    flow::Kind kind = flow::Kind::learned;
    QuotaOwner owner;
    wire::PKey wire_key = wire::kDefaultPKey;
    std::optional<datapath::Ingress> ingress;  // by which its frames come, if that is known
    std::uint32_t qkey = 0;                    // of a resolved QP
    std::uint16_t service_port = 0;            // of a resolved QP
    /// The receiver's tenant, if this is a learned flow from a shared server to one of its clients.
    datapath::Identity client = policy::kNoEndpoint;
};

/// An idle entry has carried a frame.
struct FlowResumed {
    flow::Slot slot;
};

/// The operator removes an entry. If it belongs to a connection, the connection is revoked.
struct RemoveFlow {
    flow::Slot slot;
};

/// Time has passed.
struct Tick {
    Time now;
    bool may_send = true;  // false while earlier frames still wait for a port
};

/// A frame that the gateway has made.
struct OutgoingFrame {
    PortIndex port;
    cm::FrameBytes bytes;
    datapath::Source source = datapath::Source::reply;
    datapath::FormerBindings receiver;  // of a relayed frame
    std::uint8_t attempt = 0;           // how often a DREQ has been sent before
};

/// What the caller has to do about an event.
struct Actions {
    Verdict verdict = Verdict::forward;  // for the frame that caused the event
    std::uint16_t partition = 0;         // of the connection that the frame belongs to, if any
    /// The frame connects two hosts, so the standbys should know of it before it leaves.
    bool wait_for_standbys = false;
    std::vector<OutgoingFrame> send;
};

}  // namespace rocegate::conntrack
