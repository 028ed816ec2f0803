// The commands that talk to etcd.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "app/commands.hpp"
#include "base/json.hpp"
#include "base/printable.hpp"
#include "fleet/bundle.hpp"
#include "fleet/mirror.hpp"
#include "fleet/registry.hpp"
#include "policy/compose.hpp"
#include "policy/lint.hpp"

namespace rocegate::app {

using fleet::Report;
using fleet::Revision;

namespace {

struct Survey {
    Revision latest = 0;
    Revision wanted = 0;
    /// The policy when the survey began, unless a revision was asked for.
    std::optional<fleet::Head> head;
    std::vector<Report> gateways;
    bool is_etcd_full = false;

    /// A removal from a full etcd leaves the revision as it was. A gateway has it if it read the
    /// policy later, or found no more parts than there are now.
    bool has_wanted(const Report& gateway) const {
        if (!head) return std::max(gateway.revision, gateway.as_of) >= wanted;
        // With no `as_of`, the gateway runs from its cache and has not counted the parts.
        return gateway.as_of >= head->as_of || (gateway.as_of != 0 && gateway.revision >= wanted &&
                                                gateway.part_keys <= head->part_keys);
    }
    /// Parts that were refused earlier are somebody else's concern.
    bool refuses_wanted_part(const Report& gateway) const {
        return std::ranges::any_of(gateway.refused_parts,
                                   [&](const auto& part) { return part.second == wanted; });
    }
    std::size_t applied() const {
        return std::ranges::count_if(gateways, [&](const Report& each) {
            return wanted != 0 && has_wanted(each) && !refuses_wanted_part(each);
        });
    }
    bool is_refused() const {
        return std::ranges::any_of(gateways, [&](const Report& each) {
            return (!has_wanted(each) && latest >= wanted && latest != 0 &&
                    each.refused_revision == latest) ||
                   (wanted != 0 && refuses_wanted_part(each));
        });
    }
    /// A full etcd takes no reports, so a gateway may be missing from the list.
    bool is_done(std::size_t expected) const {
        return !is_etcd_full && applied() >= std::max(gateways.size(), expected);
    }

    void update(fleet::Etcd& etcd, const std::string& key) {
        const fleet::Head now = head_of_policy(etcd, key, wanted == 0);
        latest = now.revision;
        if (wanted == 0 && latest != 0) wanted = head.emplace(now).revision;
        gateways = read_registry(etcd, key);
    }
};

void print(const Survey& survey) {
    fmt::print("{:<24} {:>9} {:<8} {:<8} {:<8} Health\n", "Gateway", "Revision", "Role", "Mode",
               "Release");
    for (const Report& each : survey.gateways) {
        const std::string health =
            each.problems.empty() ? "ok" : fmt::format("{}", fmt::join(each.problems, "; "));
        fmt::print("{}\n", printable(fmt::format("{:<24} {:>9} {:<8} {:<8} {:<8} {}", each.name,
                                                 each.revision, each.role, each.mode, each.release,
                                                 health)));
    }
    if (survey.wanted == 0) return fmt::print("\nThere is no policy under this key.\n");
    fmt::print("\n{} of {} gateways have revision {}.\n", survey.applied(), survey.gateways.size(),
               survey.wanted);
}

/// The parts as they would be under a new base. Throws InputError if it breaks one that was good.
policy::PartSet parts_with(const policy::Base& base, fleet::Mirror& mirror,
                           const std::string& key) {
    policy::PartSet before = fleet::Mirror::parts_under(key);
    if (mirror.parts().empty()) return before;
    try {
        before = before.after(mirror.base(), mirror.parts());
    } catch (const InputError&) {
        // With no good base, no part is good.
        return before.after(base, mirror.parts());
    }
    policy::PartSet after = before.after(base, mirror.parts());
    for (const policy::Refusal& refusal : after.refusals()) {
        if (before.refusal_of(refusal.part) == nullptr) throw InputError("{}", refusal.to_string());
    }
    return after;
}

}  // namespace

int push(const FleetOptions& options) {
    const fleet::Location location(options.url, options.etcd);
    if (std::error_code absent; std::filesystem::is_directory(options.policy, absent))
        throw InputError("push takes one file: push base.toml, and add each part with tenant add");
    const fleet::Bundle bundle = fleet::pack(options.policy, options.is_forced);
    // A policy that is bad by itself is refused even while etcd is away.
    auto policy = compose(bundle.base, {});
    policy::PartSet parts = fleet::Mirror::parts_under(location.key);
    fleet::Etcd etcd(location);
    fleet::Mirror mirror(location.key);
    std::optional<fleet::Mirror::Version> unanswered_at;
    const auto [is_written, revision] =
        fleet::retry_on_conflict([&]() -> std::optional<fleet::Etcd::Outcome> {
            mirror.refresh(etcd, !bundle.base.grants.empty());
            if (unanswered_at) {
                const Revision base = mirror.version().base;
                if (base != unanswered_at->base && mirror.value() == bundle.value)
                    return {{true, base}};
                require_no_change(mirror, *unanswered_at);
            }
            const Revision present = mirror.version().revision();
            if (options.revision.value_or(present) != present) return {{false, present}};
            parts = parts_with(bundle.base, mirror, location.key);
            if (!mirror.parts().empty()) policy = parts.compose(bundle.base);
            const auto earlier = std::exchange(unanswered_at, mirror.version());
            const fleet::Etcd::Outcome outcome = mirror.write_base(etcd, bundle.value);
            unanswered_at = earlier;
            return outcome.is_written ? std::optional(outcome) : std::nullopt;
        });
    for (const auto& warnings : {describe(parts.refusals()), policy::abridged(lint(*policy))}) {
        for (const std::string& each : warnings)
            fmt::print(stderr, "warning: {}\n", printable(each));
    }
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
    const Time end = steady_now() + from_seconds(options.timeout);
    Survey survey{.wanted = options.revision.value_or(0)};
    // Asking for alarms writes to etcd's log, so it is done only before and after the wait.
    const auto look_for_alarm = [&] {
        etcd.choose_member(location.key);
        survey.is_etcd_full = etcd.is_full();
    };
    fleet::retry_while_unavailable(look_for_alarm);
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
        fleet::retry_while_unavailable([&] { survey.update(etcd, location.key); });
        if (!options.wait || survey.is_etcd_full || survey.is_done(options.expected) ||
            survey.is_refused() || steady_now() >= end)
            break;
    }
    if (options.wait && !survey.is_etcd_full) fleet::retry_while_unavailable(look_for_alarm);
    if (survey.is_etcd_full) {
        fmt::print(stderr, "warning: gateways cannot report, so this list may be out of date; {}\n",
                   fleet::kCureForFullEtcd);
    }
    const bool is_done = survey.is_done(options.expected);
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
    return !options.wait || is_done ? kSuccess : kNegative;
}

}  // namespace rocegate::app
