#include "drivers/eal/cpu_set.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <vector>

namespace rocegate::drivers {

std::optional<CpuSet> parse_cpu_list(std::string_view text) {
    constexpr unsigned kMostCpus = 8192;  // Linux's own limit
    const std::vector<std::string> ranges =
        absl::StrSplit(std::string(text), ',', absl::SkipWhitespace());
    CpuSet cpus;
    for (const std::string& range : ranges) {
        const std::vector<std::string> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
        unsigned first = 0;
        unsigned last = 0;
        if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
            first > last || last >= kMostCpus)
            return std::nullopt;
        while (first <= last) cpus.insert(first++);
    }
    return cpus;
}

std::string to_cpu_list(const CpuSet& cpus) {
    std::string list;
    for (const unsigned cpu : cpus) {
        if (!cpus.contains(cpu - 1)) {
            list += fmt::format("{}{}", list.empty() ? "" : ",", cpu);
        } else if (!cpus.contains(cpu + 1)) {
            list += fmt::format("-{}", cpu);
        }
    }
    return list;
}

CpuSet without(CpuSet cpus, const CpuSet& others) {
    for (const unsigned cpu : others) cpus.erase(cpu);
    return cpus;
}

CpuSet common(const CpuSet& cpus, const CpuSet& others) {
    return without(cpus, without(cpus, others));
}

}  // namespace rocegate::drivers
