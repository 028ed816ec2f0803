#pragma once

#include "gen/rc/settings.hpp"

namespace rocegate::gen::rc {

/// The receiver's part of DCQCN, for one QP.
class NotificationPoint {
public:
    /// Whether a congestion mark now draws a CNP.
    bool should_notify(Duration interval, Time now) {
        if (now < next_cnp_) return false;
        next_cnp_ = now + interval;
        return true;
    }

private:
    Time next_cnp_;
};

/// The sender's part of DCQCN, for one QP. Its timers are worked out when it is next used.
class Dcqcn {
public:
    /// Whether the QP is below line rate. If it is not, only the port paces it.
    bool is_limited() const { return rate_ != 0; }
    /// The current rate in bits a second. It is valid only while the QP is limited.
    double rate() const { return rate_; }
    Time next_send() const { return next_send_; }
    void start_at(Time time) { next_send_ = time; }

    /// `settings.line_rate` must be set.
    void on_cnp(const DcqcnSettings& settings, Time now);
    void on_send(const DcqcnSettings& settings, std::uint32_t bytes, Time now) {
        if (is_limited()) pace(settings, bytes, now);
    }

private:
    void pace(const DcqcnSettings& settings, std::uint32_t bytes, Time now);
    void run_timer(const DcqcnSettings& settings, Time now);
    void increase(const DcqcnSettings& settings);

    Time next_send_;
    Time last_cut_;
    float rate_ = 0;
    float target_ = 0;
    float alpha_ = 0;
    // These count from the last rate cut.
    std::uint32_t timer_steps_ = 0;
    std::uint32_t byte_steps_ = 0;
    std::uint32_t bytes_ = 0;
};

}  // namespace rocegate::gen::rc
