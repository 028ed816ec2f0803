#pragma once

#include "base/time.hpp"
#include "gen/frames/flows.hpp"
#include "wire/cm_message.hpp"

namespace rocegate::gen {

struct HandshakeCounts {
    std::uint64_t completed = 0;
    std::uint64_t refused = 0;  // or revoked
    std::uint64_t timed_out = 0;
    std::uint64_t repeated = 0;  // messages
    std::uint64_t closed = 0;    // by a peer
    std::string refusal;         // the cause that the latest one gave
    std::string unanswered;      // the latest message that timed out
};

/// Brings the flows up and down by CM messages.
class ConnectionManager {
public:
    virtual ~ConnectionManager() = default;

    /// Takes the flow down at once, if it is up.
    virtual void disconnect(std::uint32_t flow, bool reconnect) = 0;
    /// Begins no more handshakes.
    virtual void cancel_queued() = 0;
    virtual bool is_idle() const = 0;
    /// The next message that is due, if any.
    virtual std::optional<ControlFrame> next(Time now) = 0;
    /// Takes a CM message or a learning frame.
    virtual void on_arrival(std::uint8_t port, const wire::Frame& frame) = 0;

    const HandshakeCounts& counts() const { return counts_; }

protected:
    void note_refusal(const wire::Frame& frame, const wire::CmMessage& message);

    HandshakeCounts counts_;
};

/// The time that a CM message means by an exponent.
constexpr Duration cm_timeout(std::uint8_t exponent) {
    return Duration{4096LL << exponent};
}

/// A CM message with RDMA-CM's default timeouts.
wire::CmMessage usual_message(wire::CmKind kind, const wire::IpAddress& sender);
/// A flow's CM message. Each end uses its QP number as its communication ID, so that the ID is
/// unique and the flow can be computed from it.
wire::CmMessage message_for(const Flows& flows, std::uint32_t index, Side sender,
                            wire::CmKind kind);

}  // namespace rocegate::gen
