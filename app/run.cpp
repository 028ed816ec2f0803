#include <spdlog/spdlog.h>

#include "app/commands.hpp"
#include "app/summary.hpp"
#include "base/error.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "manage/commands.hpp"
#include "manage/metrics.hpp"
#include "manage/server.hpp"
#include "manage/telemetry.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::app {

namespace {

constexpr Duration kTick = std::chrono::milliseconds(50);

std::shared_ptr<const policy::Policy> load(const std::string& path) {
    auto policy = policy::load_policy(path);
    for (const std::string& warning : policy->model().warnings) spdlog::warn("{}", warning);
    return policy;
}

void serve_until_the_end(const RunOptions& options, const Signals& signals,
                         manage::Appliance& appliance, manage::Commands& commands,
                         manage::Journal& journal) {
    const Time end =
        options.duration ? steady_now() + from_seconds(*options.duration) : Time::max();
    while (steady_now() < end && !appliance.gateway.has_replayed_all()) {
        const int signal = signals.wait(std::min(kTick, end - steady_now()));
        if (signal == SIGINT || signal == SIGTERM) return;
        try {
            if (signal == SIGHUP) commands.reload();
        } catch (const InputError&) {
            // It has been logged, and there is nobody else to tell.
        }
        appliance.gateway.watch_ports();
        if (!appliance.redundancy) continue;
        appliance.redundancy->watch([&](std::string_view event, const std::string& message) {
            journal.publish(event, {{"message", message}});
        });
    }
}

void report(const gateway::Status& status, bool json) {
    if (json) {
        fmt::print("{}\n", to_line(to_json(status)));
    } else {
        print_status(to_json(status));
    }
    for (const auto& port : status.ports) {
        if (port.is_replay && port.losses.receive_errors > 0) {
            throw InputError("port {}: the capture is damaged after frame {}", quote(port.name),
                             port.tally.received);
        }
    }
}

}  // namespace

int run(const RunOptions& options) {
    // Neither a reader of the log that goes away nor a limit on files may end the gateway.
    const Signals signals{SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};
    const auto policy = load(options.policy);
    std::optional<state::Store> store;
    if (options.state) store.emplace(*options.state);
    std::optional<group::Credentials> credentials;
    if (options.group.are_given()) credentials.emplace(options.group);
    std::optional<manage::Listener> listener;
    if (options.control) listener.emplace(*options.control);
    manage::Journal journal;
    std::optional<manage::AuditLog> audit_log;
    if (options.audit_log) audit_log.emplace(*options.audit_log, journal);

    manage::Appliance appliance{
        {options.gateway, policy, journal.hooks(), credentials ? &credentials->key : nullptr}};
    gateway::Gateway& gateway = appliance.gateway;
    if (store) appliance.saver.emplace(gateway.control(), *store);
    if (credentials) {
        appliance.redundancy.emplace(gateway, *credentials,
                                     store && appliance.saver->status().restored > 0);
    }
    const auto read_status = [&] { return appliance.status(); };
    manage::Commands commands(appliance, journal, [&] { return load(options.policy); });
    const manage::Telemetry telemetry(read_status);
    std::optional<manage::Metrics> metrics;
    if (options.metrics) metrics.emplace(*options.metrics, read_status);
    const std::jthread journal_thread = journal.follow(gateway);
    std::optional<manage::Server> server;
    if (listener) server.emplace(*listener, std::ref(commands));

    if (options.gateway.monitor || policy->model().monitors)
        spdlog::warn("monitor mode: the policy is not enforced");
    journal.publish("started", {{"policy", options.policy}});
    gateway.start();
    spdlog::info("ready");
    serve_until_the_end(options, signals, appliance, commands, journal);
    const gateway::Status last = appliance.status();
    if (appliance.redundancy) appliance.redundancy->set_drained(true);
    gateway.stop();
    gateway::Status summary = appliance.status();
    std::tie(summary.is_master, summary.group) = std::tie(last.is_master, last.group);
    report(summary, options.json);
    return kSuccess;
}

}  // namespace rocegate::app
