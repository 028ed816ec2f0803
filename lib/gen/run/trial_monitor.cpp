#include "gen/run/trial_monitor.hpp"

#include <algorithm>

namespace rocegate::gen {

using namespace std::chrono_literals;

namespace {

constexpr Duration kSampleInterval = 100ms;
constexpr Duration kWaitAfterInterrupt = 2s;
constexpr std::size_t kMostPlottedQps = 16;
constexpr std::size_t kMostComparedQps = 65536;

}  // namespace

TrialMonitor::TrialMonitor(const Flows& flows, const Signalling& signalling,
                           const std::deque<Worker>& workers, const Load& load, bool is_checked,
                           Time start)
    : flows_(flows),
      signalling_(signalling),
      workers_(workers),
      load_(load),
      is_checked_(is_checked),
      start_(start),
      end_(load.seconds ? start + from_seconds(*load.seconds) : Time::max()),
      last_arrival_(start),
      last_sample_(start),
      sampled_bytes_(is_checked && flows.size() <= kMostPlottedQps ? flows.size() : 0),
      settled_fairness_(start, end_) {}

std::uint64_t TrialMonitor::sum(Counter Worker::Progress::*counter) const {
    std::uint64_t total = 0;
    for (const Worker& worker : workers_) total += (worker.progress().*counter).get();
    return total;
}

std::vector<double> TrialMonitor::bytes_of_first(std::size_t flows) const {
    std::vector<double> bytes(flows);
    for (const Worker& worker : workers_) {
        for (std::uint32_t flow = 0; flow < flows; ++flow)
            bytes[flow] += static_cast<double>(worker.engine().bytes_of(flow));
    }
    return bytes;
}

std::optional<Time> TrialMonitor::finished_at() const {
    Time latest = start_;
    for (const Worker& worker : workers_) {
        const Duration since_epoch(worker.progress().finished_at.get());
        if (since_epoch == Duration::zero()) return std::nullopt;
        latest = std::max(latest, Time(since_epoch));
    }
    return latest;
}

/// A server waits 2 s after its last connection, since a client's sweep connects again for each
/// size.
bool TrialMonitor::is_done_serving(Time now) const {
    if (phase_ == Phase::stopping) return true;
    return now - last_arrival_ >= 2s && has_served_all();
}

bool TrialMonitor::has_served_all() const {
    const HandshakeCounts counts = signalling_.counts();
    return counts.completed > 0 && counts.closed >= counts.completed;
}

Duration TrialMonitor::longest_silence() const {
    if (!is_checked_) return 0s;
    if (!flows_.profile().is_local()) return 1s;  // a host may have more to send
    // When all good frames are back, a leaked fault or a duplicate may still be behind them.
    return good_ >= sum(&Worker::Progress::data_frames) ? 30ms : 300ms;
}

bool TrialMonitor::take_sample(Time now) {
    // The interval grows with the run, so that a long run's timeline stays small.
    if (now - last_sample_ < std::max(kSampleInterval, (now - start_) / 200)) return false;
    const double seconds = to_seconds(now - std::exchange(last_sample_, now));
    const std::uint64_t frames = sum(&Worker::Progress::frames);
    Sample& sample = timeline_.emplace_back(
        Sample{to_seconds(now - start_),
               static_cast<double>(frames - std::exchange(sampled_frames_, frames)) / seconds,
               static_cast<double>(good_ - std::exchange(sampled_good_, good_)) / seconds});
    const auto before = std::exchange(sampled_bytes_, bytes_of_first(sampled_bytes_.size()));
    for (std::size_t flow = 0; flow < before.size(); ++flow)
        sample.bits_by_qp.push_back(8 * (sampled_bytes_[flow] - before[flow]) / seconds);
    return true;
}

/// A trial is still complete if it had sent everything before the interrupt, and the answers arrive
/// within kWaitAfterInterrupt.
void TrialMonitor::note_interrupt(Time now) {
    if (!interrupted_at_ && phase_ == Phase::sending)
        is_unfinished_ = flows_.profile().role == Role::server ? !has_served_all() : !finished_at();
    interrupted_at_ = interrupted_at_.value_or(now);
    phase_ = Phase::stopping;
    if (now - *interrupted_at_ < kWaitAfterInterrupt) return;
    is_unfinished_ |= !finished_at() || flows_.profile().is_local();
    phase_ = Phase::over;
}

TrialMonitor::Phase TrialMonitor::update(Time now, bool is_interrupted,
                                         const std::function<void(const Sample&)>& on_sample) {
    constexpr Duration kLongestWindDown = 10s;
    const Profile& profile = flows_.profile();
    const std::uint64_t good = sum(&Worker::Progress::good);
    if (std::exchange(good_, good) != good) {
        last_arrival_ = now;
        first_arrival_ = first_arrival_.value_or(now);
    }
    if (is_interrupted) note_interrupt(now);
    if (phase_ == Phase::over) return phase_;
    // A ring cannot go on without one of its links.
    if (now >= end_ || (profile.pattern == Pattern::ring && sum(&Worker::Progress::failed_qps) > 0))
        phase_ = Phase::stopping;
    const bool serves = profile.role == Role::server;
    if (const auto spent = finished_at(); spent && !serves) {
        const bool is_over = now - std::max(*spent, last_arrival_) >= longest_silence() ||
                             now - *spent > kLongestWindDown;
        return is_over ? Phase::over : phase_;
    }
    if (take_sample(now)) on_sample(timeline_.back());
    if (is_checked_ && !serves && flows_.size() <= kMostComparedQps)
        settled_fairness_.update(now, [this] { return bytes_of_first(flows_.size()); });
    return serves && is_done_serving(now) ? Phase::over : phase_;
}

std::string TrialMonitor::why_cut_short(const Trial& trial) const {
    if (is_unfinished_) return kInterrupted;
    if (std::ranges::any_of(workers_, &Worker::was_stuck)) return "a port stopped taking frames";
    const Profile& profile = flows_.profile();
    if (profile.role == Role::server) return {};
    const std::uint64_t failed = trial.tally.transport.failed;
    if (failed >= flows_.size()) return "every QP failed";
    if (failed > 0 && profile.pattern == Pattern::ring) return "a QP of the ring failed";
    if (!profile.is_reliable) {
        const auto has_no_flows = [](const Worker& each) {
            return each.engine().is_disconnected();
        };
        if (std::ranges::any_of(workers_, has_no_flows)) return "no connection was up";
    } else if (load_.rounds && failed == 0 && trial.tally.transport.completed < load_.messages) {
        return "--duration ended before the last round did";
    }
    return {};
}

void TrialMonitor::finish(Trial& trial) const {
    trial.cut_short = why_cut_short(trial);
    trial.timeline = timeline_;
    if (flows_.profile().role == Role::server) {
        trial.seconds = to_seconds(last_arrival_ - first_arrival_.value_or(last_arrival_));
        return;
    }
    trial.seconds = to_seconds(finished_at().value_or(steady_now()) - start_);
    if (!is_checked_) return;
    const std::vector<double> bytes = bytes_of_first(flows_.size());
    trial.fairness = fairness_of(bytes);
    trial.settled_fairness = settled_fairness_.index(bytes);
}

}  // namespace rocegate::gen
