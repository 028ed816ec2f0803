#pragma once

#include <fmt/chrono.h>

#include <chrono>
#include <string>

namespace rocegate {

/// For times that are stored, or compared between machines. It can hold any year of TOML.
using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;

inline WallTime wall_now() {
    return std::chrono::floor<WallTime::duration>(std::chrono::system_clock::now());
}

/// In UTC, as RFC 3339 has it.
inline std::string to_text(WallTime time) {
    const auto whole = std::chrono::floor<std::chrono::seconds>(time);
    return fmt::format("{:%FT%T}.{:03}Z",
                       fmt::gmtime(std::time_t{whole.time_since_epoch().count()}),
                       (time - whole).count());
}

}  // namespace rocegate
