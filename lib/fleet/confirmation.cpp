#include "fleet/confirmation.hpp"

#include <map>
#include <thread>

#include "base/text.hpp"
#include "fleet/survey.hpp"
#include "policy/change_summary.hpp"

namespace rocegate::fleet {

using State = Enforcement::State;

namespace {

std::string cause_of_refusal(const Report& gateway, const std::string& part) {
    for (const std::string& problem : gateway.problems) {
        if (problem.starts_with("part " + quote(part)))
            return fmt::format("on gateway {}, {}", quote(gateway.name), problem);
    }
    return fmt::format("gateway {} refuses the part; its status says why", quote(gateway.name));
}

/// The gateways that have been seen during a wait. One that leaves the list without the revision
/// may only be cut off from etcd, so it is still waited for. Several may have one name.
class SeenGateways {
public:
    std::optional<Enforcement> conclude(const Survey& survey, const std::string& part,
                                        std::size_t expected) {
        std::map<std::string, Count> now;
        for (const Report& each : survey.gateways) {
            if (survey.refuses_policy(each))
                return {{State::unconfirmed,
                         fmt::format("gateway {} refuses the whole policy; rocegate fleet says why",
                                     quote(each.name))}};
            ++now[each.name].seen;
            if (!survey.has_wanted(each)) continue;
            if (each.refused_parts.contains(part))
                return {{State::refused, cause_of_refusal(each, part)}};
            ++now[each.name].done;
        }
        for (const auto& [name, count] : now) {
            Count& most = most_[name];
            most = {std::max(most.seen, count.seen),
                    count.done < count.seen ? count.done : std::max(most.done, count.done)};
        }
        if (lagging().empty() && survey.gateways.size() >= expected) return Enforcement{};
        return std::nullopt;
    }
    std::vector<std::string> lagging() const {
        std::vector<std::string> names;
        for (const auto& [name, most] : most_) {
            if (most.done < most.seen) names.push_back(name);
        }
        return names;
    }

private:
    struct Count {
        std::size_t seen = 0;
        std::size_t done = 0;
    };

    std::map<std::string, Count> most_;  // by name
};

}  // namespace

Enforcement await_gateways(Etcd& etcd, const std::string& key, Revision revision,
                           const std::string& part, const Wait& wait) try {
    using namespace std::chrono_literals;
    const Time start = steady_now();
    Survey survey{.wanted = revision};
    SeenGateways seen;
    // Only a removal that found no room can have come through a full etcd, and that has no
    // revision.
    if (revision == 0) retry_while_unavailable([&] { survey.is_etcd_full = etcd.is_full(); });
    if (survey.is_etcd_full)
        return {State::unconfirmed, fmt::format("gateways cannot report; {}", kCureForFullEtcd)};
    for (;;) {
        retry_while_unavailable([&] { survey.update(etcd, key); });
        if (const auto outcome = seen.conclude(survey, part, wait.expected)) return *outcome;
        const Duration waited = steady_now() - start;
        if (waited >= from_seconds(wait.timeout)) break;
        // When many commands wait, their questions would slow the gateways' answers.
        std::this_thread::sleep_for(std::clamp<Duration>(waited / 4, 10ms, 500ms));
    }
    if (seen.lagging().empty())
        return {State::unconfirmed,
                fmt::format("after {} s, only {} of {} gateways are there", wait.timeout,
                            survey.gateways.size(), wait.expected)};
    return {State::unconfirmed, fmt::format("after {} s, these gateways do not have it: {}",
                                            wait.timeout, policy::list_briefly(seen.lagging()))};
} catch (const EtcdError& error) {
    return {State::unconfirmed, error.what()};
}

}  // namespace rocegate::fleet
