#include "control/confirmations.hpp"

#include <algorithm>
#include <utility>

namespace rocegate::control {

void Confirmations::await(Sequence sequence, Time now, Callback callback) {
    if (is_confirmed(sequence)) return callback(Outcome::confirmed);
    if (is_stalled_) return callback(Outcome::stalled);
    waiting_.push_back({sequence, now, std::move(callback)});
}

void Confirmations::confirm_through(Sequence sequence) {
    confirmed_ = std::max(confirmed_, sequence);
    while (!waiting_.empty() && is_confirmed(waiting_.front().sequence)) {
        const Callback callback = std::move(waiting_.front().callback);
        waiting_.pop_front();
        callback(Outcome::confirmed);
    }
}

void Confirmations::set_stalled(bool is_stalled) {
    is_stalled_ = is_stalled;
    if (is_stalled) fail_all(Outcome::stalled);
}

void Confirmations::abandon() {
    confirmed_ = 0;
    is_stalled_ = false;
    fail_all(Outcome::not_master);
}

void Confirmations::fail_all(Outcome outcome) {
    if (waiting_.empty()) return;
    for (const Waiting& each : std::exchange(waiting_, {})) each.callback(outcome);
}

Time Confirmations::waiting_since(Sequence sequence) const {
    const auto first = std::ranges::upper_bound(waiting_, sequence, {}, &Waiting::sequence);
    return first == waiting_.end() ? Time::max() : first->since;
}

}  // namespace rocegate::control
