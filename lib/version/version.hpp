#pragma once

#include <string>
#include <string_view>

namespace rocegate {

extern const std::string_view kVersion;
/// Abbreviated, and followed by "-dirty" if the source had changes. It may be "unknown".
extern const std::string_view kCommit;

/// What --version prints.
std::string version_line(const std::string& program);

}  // namespace rocegate
