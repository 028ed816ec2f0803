#pragma once

#include <string>

namespace rocegate::analysis {

/// Shows an address or a MAC as a TOML string.
inline constexpr auto kInQuotes = [](const auto& value) { return '"' + value.to_string() + '"'; };

/// A TOML array, which is broken into lines if it is long.
template <typename List, typename Show>
std::string list_of(const List& list, Show show) {
    constexpr std::size_t kOnOneLine = 4;
    std::string text;
    std::size_t count = 0;
    const bool is_long = list.size() > kOnOneLine;
    for (const auto& each : list) {
        text += is_long && count % kOnOneLine == 0 ? "\n    " : count > 0 ? " " : "";
        text += show(each) + (++count < list.size() || is_long ? "," : "");
    }
    return "[" + text + (is_long ? "\n]" : "]");
}

}  // namespace rocegate::analysis
