#pragma once

#include <deque>
#include <functional>

#include "gen/report/result.hpp"
#include "gen/run/fairness.hpp"
#include "gen/run/worker.hpp"

namespace rocegate::gen {

/// Follows a trial from outside its workers: it takes the samples, and says when the trial ends.
class TrialMonitor {
public:
    enum class Phase : std::uint8_t { sending, stopping, over };

    TrialMonitor(const Flows& flows, const Signalling& signalling,
                 const std::deque<Worker>& workers, const Load& load, bool is_checked, Time start);

    /// `on_sample` is called for each new sample.
    Phase update(Time now, bool is_interrupted,
                 const std::function<void(const Sample&)>& on_sample);

    /// Fills in the trial's length, timeline and fairness, and why it was cut short if it was, once
    /// the workers have stopped.
    void finish(Trial& trial) const;

private:
    std::uint64_t sum(Counter Worker::Progress::*counter) const;
    std::vector<double> bytes_of_first(std::size_t flows) const;
    std::optional<Time> finished_at() const;
    bool is_done_serving(Time now) const;
    Duration longest_silence() const;
    bool has_served_all() const;
    void note_interrupt(Time now);
    std::string why_cut_short(const Trial& trial) const;
    bool take_sample(Time now);

    const Flows& flows_;
    const Signalling& signalling_;
    const std::deque<Worker>& workers_;
    Load load_;
    bool is_checked_;
    Time start_;
    Time end_;
    Phase phase_ = Phase::sending;
    std::optional<Time> interrupted_at_;
    bool is_unfinished_ = false;  // because of the interrupt
    std::uint64_t good_ = 0;
    std::optional<Time> first_arrival_;
    Time last_arrival_;

    std::vector<Sample> timeline_;
    Time last_sample_;
    std::uint64_t sampled_frames_ = 0;
    std::uint64_t sampled_good_ = 0;
    std::vector<double> sampled_bytes_;
    SettledFairness settled_fairness_;
};

}  // namespace rocegate::gen
