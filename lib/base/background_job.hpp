#pragma once

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

#include "base/time.hpp"

namespace rocegate {

/// How long a disk may take over one step before it counts as hung.
inline constexpr std::chrono::seconds kDiskTimeout(3);

/// Repeats a job that may hang. The job has its own thread, so that callers can give up waiting for
/// it. Only the destructor waits without a limit.
class BackgroundJob {
public:
    /// Returns the pause until its next run.
    using Job = std::function<Duration()>;

    BackgroundJob(const char* name, Job job, Duration timeout = kDiskTimeout)
        : job_(std::move(job)),
          timeout_(timeout),
          thread_([this, name](const std::stop_token& stop) {
              pthread_setname_np(pthread_self(), name);
              run(stop);
          }) {}

    /// Cuts the pause short, and waits for a run that begins after this call. Returns false as soon
    /// as the job is stuck.
    bool run_now() {
        std::unique_lock lock(mutex_);
        const std::uint64_t wanted = wanted_ = finished_ + (busy_since_ ? 2 : 1);
        changed_.notify_all();
        while (finished_ < wanted) {
            if (is_overdue()) return false;
            changed_.wait_until(lock, busy_since_.value_or(steady_now()) + timeout_);
        }
        return true;
    }

    /// Whether the present run has exceeded its time limit.
    bool is_stuck() const {
        const std::lock_guard lock(mutex_);
        return is_overdue();
    }

private:
    bool is_overdue() const { return busy_since_ && steady_now() >= *busy_since_ + timeout_; }

    void run(const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        while (!stop.stop_requested()) {
            busy_since_ = steady_now();
            lock.unlock();
            const Duration pause = job_();
            lock.lock();
            busy_since_.reset();
            ++finished_;
            changed_.notify_all();
            changed_.wait_for(lock, stop, pause, [this] { return finished_ < wanted_; });
        }
    }

    Job job_;
    Duration timeout_;
    mutable std::mutex mutex_;
    std::condition_variable_any changed_;
    std::optional<Time> busy_since_;
    std::uint64_t finished_ = 0;
    std::uint64_t wanted_ = 0;
    std::jthread thread_;
};

}  // namespace rocegate
