#include "gen/rc/dcqcn.hpp"

#include <algorithm>
#include <cmath>

namespace rocegate::gen::rc {

void Dcqcn::on_cnp(const DcqcnSettings& settings, Time now) {
    run_timer(settings, now);
    const double periods =
        std::floor(to_seconds(now - last_cut_) / to_seconds(settings.alpha_period));
    const double alpha = target_ == 0 ? 1 : alpha_ * std::pow(1 - settings.gain, periods);
    target_ = is_limited() ? rate_ : static_cast<float>(*settings.line_rate);
    rate_ = static_cast<float>(std::max(target_ * (1 - alpha / 2), settings.least_rate));
    alpha_ = static_cast<float>((1 - settings.gain) * alpha + settings.gain);
    last_cut_ = now;
    timer_steps_ = byte_steps_ = bytes_ = 0;
}

void Dcqcn::run_timer(const DcqcnSettings& settings, Time now) {
    // After a long idle time, the timer's steps are spread over several calls to bound the work.
    constexpr std::int64_t kMostSteps = 4096;
    const std::int64_t due =
        std::min((now - last_cut_) / settings.increase_period, timer_steps_ + kMostSteps);
    while (is_limited() && timer_steps_ < due) {
        ++timer_steps_;
        increase(settings);
    }
}

/// Fast recovery moves the rate towards the target. Then the target rises too: steadily once the
/// timer or the byte counter has run enough times, and ever faster once both have.
void Dcqcn::increase(const DcqcnSettings& settings) {
    constexpr double kNearlyAll = 0.999;
    const auto [fewer, more] = std::minmax(timer_steps_, byte_steps_);
    double step = 0;
    if (fewer > settings.fast_recovery_steps) {
        step = (fewer - settings.fast_recovery_steps) * settings.hyper_increase;
    } else if (more > settings.fast_recovery_steps) {
        step = settings.increase;
    }
    target_ = static_cast<float>(std::min(target_ + step, *settings.line_rate));
    rate_ = (rate_ + target_) / 2;
    if (rate_ >= kNearlyAll * *settings.line_rate) rate_ = 0;
}

void Dcqcn::pace(const DcqcnSettings& settings, std::uint32_t bytes, Time now) {
    // A worker that runs late may catch up by sending this much time's worth in a burst.
    constexpr Duration kSlack = std::chrono::microseconds(50);
    run_timer(settings, now);
    bytes_ += bytes;
    if (is_limited() && bytes_ >= settings.increase_bytes) {
        bytes_ = 0;
        ++byte_steps_;
        increase(settings);
    }
    if (is_limited())
        next_send_ = std::max(next_send_, now - kSlack) + from_seconds(8.0 * bytes / rate_);
}

}  // namespace rocegate::gen::rc
