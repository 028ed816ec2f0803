#include <spdlog/spdlog.h>
#include <sys/utsname.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "app/commands.hpp"
#include "app/signal_watch.hpp"
#include "app/summary.hpp"
#include "app/supervisor.hpp"
#include "base/error.hpp"
#include "base/periodic.hpp"
#include "base/text.hpp"
#include "conntrack/handover.hpp"
#include "mgmt/audit_log.hpp"
#include "mgmt/commands.hpp"
#include "mgmt/health.hpp"
#include "mgmt/monitoring.hpp"
#include "mgmt/policy_file.hpp"
#include "mgmt/policy_report.hpp"
#include "mgmt/server.hpp"
#include "mgmt/telemetry.hpp"
#include "runtime/default_state.hpp"

namespace rocegate::app {

namespace {

constexpr Duration kTick = std::chrono::milliseconds(50);

std::string host_name() {
    utsname system{};
    uname(&system);
    return system.nodename;
}

/// State outlasts a change of the `--port` options.
void take_over_former_folder(const runtime::DefaultState& state) try {
    const auto former = state.former_folder();
    if (!former) return;
    const persist::Store locked(*former);
    rename(*former, state.folder);
    spdlog::info("the ports have changed, and the state is taken over from {}", former->string());
} catch (const std::runtime_error& error) {
    spdlog::warn("the state from before the ports changed is not used: {}", error.what());
}

/// A folder that the operator never asked for does not keep the gateway from forwarding.
std::optional<persist::Store> open_store(const RunOptions& options) {
    if (options.state) return persist::Store(*options.state);
    if (options.no_state) return std::nullopt;
    const std::string policy =
        fleet::Location::is_url(options.policy)
            ? options.policy
            : (std::filesystem::absolute(options.policy) / "").lexically_normal().string();
    const auto usual = runtime::DefaultState::of(options.gateway, policy, options.control);
    if (!usual) return std::nullopt;
    std::string cause = "neither XDG_STATE_HOME nor HOME is set";
    try {
        if (!usual->folder.empty()) {
            take_over_former_folder(*usual);
            persist::Store store(usual->folder);
            usual->record_devices();
            spdlog::info("the state is kept in {}", usual->folder.string());
            return store;
        }
    } catch (const persist::Store::InUse& error) {
        if (usual->is_exclusive) throw InputError("{}; stop that one first", error.what());
        cause = error.what();
    } catch (const InputError& error) {
        cause = error.what();
    }
    spdlog::warn(
        "no state is kept, so a restart will lose connections: {}; give --state DIR, or --no-state",
        cause);
    return std::nullopt;
}

/// Each pointer may be null. The tables are restored first, since a member announces how new they
/// are.
void restore_and_join(mgmt::Appliance& appliance, persist::Store* store,
                      const ha::Credentials* credentials, const policy::Policy* former_policy) {
    runtime::Gateway& gateway = appliance.gateway;
    bool has_saved_state = false;
    if (store != nullptr) {
        // A member of the set may have had no connections, and has then lost none.
        has_saved_state =
            credentials != nullptr && credentials->etcd && store->records_at_most() > 0;
        const std::filesystem::path folder = store->path().parent_path();
        const auto& ports = appliance.saved_ports.emplace(folder, gateway);
        auto& saver =
            appliance.saver.emplace(gateway.control(), *store, ports.map(), ports.files());
        if (gateway.forwarding() == forward::Mode::route)
            appliance.saved_twins.emplace(folder, gateway.ports(), saver);
        gateway.control().call([&](control::Controller& controller) {
            if (former_policy != nullptr && is_master(controller.tables().role))
                revoke_inherited(controller.tables(), *former_policy);
        });
        has_saved_state |= saver.status().restored > 0;
    }
    if (credentials != nullptr)
        appliance.group.emplace(gateway.attachment(), *credentials, has_saved_state);
}

void warn_of(const runtime::Gateway& gateway, const policy::Source& source,
             const RunOptions& options) {
    mgmt::report_policy(gateway, source);
    if (!options.gateway.icrc.is_all())
        spdlog::info("--icrc {}: most ICRCs are left to the receiving NICs",
                     options.gateway.icrc.to_string());
    for (const auto& rule : options.gateway.impairments)
        spdlog::warn("--impair {}: good frames are harmed on purpose; this is for tests",
                     rule.text);
    if (options.gateway.monitor || gateway.policy()->model().monitors)
        spdlog::warn("monitor mode: the policy is not enforced");
}

/// A failover depends on this loop, so it must never wait for a disk or a peer.
void serve_until_the_end(const RunOptions& options, SignalWatch& signals,
                         mgmt::Appliance& appliance, mgmt::EventLog& event_log) {
    Supervisor supervisor;
    const Time end =
        options.duration ? steady_now() + from_seconds(*options.duration) : Time::max();
    while (steady_now() < end && !appliance.gateway.has_replayed_all()) {
        if (!pause_for(std::min(kTick, end - steady_now()), signals.stop_token())) return;
        supervisor.vouch_for(appliance.gateway);
        appliance.gateway.watch_ports();
        if (!appliance.group) continue;
        appliance.group->watch([&](std::string_view event, const std::string& message) {
            event_log.publish(event, {{"message", message}});
        });
    }
}

void report(const runtime::Status& status, bool json) {
    if (json) {
        fmt::print("{}\n", to_line(to_json(status)));
    } else {
        print_status(to_json(status));
    }
    if (std::fflush(stdout) != 0)
        throw InputError("cannot write the result: {}", std::strerror(errno));
    for (const auto& port : status.ports) {
        if (port.is_replay && port.losses.receive_errors > 0) {
            throw InputError("port {}: the capture is damaged after frame {}", quote(port.name),
                             port.totals.received);
        }
    }
}

/// The summary shows the role that the gateway had before it stepped down.
void finish(SignalWatch& signals, mgmt::Appliance& appliance, const runtime::Status& last,
            bool json) {
    runtime::Status summary = appliance.status();
    std::tie(summary.is_master, summary.group) = std::tie(last.is_master, last.group);
    appliance.gateway.release_links();
    signals.note_stopped();
    report(summary, json);
    signals.note_reported();
}

}  // namespace

int run(const RunOptions& options) {
    SignalWatch signals;
    std::optional<persist::Store> store = open_store(options);
    std::optional<mgmt::MonitoringServer> monitoring;
    // A router may listen on a twin's address, which comes back only with the saved state.
    if (options.metrics && options.gateway.forwarding != forward::Mode::route)
        monitoring.emplace(*options.metrics);
    std::optional<std::string> state;
    if (store) state = store->path().parent_path();
    mgmt::PolicyFile file(options.policy, state, signals.stop_token());
    std::optional<fleet::Follower> follower;
    if (fleet::Location::is_url(options.policy))
        follower.emplace(fleet::Location(options.policy, options.etcd), state);
    policy::Source& source = follower ? static_cast<policy::Source&>(*follower) : file;
    std::optional<ha::Credentials> credentials;
    if (options.group.are_given())
        credentials.emplace(options.group,
                            ha::etcd_of(options.group, options.policy, options.etcd));
    std::optional<mgmt::Listener> listener;
    if (options.control) listener.emplace(*options.control);
    mgmt::EventLog event_log;
    std::optional<mgmt::AuditLog> audit_log;
    if (options.audit_log) audit_log.emplace(*options.audit_log, event_log);

    mgmt::Appliance appliance{
        {options.gateway, source, event_log.listener(), credentials ? &*credentials : nullptr},
        follower ? &*follower : nullptr,
        audit_log ? &*audit_log : nullptr,
        &source};
    runtime::Gateway& gateway = appliance.gateway;
    restore_and_join(appliance, store ? &*store : nullptr, credentials ? &*credentials : nullptr,
                     source.take_former_policy().get());
    if (options.metrics && !monitoring) monitoring.emplace(*options.metrics);
    mgmt::Commands commands(appliance, event_log, source);
    const mgmt::Telemetry telemetry([&] { return appliance.status(); });
    const std::jthread event_thread = event_log.follow(gateway);
    std::optional<mgmt::Server> server;
    if (listener) server.emplace(*listener, std::ref(commands));

    warn_of(gateway, source, options);
    event_log.publish("started", {{"policy", options.policy}});
    gateway.start();
    const std::jthread reloader([&](const std::stop_token& stop) {
        while (signals.await_hangup(stop)) commands.try_reload();
    });
    const auto reload = [&] { commands.try_reload(); };
    std::jthread watcher = follower ? follower->watch(reload) : file.watch(reload);
    const std::jthread expirer =
        periodically("expiry", 2 * kTick, [&] { commands.expire_members(); });
    std::jthread reporter;
    if (follower) {
        reporter = keep_reporting(*follower, [&] {
            return mgmt::report_of(appliance.status(), options.name.value_or(host_name()));
        });
    }
    std::optional<mgmt::MonitoringServer::Source> monitored;
    if (monitoring) monitored.emplace(*monitoring, appliance);
    spdlog::info("ready");
    serve_until_the_end(options, signals, appliance, event_log);
    signals.request_stop();
    if (monitored) monitored->note_stopping();
    const runtime::Status last = appliance.status();
    if (appliance.group) appliance.group->set_drained(true);
    watcher.request_stop();
    reporter.request_stop();
    gateway.stop();
    finish(signals, appliance, last, options.json);
    if (audit_log) audit_log->note_orderly_stop({{"policy", options.policy}});
    return kSuccess;
}

}  // namespace rocegate::app
