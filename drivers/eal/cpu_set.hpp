#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace rocegate::drivers {

using CpuSet = std::set<unsigned>;

/// Reads the kernel's list form, such as "0-3,8". An empty text is an empty set.
std::optional<CpuSet> parse_cpu_list(std::string_view text);
std::string to_cpu_list(const CpuSet& cpus);

CpuSet without(CpuSet cpus, const CpuSet& others);
CpuSet common(const CpuSet& cpus, const CpuSet& others);

}  // namespace rocegate::drivers
