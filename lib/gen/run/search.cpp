#include "gen/run/search.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rocegate::gen {

namespace {

constexpr int kSearchSteps = 8;

const Trial& best_of(const std::vector<Trial>& trials) {
    return *std::ranges::max_element(
        trials, {}, [](const Trial& each) { return each.is_clean() ? each.rate() : -each.rate(); });
}

void run_search(Tester& tester, Load load, Result& result) {
    std::vector<Trial>& trials = result.search;
    trials.push_back(tester.run(load));
    double low = 0;
    double high = trials.front().is_clean() ? 0 : trials.front().rate();
    for (int step = 0; step < kSearchSteps && trials.back().cut_short.empty() && high > 0; ++step) {
        if (tester.was_stopped()) {
            result.cut_short = kInterrupted;
            break;
        }
        load.rate = {(low + high) / 2};
        const Trial& trial = trials.emplace_back(tester.run(load));
        (trial.is_clean() && trial.met_target() ? low : high) = load.rate->amount;
    }
    if (result.cut_short.empty()) result.cut_short = trials.back().cut_short;
    result.trial = best_of(trials);
}

}  // namespace

Result search(Tester& tester, const Load& load) {
    return tester.while_connected([&](Result& result) { run_search(tester, load, result); });
}

Result sweep(drivers::PortSet& ports, const policy::Policy* policy, const Plan& whole,
             const Load& load, const Tester::Options& options) {
    Result result;
    std::vector<SweepStep> steps;
    Profile profile = whole.profile;
    for (const std::uint32_t size : whole.profile.sizes) {
        profile.sizes = {size};
        ++profile.generation;
        const Plan plan = make_plan(policy, profile, whole.ports);
        Tester tester(ports, plan, options);
        result = search(tester, load);
        steps.push_back({size, result.trial, result.cut_short});
        if (!result.passed() || tester.was_stopped()) break;
    }
    result.untried_sizes.assign(whole.profile.sizes.begin() + std::ssize(steps),
                                whole.profile.sizes.end());
    if (!result.untried_sizes.empty() && result.cut_short.empty()) {
        result.cut_short = result.passed()
                               ? kInterrupted
                               : fmt::format("the size {} failed", steps.back().payload);
    }
    result.sweep = std::move(steps);
    return result;
}

}  // namespace rocegate::gen
