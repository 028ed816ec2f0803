#include "datapath/rate/shaper.hpp"

namespace rocegate::datapath {

namespace {

/// A frame is taken in only with some time to spare, since a worker comes late to a turn.
constexpr Duration kLongestPlannedDelay = Shaper::kLongestDelay - std::chrono::milliseconds(20);

/// The bytes of one turn: few enough that the others' turns come soon, and enough that a fast
/// limit's meter is not written for every frame.
std::uint32_t quantum_at(double rate) {
    return static_cast<std::uint32_t>(std::min(rate * 2e-3, 32768.0));
}

}  // namespace

Shaper::Outcome Shaper::offer(const Ruleset& rules, ShapedFrame& frame, Time now) {
    const Outcome outcome = advance(rules, frame, now);
    if (outcome == Outcome::dropped) refund(rules, frame);
    return outcome;
}

/// A dropped frame costs nothing at the limits that it has passed. Otherwise a tenant that is over
/// its own limit would use up a shared server's.
void Shaper::refund(const Ruleset& rules, const ShapedFrame& frame) {
    for (std::size_t step = 0; step < frame.step; ++step) {
        const LimitId limit = frame.chain.limits[step];
        const double rate = rules.rates.of(limit);
        if (rate == 0) continue;
        meter_.refund(limit, rate, frame.cost);
        heavy_.discount(limit, frame.chain.contender_at(step), frame.cost);
    }
}

void Shaper::drop(const Ruleset& rules, ShapedFrame frame, Take take) {
    refund(rules, frame);
    frame.is_dropped = true;
    take(frame);
}

inline Shaper::Outcome Shaper::advance(const Ruleset& rules, ShapedFrame& frame, Time now) {
    for (; frame.step < frame.chain.limits.size(); ++frame.step) {
        if (frame.limit() == kNoLimit) continue;
        const double rate = rules.rates.of(frame.limit());
        // A queue may outlast its rate by a turn.
        if (Queue* queue = queues_.find(frame)) return join(*queue, rate, frame, now);
        if (rate == 0 || frame.cost == 0) continue;
        const RateMeter::Colour colour = meter_.admit(frame.limit(), rate, frame.cost, now);
        if (colour == RateMeter::Colour::red)
            return rules.monitors ? Outcome::dropped : start_queue(rate, frame, now);
        if (colour == RateMeter::Colour::yellow && !rules.monitors) mark_if_heavy(frame, now);
    }
    return Outcome::passed;
}

Shaper::Outcome Shaper::join(Queue& queue, double rate, const ShapedFrame& frame, Time now) {
    if (!queues_.has_room(&queue, frame)) return Outcome::dropped;
    const std::uint32_t unpaid = queue.bytes + frame.cost - std::min(queue.credit, queue.bytes);
    if (rate != 0 && frame.cost != 0 &&
        queue.turn + from_seconds(unpaid / rate) > now + kLongestPlannedDelay)
        return Outcome::dropped;
    queues_.push(queue, frame);
    return Outcome::delayed;
}

Shaper::Outcome Shaper::start_queue(double rate, const ShapedFrame& frame, Time now) {
    if (!queues_.has_room(nullptr, frame)) return Outcome::dropped;
    const auto turn =
        meter_.reserve(frame.limit(), rate, frame.cost, now, now + kLongestPlannedDelay);
    if (!turn) return Outcome::dropped;
    Queue& queue = queues_.open(frame);
    queue.credit = frame.cost;
    queues_.push(queue, frame);
    queues_.give_turn(queue, *turn);
    return Outcome::delayed;
}

void Shaper::serve(const Ruleset& rules, Time now, Take take) {
    while (Queue* queue = queues_.take_turn(now)) {
        const double rate = rules.monitors ? 0 : rules.rates.of(queue->limit);
        use_turn(rules, *queue, rate, now, take);
        if (!queue->empty() && reserve_turn(*queue, rate, now)) continue;
        while (!queue->empty()) drop(rules, queues_.pop(*queue), take);
        queues_.close(*queue);
    }
}

void Shaper::use_turn(const Ruleset& rules, Queue& queue, double rate, Time now, Take take) {
    while (!queue.empty()) {
        if (now > queue.front().deadline) {
            drop(rules, queues_.pop(queue), take);
            continue;
        }
        const std::uint32_t cost = rate == 0 ? 0 : queue.front().cost;
        if (cost > queue.credit) return;
        queue.credit -= cost;
        ShapedFrame frame = queues_.pop(queue);
        if (cost != 0) mark_if_heavy(frame, now);
        ++frame.step;
        const Outcome outcome = offer(rules, frame, now);
        frame.is_dropped = outcome == Outcome::dropped;
        if (outcome != Outcome::delayed) take(frame);
    }
}

/// The queue's first frame costs more than its credit.
bool Shaper::reserve_turn(Queue& queue, double rate, Time now) {
    const std::uint32_t bytes =
        std::clamp(quantum_at(rate), queue.front().cost - queue.credit, queue.bytes - queue.credit);
    const auto turn = meter_.reserve(queue.limit, rate, bytes, now, now + kLongestPlannedDelay);
    if (!turn) return false;
    queue.credit += bytes;
    queues_.give_turn(queue, *turn);
    return true;
}

void Shaper::mark_if_heavy(ShapedFrame& frame, Time now) {
    frame.wants_mark |= heavy_.count(frame.limit(), frame.contender(), frame.cost, now);
}

void Shaper::take_out(std::optional<PortIndex> port, Take take) {
    for (Queue* queue : queues_.all()) {
        while (!queue->empty()) {
            const ShapedFrame frame = queues_.pop(*queue);
            if (!port || frame.port == port) {
                take(frame);
            } else {
                kept_.push_back(frame);
            }
        }
        for (const ShapedFrame& frame : kept_) queues_.push(*queue, frame);
        kept_.clear();
    }
}

}  // namespace rocegate::datapath
