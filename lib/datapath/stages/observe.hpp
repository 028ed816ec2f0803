#pragma once

#include <memory>

#include "datapath/digest_queue.hpp"
#include "datapath/packet.hpp"

namespace rocegate::datapath {

/// Hands a digest of each RoCE frame to the analysis of flows, and never waits for that. In line it
/// leaves out the frames that are refused, so that nobody can fill the analysis from outside.
class ObserveStage {
public:
    ObserveStage(bool is_on, bool is_mirror, RoundClock& clock)
        : queue_(is_on ? std::make_unique<DigestQueue>(is_mirror) : nullptr),
          is_mirror_(is_mirror),
          clock_(clock) {}

    void run(const Burst& burst) {
        if (queue_) observe(burst);
    }
    /// Follows the police stage, and reports the frames that a rate has dropped, marked or delayed.
    void note_rates(const Burst& burst, bool has_waited) {
        if (queue_ && (has_waited || !burst.rules->rates.empty())) observe_rates(burst, has_waited);
    }

    /// Null if it is off.
    DigestQueue* queue() { return queue_.get(); }

private:
    void observe(const Burst& burst);
    void observe_rates(const Burst& burst, bool has_waited);
    void observe_pause(const Packet& packet, PortIndex port, Time now);

    std::unique_ptr<DigestQueue> queue_;
    bool is_mirror_;
    bool has_missed_ = false;
    RoundClock& clock_;
};

}  // namespace rocegate::datapath
