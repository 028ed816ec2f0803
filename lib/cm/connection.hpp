#pragma once

// One connection as seen from the middle of the wire. Message and time in, next state out; no I/O.

#include <array>
#include <cstdint>
#include <string_view>

#include "base/time.hpp"
#include "wire/cm_message.hpp"

namespace rocegate::cm {

enum class State : std::uint8_t {
    free,         // no connection
    resolving,    // SIDR_REQ seen
    requested,    // REQ seen
    replied,      // REP seen; data may flow from here on
    established,  // RTU or data seen
    closing,      // DREQ seen
    timewait,     // DREP or REJ seen; data may still be on its way
};

std::string_view name_of(State state);

constexpr bool is_half_open(State state) {
    return state == State::resolving || state == State::requested || state == State::replied;
}
constexpr bool has_qps(State state) {
    return state >= State::replied;
}
constexpr bool is_torn_down(State state) {
    return state >= State::closing;
}

enum Role : std::uint8_t { kRequester, kResponder };

constexpr Role other(Role role) {
    return role == kRequester ? kResponder : kRequester;
}

/// The responder's GUID, ID and QP are known from its REP on.
struct End {
    wire::IpAddress address;
    wire::Guid guid;
    std::uint32_t id = 0;
    wire::Qpn qpn{};
    std::uint32_t endpoint = 0;
    std::uint32_t entry = 0;  // the table entry for frames to this end; not the tracker's concern
};

struct Connection {
    std::array<End, 2> ends;
    Time deadline;  // of any state but established
    std::uint64_t transaction = 0;
    std::uint64_t service = 0;
    wire::Link link;  // as the request came
    std::uint8_t port = 0;
    std::uint16_t partition = 0;
    wire::PKey request_key;
    State state = State::free;
    wire::CmTransport transport = wire::CmTransport::rc;
    // From the REQ.
    std::uint8_t remote_timeout = 0;
    std::uint8_t local_timeout = 0;
    std::uint8_t ack_timeout = 0;
    std::uint8_t retries = 0;
};

/// Hosts name their own timeouts, so each wait is held within these.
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

/// A later message, which has come from that end's address and names this connection. What the
/// receiving host would ignore changes nothing.
Step on_message(const Connection& connection, Role sender, const wire::CmMessage& message,
                Time now);

Step on_deadline(const Connection& connection, bool has_carried_data, Time now);

/// The hosts are done with it, or have forgotten it.
Step on_end(const Connection& connection, Time now);

/// The responder's QP number in a REP.
wire::Qpn replied_qpn(wire::CmTransport transport, const wire::CmMessage& reply);

}  // namespace rocegate::cm
