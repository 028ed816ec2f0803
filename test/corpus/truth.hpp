#pragma once

#include <optional>
#include <span>

#include "test/corpus/scenario.hpp"

namespace rocegate::corpus {

/// What has really happened in a scenario. It knows nothing of how the analysis works.
class Truth {
public:
    Truth(const Scenario& scenario, std::span<const Transit> transits)
        : scenario_(scenario), transits_(transits) {}

    /// Whether a conclusion of this kind holds for the frames of `sender`, as seen from `point`.
    /// What happens to single frames counts only for their own `flow`, if that is given.
    bool holds(std::string_view kind, Side sender, Side point,
               std::optional<std::uint32_t> flow = {}) const;
    /// The kinds of the faults that have left their evidence in the capture.
    std::set<std::string> shown() const;

private:
    template <typename Test>
    bool any(Test test) const {
        return std::ranges::any_of(transits_, test);
    }
    template <typename Test>
    std::size_t count_captured(Side point, Test test) const {
        return std::ranges::count_if(
            transits_, [&](const Transit& each) { return each.is_captured[point] && test(each); });
    }

    bool shows_loss(Side sender, Side point) const;
    bool shows_reordering(Side point) const;
    bool shows_stall(Side point, bool is_for_size) const;
    bool shows_early_repeat(Side point) const;
    bool shows_capture_gap(Side point) const;
    void add_shown(Side point, std::set<std::string>& kinds) const;

    const Scenario& scenario_;
    std::span<const Transit> transits_;
};

}  // namespace rocegate::corpus
