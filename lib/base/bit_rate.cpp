#include "base/bit_rate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace rocegate {

std::optional<double> parse_bit_rate(const std::string& text) {
    char* unit = nullptr;
    double rate = std::strtod(text.c_str(), &unit);
    std::string suffix = unit;
    if (suffix.find("Bps") != std::string::npos) return std::nullopt;
    std::erase_if(suffix, [](unsigned char each) { return std::isspace(each) != 0; });
    std::ranges::transform(suffix, suffix.begin(),
                           [](unsigned char each) { return std::tolower(each); });
    for (const std::string prefix : {"", "k", "m", "g", "t"}) {
        const bool matches =
            suffix == prefix + "bit" || suffix == prefix + "bit/s" || suffix == prefix + "bps";
        if (matches && rate >= kLeastRate && rate <= kMostRate) return rate;
        rate *= 1000;
    }
    return std::nullopt;
}

std::string rate_text(double bits) {
    std::string_view prefixes = "kMGT";
    for (bits /= 1000; bits >= 1000 && prefixes.size() > 1; bits /= 1000) prefixes.remove_prefix(1);
    return fmt::format("{:.12g}{}bit", bits, prefixes.front());
}

}  // namespace rocegate
