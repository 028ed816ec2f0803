#pragma once

#include <deque>
#include <map>
#include <set>

#include "gen/signalling/connection_manager.hpp"

namespace rocegate::gen {

/// The connection manager of one end, whose peer is another generator or a real host. It sends
/// only what Linux's would in the same state.
class PeerCm : public ConnectionManager {
public:
    explicit PeerCm(Flows& flows);

    void disconnect(std::uint32_t flow, bool reconnect) override;
    void cancel_queued() override;
    bool is_idle() const override {
        return answers_.empty() && queued_.empty() && awaited_.empty();
    }
    std::optional<ControlFrame> next(Time now) override;
    void on_arrival(std::uint8_t port, const wire::Frame& frame) override;

private:
    // A client's REQ declares these, and both ends time their retries by them.
    static constexpr std::uint8_t kTimeoutExponent = 18;
    static constexpr std::uint8_t kCmRetries = 7;

    enum class State : std::uint8_t { closed, req_sent, rep_sent, established, dreq_sent };

    struct Connection {
        State state = State::closed;
        std::uint32_t peer_id = 0;
        // A server takes these from the REQ.
        std::uint64_t transaction = 0;
        std::uint8_t timeout = kTimeoutExponent;
        std::uint8_t retries = kCmRetries;
        std::uint8_t initiator_depth = Flows::kReadDepth;
    };
    struct Timer {
        Time due;
        unsigned tries = 0;
    };
    using PeerKey = std::pair<wire::IpAddress, std::uint32_t>;

    ControlFrame frame_for(std::uint32_t index, wire::CmKind kind) const;
    void answer(std::uint8_t port, const wire::Frame& frame, const wire::CmMessage& message,
                wire::CmKind kind, std::uint16_t reason = 0);
    void on_request(std::uint8_t port, const wire::Frame& frame, const wire::CmMessage& request);
    void on_reply(std::uint32_t index, const wire::CmMessage& reply);
    void establish(std::uint32_t index);
    void give_up(std::uint32_t index);
    void close(std::uint32_t index);

    Flows& flows_;
    Side own_;
    ClassChooser classes_;                                          // for a server's QPs
    std::set<std::pair<std::uint8_t, wire::IpAddress>> addresses_;  // with their ports
    std::vector<Connection> connections_;
    std::deque<std::pair<std::uint32_t, State>> queued_;
    std::map<std::uint32_t, Timer> awaited_;  // the flows whose last message needs an answer
    std::deque<ControlFrame> answers_;
    /// A server's unused flows. Each port has its own, so that a flow always stays with one worker.
    std::vector<std::deque<std::uint32_t>> free_flows_;
    std::map<PeerKey, std::uint32_t> accepted_;
};

}  // namespace rocegate::gen
