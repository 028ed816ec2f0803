#pragma once

#include <string>

namespace rocegate {

std::string build_version();
/// Abbreviated, and followed by "-dirty" if the source had changes. It may be "unknown".
std::string build_commit();

/// What --version prints.
std::string version_line(const std::string& program);

}  // namespace rocegate
