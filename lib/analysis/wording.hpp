#pragma once

// For the sentences of conclusions.

#include <fmt/core.h>

#include "analysis/findings.hpp"

namespace rocegate::analysis {

inline std::string times(std::uint64_t count) {
    return count == 1 ? "once" : fmt::format("{} times", count);
}

inline std::string number_of(std::uint64_t count, std::string_view thing) {
    return fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s");
}

inline std::string text_of(Duration duration) {
    const double seconds = to_seconds(duration);
    if (seconds >= 0.9995) return fmt::format("{:.1f} s", seconds);
    return seconds >= 0.9995e-3 ? fmt::format("{:.3g} ms", seconds * 1e3)
                                : fmt::format("{:.3g} µs", seconds * 1e6);
}

/// Adds conclusions about one direction to a list. In a text, {0} is the source and {1} is the
/// destination.
class Conclusions {
public:
    Conclusions(const Direction& direction, std::vector<Finding>& list)
        : hosts_(direction.hosts), list_(list) {}

    /// The result lasts until the next is added.
    template <typename... Args>
    Finding& add(std::string_view kind, std::uint64_t weight,
                 fmt::format_string<const std::string&, const std::string&, const Args&...> text,
                 const Args&... args) {
        const std::string source = hosts_.source.to_string();
        const std::string destination = hosts_.destination.to_string();
        return list_.emplace_back(
            Finding{kind, fmt::format(text, source, destination, args...), weight});
    }

private:
    const Hosts& hosts_;
    std::vector<Finding>& list_;
};

}  // namespace rocegate::analysis
