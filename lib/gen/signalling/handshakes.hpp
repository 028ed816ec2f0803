#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "gen/signalling/connection_manager.hpp"

namespace rocegate::gen {

/// Plays both hosts' connection managers: each message is sent when the one before it has arrived.
/// A SIDR exchange ends with a learning frame, as in RFC 2544, because a gateway holds a QP's first
/// datagram while it adds the reverse entry, and can hold only a limited number behind it.
class Handshakes : public ConnectionManager {
public:
    /// If nothing `comes_back`, a message counts as arrived once it is written.
    Handshakes(Flows& flows, bool comes_back);

    void disconnect(std::uint32_t flow, bool reconnect) override;
    void cancel_queued() override;
    bool is_idle() const override { return queued_.empty() && under_way_.empty(); }
    std::optional<ControlFrame> next(Time now) override;
    void on_arrival(std::uint8_t port, const wire::Frame& frame) override;

private:
    using Step = std::optional<wire::CmKind>;
    static constexpr Step kLearningFrame = std::nullopt;

    struct Task {
        std::uint32_t flow;
        wire::CmKind opening;
        bool reconnects;
    };
    struct Exchange {
        Step sent;
        bool reconnects = false;
        unsigned tries = 0;
        Time repeat_at = Time::max();
    };

    void repeat_overdue(Time now);
    ControlFrame frame_for(std::uint32_t index, Step step) const;
    void advance(std::uint32_t index, Step arrived);

    Flows& flows_;
    bool comes_back_;
    std::deque<Task> queued_;
    absl::flat_hash_map<std::uint32_t, Exchange> under_way_;
    std::deque<std::uint32_t> due_;
    Time next_check_;
};

}  // namespace rocegate::gen
