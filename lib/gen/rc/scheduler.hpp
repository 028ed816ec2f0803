#pragma once

#include <cstdint>
#include <deque>
#include <queue>

#include "base/time.hpp"

namespace rocegate::gen::rc {

/// Serves the flows that have something to send in round robin, a few frames at a time.
class Scheduler {
public:
    bool has_ready() const { return !ready_.empty(); }
    std::uint32_t current() const { return ready_.front(); }

    /// The flow must not be here already.
    void add(std::uint32_t flow) { ready_.push_back(flow); }
    /// Counts a frame of the current flow.
    void on_sent() {
        if (++sent_in_turn_ == kFramesInTurn) add(remove_current());
    }
    std::uint32_t remove_current() {
        const std::uint32_t flow = current();
        ready_.pop_front();
        sent_in_turn_ = 0;
        return flow;
    }
    /// Passes the current flow over until its rate allows another frame.
    void defer_current(Time until) { deferred_.emplace(until, remove_current()); }
    void wake(Time now) {
        for (; !deferred_.empty() && deferred_.top().first <= now; deferred_.pop())
            add(deferred_.top().second);
    }

private:
    static constexpr unsigned kFramesInTurn = 4;
    using Deferred = std::pair<Time, std::uint32_t>;

    std::deque<std::uint32_t> ready_;
    std::priority_queue<Deferred, std::vector<Deferred>, std::greater<>> deferred_;
    unsigned sent_in_turn_ = 0;
};

}  // namespace rocegate::gen::rc
