#pragma once

#include <memory>
#include <mutex>

#include "gen/signalling/connection_manager.hpp"
#include "gen/signalling/neighbours.hpp"

namespace rocegate::gen {

/// Runs neighbour discovery, and then the CM handshakes. It is the only state that workers share,
/// and they take its lock only while it has frames to send or answers to wait for.
class Signalling {
public:
    /// Throws InputError.
    Signalling(Flows& flows, bool comes_back);

    bool is_idle() const { return is_idle_.load(std::memory_order_acquire); }
    /// The next frame that is due on a port, if any.
    std::optional<ControlFrame> take(std::uint8_t port, Time now);
    void on_handshake(std::uint8_t port, const wire::Frame& frame);
    void on_discovery(std::uint8_t port, const wire::Discovery& message);
    void reconnect(std::uint32_t flow);
    void disconnect_all();

    HandshakeCounts counts() const;
    /// Says why no handshake could begin, if that is so.
    std::string discovery_failure() const;

private:
    std::optional<ControlFrame> next(Time now);
    void update_idle();

    mutable std::mutex mutex_;
    Flows& flows_;
    Neighbours neighbours_;
    std::unique_ptr<ConnectionManager> cm_;
    std::vector<std::deque<ControlFrame>> due_;  // by port
    std::size_t due_count_ = 0;
    bool has_macs_;
    alignas(kCacheLine) std::atomic<bool> is_idle_{false};
};

}  // namespace rocegate::gen
