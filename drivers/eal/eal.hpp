#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "drivers/eal/eal_options.hpp"
#include "drivers/port/port_spec.hpp"

namespace rocegate::drivers {

struct StartPlan;

/// DPDK's environment, of which a process can have one, once. Its messages go to the debug log.
class Eal {
public:
    /// Throws InputError.
    explicit Eal(const StartPlan& plan);
    Eal(const EalOptions& options, const std::vector<PortSpec>& ports);
    ~Eal();
    Eal(const Eal&) = delete;
    Eal& operator=(const Eal&) = delete;

    /// What DPDK has complained of since the last call, in a line, or else what `error` means.
    static std::string explain(int error);
    /// From now on DPDK's complaints are logged as warnings, since nobody will ask for them.
    static void log_eal_warnings();

private:
    bool has_memif_;
};

/// Runs jobs on the worker lcores, one each, and waits for them when it is destroyed.
class WorkerThreads {
public:
    /// At least 1: with a single lcore, a job gets an ordinary thread.
    static unsigned size();

    explicit WorkerThreads(std::vector<std::function<void()>> jobs);
    ~WorkerThreads();
    WorkerThreads(const WorkerThreads&) = delete;
    WorkerThreads& operator=(const WorkerThreads&) = delete;

private:
    std::vector<std::function<void()>> jobs_;
    /// The EAL orders the same, but where ThreadSanitizer cannot see it.
    std::atomic<unsigned> finished_{0};
    std::jthread stand_in_;
};

}  // namespace rocegate::drivers
