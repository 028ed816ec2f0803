#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/time.hpp"

namespace rocegate {

/// Returns false, and early, if the thread is to stop.
inline bool pause_for(Duration duration, const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
    return !stop.stop_requested();
}

/// A thread that does a job again and again, with a pause in between.
template <typename Job>
std::jthread periodically(const char* name, Duration pause, Job job) {
    return std::jthread([name, pause, job](const std::stop_token& stop) mutable {
        pthread_setname_np(pthread_self(), name);
        while (pause_for(pause, stop)) job();
    });
}

}  // namespace rocegate
