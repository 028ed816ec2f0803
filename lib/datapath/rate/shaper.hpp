#pragma once

#include <absl/functional/function_ref.h>

#include "datapath/rate/delay_queues.hpp"
#include "datapath/rate/heavy_senders.hpp"
#include "datapath/rate/meter.hpp"
#include "datapath/ruleset.hpp"

namespace rocegate::datapath {

/// Takes one worker's frames through their limits. A limit first marks, then delays, then drops.
///
/// A queue reserves only its next turn in the meter, which all workers share. So the queues at one
/// limit take turns, as in deficit round robin, however much each of them is offered.
class Shaper {
public:
    /// It holds Soft-RoCE's window of 128 frames of 4 KiB at 10 Mbit/s.
    static constexpr Duration kLongestDelay = std::chrono::milliseconds(500);

    enum class Outcome : std::uint8_t { passed, delayed, dropped };
    using Take = absl::FunctionRef<void(const ShapedFrame&)>;

    explicit Shaper(PagedArray<Meter>& meters) : meter_(meters), heavy_(meters) {
        kept_.reserve(DelayQueues::kCapacity);
    }

    bool is_idle() const { return queues_.empty(); }
    bool holds(const QpOfEndpoints& qp) const { return queues_.holds(qp); }

    /// Takes a frame past as many limits as it can, from its step on. It keeps one that is delayed.
    Outcome offer(const Ruleset& rules, ShapedFrame& frame, Time now);
    /// Gives up the frames that have now passed all their limits, or are dropped.
    void serve(const Ruleset& rules, Time now, Take take);
    /// Gives up the frames that came by a port, or all.
    void take_out(std::optional<PortIndex> port, Take take);

private:
    using Queue = DelayQueues::Queue;

    Outcome advance(const Ruleset& rules, ShapedFrame& frame, Time now);
    void refund(const Ruleset& rules, const ShapedFrame& frame);
    void drop(const Ruleset& rules, ShapedFrame frame, Take take);
    Outcome join(Queue& queue, double rate, const ShapedFrame& frame, Time now);
    Outcome start_queue(double rate, const ShapedFrame& frame, Time now);
    void use_turn(const Ruleset& rules, Queue& queue, double rate, Time now, Take take);
    bool reserve_turn(Queue& queue, double rate, Time now);
    void mark_if_heavy(ShapedFrame& frame, Time now);

    RateMeter meter_;
    HeavySenders heavy_;
    DelayQueues queues_;
    std::vector<ShapedFrame> kept_;  // for take_out(); it never grows beyond its first capacity
};

}  // namespace rocegate::datapath
