#pragma once

#include <optional>
#include <string>

namespace rocegate {

inline constexpr double kLeastRate = 1e5;
inline constexpr double kMostRate = 1e13;

/// Parses a rate such as "25Gbit" or "1.5 Mbps" into bits a second. Units of bytes are refused,
/// since they differ from bits only in letter case.
std::optional<double> parse_bit_rate(const std::string& text);

/// As a policy would say it.
std::string rate_text(double bits);

}  // namespace rocegate
