#include <spdlog/spdlog.h>

#include "app/commands.hpp"
#include "app/summary.hpp"
#include "base/error.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "gateway/gateway.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::app {

namespace {

constexpr Duration kTick = std::chrono::milliseconds(50);

std::shared_ptr<const policy::Policy> load(const std::string& path) {
    auto policy = policy::load_policy(path);
    for (const std::string& warning : policy->model().warnings) spdlog::warn("{}", warning);
    return policy;
}

void reload(gateway::Gateway& gateway, const std::string& path) {
    try {
        gateway.reload(load(path));
        spdlog::info("policy reloaded");
    } catch (const InputError& error) {
        spdlog::error("reload failed, and the old policy stays in force: {}", error.what());
    }
}

}  // namespace

int run(const RunOptions& options) {
    // A reader of the log that goes away must not take the gateway with it.
    const Signals signals{SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    gateway::Gateway gateway(options.gateway, load(options.policy), {});
    const Time end =
        options.duration ? steady_now() + from_seconds(*options.duration) : Time::max();
    spdlog::info("ready");

    while (steady_now() < end && !gateway.has_replayed_all()) {
        const int signal = signals.wait(std::min(kTick, end - steady_now()));
        if (signal == SIGINT || signal == SIGTERM) break;
        if (signal == SIGHUP) reload(gateway, options.policy);
        gateway.watch_ports();
    }
    gateway.stop();

    const gateway::Status status = gateway.status();
    if (options.json) {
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
    return kSuccess;
}

}  // namespace rocegate::app
