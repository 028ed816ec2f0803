#include "drivers/eal/core_plan.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace rocegate::drivers {

namespace {

using Lcores = std::map<unsigned, CpuSet>;

CpuSet cpus_in_mask(const std::string& mask) {
    CpuSet cpus;
    unsigned first = 0;
    for (auto digit = mask.rbegin(); digit != mask.rend(); ++digit, first += 4) {
        unsigned bits = 0;
        if (!absl::SimpleHexAtoi(std::string(1, *digit), &bits)) break;
        for (unsigned bit = 0; bit < 4; ++bit) {
            if ((bits >> bit & 1U) != 0) cpus.insert(first + bit);
        }
    }
    return cpus;
}

CpuSet cpus_in_group(std::string text) {
    std::erase_if(text, [](char each) { return each == '(' || each == ')'; });
    return parse_cpu_list(text).value_or(CpuSet{});
}

/// Reads the EAL's form, such as "1,2@(5-7),(3-5)@(0,2),(0,6),7-8".
Lcores parse_lcores(std::string text) {
    bool is_in_group = false;
    for (char& each : text) {
        if (each == '(' || each == ')') is_in_group = each == '(';
        if (each == ',' && !is_in_group) each = ';';
    }
    Lcores lcores;
    for (const std::string& item : std::vector<std::string>(absl::StrSplit(text, ';'))) {
        const std::vector<std::string> sides = absl::StrSplit(item, '@');
        const bool shares_cpus = sides.size() > 1 || item.starts_with('(');
        const CpuSet cpus = cpus_in_group(sides.back());
        if (cpus.empty()) return {};
        for (const unsigned lcore : cpus_in_group(sides.front()))
            lcores[lcore] = shares_cpus ? cpus : CpuSet{lcore};
    }
    return lcores;
}

Lcores lcores_given(const Host& host, const EalArguments& arguments) {
    const auto mask = arguments.last("coremask");
    Lcores lcores = parse_lcores(arguments.last("lcores").value_or(
        to_cpu_list(mask ? cpus_in_mask(*mask) : host.allowed_cpus())));
    CpuSet services = cpus_in_mask(arguments.last("service-coremask").value_or(""));
    services.merge(cpus_in_group(arguments.last("service-corelist").value_or("")));
    for (const unsigned lcore : services) lcores.erase(lcore);
    return lcores;
}

CpuSet first_not_empty(std::initializer_list<CpuSet> choices) {
    for (const CpuSet& choice : choices) {
        if (!choice.empty()) return choice;
    }
    return {};
}

/// The last free CPU, on the node and on an idle core if there is one.
unsigned best_cpu(const Host& host, const CpuSet& free, const CpuSet& taken, int node) {
    const CpuSet near = common(free, host.cpus_of_node(node));
    const CpuSet busy = host.whole_cores(taken);
    return *first_not_empty({without(near, busy), near, without(free, busy), free}).rbegin();
}

void place_management(const Host& host, CorePlan& plan) {
    const CpuSet spare = without(without(host.allowed_cpus(), plan.worker_cpus()), plan.control);
    plan.management = first_not_empty(
        {without(spare, host.whole_cores(plan.worker_cpus())), spare, plan.control});
}

}  // namespace

bool CorePlan::is_pinned() const {
    return !workers.empty() &&
           std::ranges::all_of(workers, [](const CpuSet& cpus) { return cpus.size() == 1; });
}

CpuSet CorePlan::worker_cpus() const {
    CpuSet all;
    for (const CpuSet& cpus : workers) all.insert(cpus.begin(), cpus.end());
    return all;
}

std::string CorePlan::lcore_map() const {
    std::string map = fmt::format("0@({})", to_cpu_list(control));
    for (std::size_t i = 0; i < workers.size(); ++i)
        map += fmt::format(",{}@({})", i + 1, to_cpu_list(workers[i]));
    return map;
}

CorePlan choose_cores(const Host& host, unsigned workers, bool pin, int node) {
    const CpuSet allowed = host.allowed_cpus();
    if (!pin || workers == 0 || allowed.size() <= workers)
        return {std::vector(workers, allowed), allowed, allowed};
    CorePlan plan;
    CpuSet taken;
    while (plan.workers.size() < workers) {
        const unsigned cpu = best_cpu(host, without(allowed, taken), taken, node);
        plan.workers.push_back({cpu});
        taken.insert(cpu);
    }
    plan.control = {best_cpu(host, without(allowed, taken), taken, node)};
    place_management(host, plan);
    return plan;
}

CorePlan cores_given(const Host& host, const EalArguments& arguments) {
    Lcores lcores = lcores_given(host, arguments);
    if (lcores.empty()) return {};
    unsigned main = lcores.begin()->first;
    const auto named = arguments.last("main-lcore");
    if ((named && !absl::SimpleAtoi(*named, &main)) || !lcores.contains(main)) return {};
    CorePlan plan{.control = lcores[main], .management = lcores[main]};
    // A lone lcore's CPUs go to the one worker.
    if (lcores.size() > 1) lcores.erase(main);
    for (const auto& lcore : lcores) plan.workers.push_back(lcore.second);
    if (!plan.is_pinned()) return plan;
    const CpuSet taken = plan.worker_cpus();
    const CpuSet free = without(host.allowed_cpus(), taken);
    plan.control = first_not_empty(
        {without(plan.control, taken),
         free.empty() ? plan.control : CpuSet{best_cpu(host, free, taken, kAnyNode)}});
    place_management(host, plan);
    return plan;
}

}  // namespace rocegate::drivers
