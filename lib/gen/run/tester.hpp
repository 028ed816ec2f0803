#pragma once

#include "gen/run/trial_monitor.hpp"

namespace rocegate::gen {

/// Carries out a plan on DPDK ports. A lone worker runs on the calling thread.
class Tester {
public:
    struct Options {
        unsigned workers = 1;
        bool is_checked = true;
        bool lists_qps = false;
        std::function<void(const Sample&)> on_sample;
        std::function<bool()> should_stop;
    };

    /// Waits for the links. The plan must outlive it. Throws InputError.
    Tester(drivers::PortSet& ports, const Plan& plan, Options options);

    /// Connects, runs one trial, and disconnects.
    Result test(const Load& load);
    /// Connects, lets `measure` run its trials and record them, and disconnects.
    Result while_connected(const std::function<void(Result&)>& measure);
    /// Runs one trial on the connections that are up.
    Trial run(Load load);
    bool was_stopped() const { return is_stopped_; }

private:
    void wait_for_links();
    void finish_signalling();
    void run_workers(TrialMonitor& monitor);
    std::vector<QpResult> list_qps() const;
    std::vector<PortResult> count_ports() const;
    double speed_of_senders() const;
    bool is_stopped(Time now);

    drivers::PortSet& ports_;
    Options options_;
    Flows flows_;
    Signalling signalling_;
    std::optional<rc::Ends> ends_;
    std::deque<Worker> workers_;
    bool is_stopped_ = false;
    Time next_stop_check_;
};

}  // namespace rocegate::gen
