#pragma once

#include <future>
#include <mutex>
#include <thread>

#include "control/controller.hpp"
#include "datapath/port.hpp"

namespace rocegate::control {

/// The control core: the thread that runs the controller. It sleeps when there is nothing to do.
class ControlThread {
public:
    struct Wiring {
        std::vector<datapath::PuntQueue*> punt_queues;  // by worker
        std::vector<datapath::Port*> ports;
        conntrack::ChangeLog::Listener listener;
        std::optional<conntrack::GroupRole> role;  // at the start; empty outside a group
    };

    /// More work for the control core's loop, which is a group's protocol.
    class Extension {
    public:
        virtual ~Extension() = default;

        /// Returns whether anything had come from other threads.
        virtual bool take_input(Time now) = 0;
        /// Follows the punts and the jobs of each turn.
        virtual void send_output(Time now) = 0;
        virtual bool has_input() const = 0;
        virtual Time next_deadline() const = 0;
    };

    ControlThread(datapath::Shared& shared, std::unique_ptr<datapath::Ruleset> rules,
                  datapath::Forwarder& forwarder, Wiring wiring);
    ~ControlThread();
    ControlThread(const ControlThread&) = delete;
    ControlThread& operator=(const ControlThread&) = delete;

    /// Runs `job(controller)` on the control core and waits for its result. Handshakes wait
    /// meanwhile, so the job must be brief and never block.
    template <typename Job>
    auto call(Job job) {
        std::packaged_task task([&] { return job(controller_); });
        auto result = task.get_future();
        // The task stays here, so that this thread frees its result or its exception.
        std::packaged_task<void()> runner(std::ref(task));
        auto has_run = runner.get_future();
        post(std::move(runner));
        has_run.get();
        return result.get();
    }

    /// To be called inside a job. Null takes the extension out again.
    void set_extension(Extension* extension) { extension_ = extension; }

    void wake() { shared_.control_bell.ring(); }

private:
    void post(std::packaged_task<void()> job);
    void run(const std::stop_token& stop);
    bool run_jobs();
    void hand_frames_to_workers();
    void sleep(const std::stop_token& stop);

    datapath::Shared& shared_;
    datapath::Forwarder& forwarder_;
    Wiring wiring_;
    Controller controller_;
    Extension* extension_ = nullptr;
    std::mutex jobs_mutex_;
    std::vector<std::packaged_task<void()>> jobs_;
    std::atomic<bool> has_jobs_{false};
    std::jthread thread_;
};

}  // namespace rocegate::control
