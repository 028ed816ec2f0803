#include "gen/run/tester.hpp"

#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::gen {

using namespace std::chrono_literals;

namespace {

constexpr Duration kLinkWait = 10s;
constexpr Duration kMonitorInterval = 1ms;
constexpr std::uint32_t kMostQpsListedUnasked = 64;

/// Runs a worker until `phase_at(now)` says that the trial is over.
template <typename PhaseAt>
void work(Worker& worker, PhaseAt phase_at) {
    for (TrialMonitor::Phase phase = TrialMonitor::Phase::sending;
         phase != TrialMonitor::Phase::over;) {
        const Time now = steady_now();
        const TrialMonitor::Phase before = std::exchange(phase, phase_at(now));
        if (phase != before) worker.stop();
        if (!worker.run_round(now) && !worker.is_nearly_due(now)) std::this_thread::yield();
    }
}

}  // namespace

Tester::Tester(drivers::PortSet& ports, const Plan& plan, Options options)
    : ports_(ports),
      options_(std::move(options)),
      flows_(plan),
      signalling_(flows_, options_.is_checked) {
    std::vector<QueueCounts> queues(ports.size());
    for (std::size_t i = 0; i < ports.size(); ++i)
        queues[i] = {ports[i].rx_queues(), ports[i].tx_queues()};
    std::vector<Assignment> assignments = lay_out(flows_, queues, options_.workers);
    wait_for_links();
    if (plan.profile.is_reliable) ends_.emplace(flows_);
    const Worker::Context context{ports, flows_, signalling_, ends_ ? &*ends_ : nullptr,
                                  options_.is_checked};
    for (Assignment& assignment : assignments)
        workers_.emplace_back(context, std::move(assignment));
}

void Tester::wait_for_links() {
    const Time deadline = steady_now() + kLinkWait;
    for (std::size_t i = 0; i < ports_.size(); ++i) {
        while (!ports_[i].is_link_up() && !is_stopped(steady_now())) {
            if (steady_now() > deadline)
                throw InputError("port {}: the link stays down{}", quote(ports_[i].spec().name),
                                 ports_[i].spec().device.find("memif") == std::string::npos
                                     ? ""
                                     : "; a memif's server must listen before its client starts");
            std::this_thread::sleep_for(10ms);
        }
    }
}

bool Tester::is_stopped(Time now) {
    if (now >= next_stop_check_) {
        next_stop_check_ = now + 20ms;
        is_stopped_ = is_stopped_ || options_.should_stop();
    }
    return is_stopped_;
}

/// Gives each worker its turn on this thread, until no handshake is under way.
void Tester::finish_signalling() {
    const Time start = steady_now();
    // Even after an interrupt, a little time goes to tearing connections down.
    for (Time now = start; !(is_stopped(now) && now - start > 1s); now = steady_now()) {
        bool has_worked = false;
        bool has_backlog = false;
        for (Worker& worker : workers_) {
            has_worked |= worker.run_round(now);
            has_backlog |= worker.has_backlog();
            if (worker.is_stuck(now)) return;
        }
        if (!has_backlog && signalling_.is_idle()) return;
        if (!has_worked) std::this_thread::yield();
    }
}

void Tester::run_workers(TrialMonitor& monitor) {
    std::atomic phase = TrialMonitor::Phase::sending;
    const auto look = [&](Time now) {
        phase = monitor.update(now, is_stopped(now), options_.on_sample);
    };
    if (workers_.size() == 1) {
        Time next_look;
        return work(workers_.front(), [&](Time now) {
            if (now >= next_look) {
                next_look = now + kMonitorInterval;
                look(now);
            }
            return phase.load(std::memory_order_relaxed);
        });
    }
    std::vector<std::function<void()>> jobs;
    for (Worker& worker : workers_)
        jobs.emplace_back([&] { work(worker, [&](Time) { return phase.load(); }); });
    const drivers::WorkerThreads threads(std::move(jobs));
    for (; phase != TrialMonitor::Phase::over; look(steady_now()))
        std::this_thread::sleep_for(kMonitorInterval);
}

double Tester::speed_of_senders() const {
    std::set<std::uint8_t> senders;
    for (const Pair& pair : flows_.plan().pairs) senders.insert(pair.ports[kClient]);
    double speed = 0;
    for (const std::uint8_t port : senders) speed += ports_[port].speed();
    return speed;
}

std::vector<QpResult> Tester::list_qps() const {
    const Profile& profile = flows_.profile();
    std::vector<QpResult> rows;
    const bool serves = profile.role == Role::server;
    if (!options_.is_checked ||
        (!options_.lists_qps && !serves && flows_.size() > kMostQpsListedUnasked))
        return rows;
    for (std::uint32_t index = 0; index < flows_.size(); ++index) {
        const Flow& flow = flows_[index];
        if (serves && flow.incarnation == profile.generation) continue;  // it was never used
        const wire::Path& path = flows_.hosts_of(flow).pair.paths[kClient];
        rows.push_back({path.source, path.destination, flow.qp_fields[kClient].qpn,
                        flows_.hosts_of(flow).classes[kData]});
        for (const Worker& worker : workers_) worker.engine().add_to(rows.back().tally, index);
    }
    return rows;
}

Trial Tester::run(Load load) {
    if (load.rate && load.rate->unit == Rate::Unit::percent)
        load.rate = {speed_of_senders() * load.rate->amount / 100, Rate::Unit::bits};
    const Profile& profile = flows_.profile();
    Trial trial{.is_checked = options_.is_checked,
                .is_reliable = profile.is_reliable,
                .role = profile.role};
    const Time start = steady_now();
    for (Worker& worker : workers_) worker.begin(load, start);
    TrialMonitor monitor(flows_, signalling_, workers_, load, options_.is_checked, start);
    run_workers(monitor);

    for (const Worker& worker : workers_) {
        trial.tally.add(worker.tally());
        trial.blocked_seconds = std::max(trial.blocked_seconds, to_seconds(worker.blocked_time()));
    }
    monitor.finish(trial);
    trial.qps = list_qps();
    if (load.rate) trial.set_target(*load.rate);
    return trial;
}

std::vector<PortResult> Tester::count_ports() const {
    std::vector<PortResult> rows;
    for (std::size_t port = 0; port < ports_.size(); ++port) {
        PortResult& row = rows.emplace_back(
            PortResult{.name = ports_[port].spec().name,
                       .has_router = flows_.profile().interfaces[port].has_router(),
                       .max_frame = ports_[port].max_frame(),
                       .pause_counters = ports_[port].pause_counters()});
        for (const Worker& worker : workers_) {
            row.sent += worker.counts_of(port).sent;
            row.received += worker.counts_of(port).received;
        }
    }
    return rows;
}

Result Tester::test(const Load& load) {
    return while_connected([&](Result& result) {
        result.trial = run(load);
        result.cut_short = result.trial.cut_short;
    });
}

Result Tester::while_connected(const std::function<void(Result&)>& measure) {
    Result result;
    const std::vector<PortResult> before = count_ports();
    if (!is_stopped(steady_now())) finish_signalling();
    result.discovery_failure = signalling_.discovery_failure();
    if (is_stopped_) {
        result.cut_short = "it was interrupted before any data was sent";
    } else if (!result.discovery_failure.empty()) {
        result.cut_short = "no data could be sent";
    } else {
        measure(result);
    }
    signalling_.disconnect_all();
    finish_signalling();

    result.handshakes = signalling_.counts();
    result.ports = count_ports();
    for (std::size_t port = 0; port < before.size(); ++port) {
        for (const auto& [name, count] : before[port].pause_counters)
            result.ports[port].pause_counters[name] -= count;
    }
    return result;
}

}  // namespace rocegate::gen
