// The commands that talk to etcd.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "admin/tenants.hpp"
#include "app/change_report.hpp"
#include "app/commands.hpp"
#include "base/json.hpp"
#include "base/printable.hpp"
#include "fleet/survey.hpp"

namespace rocegate::app {

using fleet::Report;
using fleet::Survey;

namespace {

void print(const Survey& survey) {
    fmt::print("{:<24} {:>9} {:<8} {:<8} {:<8} {:<13} Health\n", "Gateway", "Revision", "Role",
               "Mode", "Release", "Commit");
    for (const Report& each : survey.gateways) {
        const std::string health =
            each.problems.empty() ? "ok" : fmt::format("{}", fmt::join(each.problems, "; "));
        fmt::print("{}\n", printable(fmt::format("{:<24} {:>9} {:<8} {:<8} {:<8} {:<13} {}",
                                                 each.name, each.revision, each.role, each.mode,
                                                 each.release, each.commit, health)));
    }
    if (survey.wanted == 0) return fmt::print("\nThere is no policy under this key.\n");
    fmt::print("\n{} of {} gateways have revision {}.\n", survey.applied(), survey.gateways.size(),
               survey.wanted);
}

}  // namespace

int push(const FleetOptions& options) {
    const fleet::Location location(options.url, options.etcd);
    if (std::error_code absent; std::filesystem::is_directory(options.policy, absent))
        throw InputError("push takes one file: push base.toml, and add each part with tenant add");
    const fleet::Bundle bundle = fleet::pack(options.policy, options.is_forced);
    const auto store = admin::open_etcd_store(location);
    const auto [is_written, revision, policy, warnings] =
        admin::push(*store, bundle, options.policy, options.revision);
    print_warnings(warnings);
    print_warnings(store->warnings());
    if (options.json) {
        fmt::print("{}\n", to_line({{"pushed", is_written},
                                    {"revision", revision},
                                    {"bytes", bundle.value.size()}}));
    } else if (is_written) {
        fmt::print("Pushed revision {}. Endpoints: {}. Partitions: {}.\n", revision,
                   policy->model().endpoints.size(), policy->model().partitions.size());
    } else {
        fmt::print("Not pushed: the key is at revision {}, not {}.\n", revision, *options.revision);
    }
    return is_written ? kSuccess : kNegative;
}

int show_fleet(const FleetOptions& options) {
    const fleet::Location location(options.url, options.etcd);
    fleet::Etcd etcd(location);
    const Time end = steady_now() + from_seconds(options.wait.timeout);
    Survey survey{.wanted = options.revision.value_or(0)};
    // Asking for alarms writes to etcd's log, so it is done only before and after the wait.
    const auto look_for_alarm = [&] {
        etcd.choose_member(location.key);
        survey.is_etcd_full = etcd.is_full();
    };
    fleet::retry_while_unavailable(look_for_alarm);
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
        fleet::retry_while_unavailable([&] { survey.update(etcd, location.key); });
        if (!options.waits || survey.is_etcd_full || survey.is_done(options.wait.expected) ||
            survey.is_refused() || steady_now() >= end)
            break;
    }
    if (options.waits && !survey.is_etcd_full) fleet::retry_while_unavailable(look_for_alarm);
    if (survey.is_etcd_full) {
        fmt::print(stderr, "warning: gateways cannot report, so this list may be out of date; {}\n",
                   fleet::kCureForFullEtcd);
    }
    const bool is_done = survey.is_done(options.wait.expected);
    if (options.json) {
        Json gateways = Json::array();
        for (const Report& each : survey.gateways) gateways.push_back(to_json(each));
        fmt::print("{}\n", to_line({{"revision", survey.latest},
                                    {"applied", is_done},
                                    {"etcd_full", survey.is_etcd_full},
                                    {"gateways", gateways}}));
    } else {
        print(survey);
    }
    return !options.waits || is_done ? kSuccess : kNegative;
}

}  // namespace rocegate::app
