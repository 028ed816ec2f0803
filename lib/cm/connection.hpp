#pragma once

// The CM state machine of one connection, as seen from between its hosts. Each function takes a
// message or the time and returns the next state, with no I/O.

#include <array>
#include <cstdint>
#include <string_view>

#include "base/port_index.hpp"
#include "base/time.hpp"
#include "wire/cm_message.hpp"
#include "wire/network.hpp"

namespace rocegate::cm {

enum class State : std::uint8_t {
    free,         // no connection
    resolving,    // SIDR_REQ seen
    requested,    // REQ seen
    replied,      // REP seen; data may flow from here on
    established,  // RTU or data seen
    closing,      // DREQ seen
    timewait,     // DREP or REJ seen; data may still be on its way
    revoked,      // the gateway has ended it, and is telling the hosts
};

std::string_view name_of(State state);

constexpr bool is_half_open(State state) {
    return state == State::resolving || state == State::requested || state == State::replied;
}
constexpr bool has_qps(State state) {
    return state >= State::replied && state <= State::timewait;
}
/// Whether data may flow, and nobody has begun to end the connection.
constexpr bool is_open(State state) {
    return state == State::replied || state == State::established;
}
constexpr bool is_ending(State state) {
    return state >= State::closing;
}

enum Role : std::uint8_t { kRequester, kResponder };

constexpr Role other(Role role) {
    return role == kRequester ? kResponder : kRequester;
}

/// One end of a connection. The responder's GUID, ID and QP are known only after its REP.
struct End {
    wire::IpAddress address;
    wire::Guid guid;
    std::uint32_t id = 0;
    wire::Qpn qpn{};
    std::uint32_t host = 0;   // the machine, in the policy's numbering
    std::uint32_t entry = 0;  // the flow table's entry for frames to this end
};

/// How far the gateway has come in telling the hosts of a revoked connection.
struct Teardown {
    State from = State::free;      // the state in which it was revoked
    std::array<bool, 2> awaits{};  // by role: the host has yet to be told, or to answer
    std::uint8_t rounds = 0;       // of messages sent
};

struct Connection {
    std::array<End, 2> ends;
    Time deadline;  // of any state but established
    std::uint64_t transaction = 0;
    std::uint64_t service = 0;
    wire::NetworkId network{};
    std::uint32_t vni = 0;       // 0 unless the request came inside VXLAN
    std::uint32_t endpoint = 0;  // the requester's, whose quota it uses
    wire::Link link;             // the Ethernet header of the request, inside any tunnel
    std::uint16_t port = 0;
    PortIndex responder_port = kNoPort;  // it is not saved
    std::uint16_t partition = 0;
    wire::PKey request_key;
    State state = State::free;
    wire::CmTransport transport = wire::CmTransport::rc;
    // From the REQ.
    wire::Application application = wire::Application::unknown;
    std::uint8_t remote_timeout = 0;
    std::uint8_t local_timeout = 0;
    std::uint8_t ack_timeout = 0;
    std::uint8_t retries = 0;

    Teardown teardown;
    /// The responder may regard it as established, because an RTU or data may have reached it.
    bool may_be_established = false;
    /// The responder itself has sent a DREQ, a DREP or a REJ.
    bool responder_has_closed = false;
    /// The request was admitted only because an idle entry can be evicted for it. It uses no quota
    /// yet.
    bool is_quota_deferred = false;
    /// It has been idle for so long that its GUIDs and QP numbers are no longer guarded.
    bool is_long_idle = false;
};

/// Whether the REP has been seen, and with it the responder's numbers.
inline bool knows_responder(const Connection& connection) {
    if (connection.state != State::revoked) return has_qps(connection.state);
    // The REP may also come after the revocation.
    return connection.teardown.from != State::resolving &&
           is_ordinary(connection.ends[kResponder].qpn);
}

/// Hosts choose their own timeouts, so each wait is clamped to these bounds.
inline constexpr Duration kShortestWait = std::chrono::seconds(1);
inline constexpr Duration kLongestWait = std::chrono::minutes(20);
inline constexpr Duration kLongestTimewait = std::chrono::seconds(30);

struct Step {
    State state;
    Time deadline;
    bool takes_reply = false;  // the message says who the responder is
};

/// The first step, for a connection filled in from a REQ or a SIDR_REQ.
Step on_request(const Connection& connection, wire::CmKind kind, Time now);

/// The step for a later message, which came from the sender's address and names this connection. A
/// message that the receiving host would ignore changes nothing.
Step on_message(const Connection& connection, Role sender, const wire::CmMessage& message,
                Time now);

Step on_deadline(const Connection& connection, bool has_carried_data, Time now);

/// The step for a connection that its hosts have finished with or forgotten.
Step on_end(const Connection& connection, Time now);

/// How long the gateway waits for a DREP before it repeats its DREQ.
Duration dreq_timeout(const Connection& connection);

/// The responder's QP number in a REP.
wire::Qpn replied_qpn(wire::CmTransport transport, const wire::CmMessage& reply);

}  // namespace rocegate::cm
