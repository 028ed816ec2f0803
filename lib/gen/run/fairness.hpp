#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/time.hpp"

namespace rocegate::gen {

/// Jain's index: 1 if all have the same, and 1/n if one has all. There is none if nobody has any.
std::optional<double> fairness_of(const std::vector<double>& shares);

/// The fairness of a trial's second half, by which congestion control should have settled.
class SettledFairness {
public:
    SettledFairness(Time start, Time end) : half_time_(start + (end - start) / 2) {}

    /// `read_bytes` gives what each QP has delivered so far. It is called once, at half time.
    void update(Time now, const std::function<std::vector<double>()>& read_bytes);

    /// There is none if the trial ended before half time.
    std::optional<double> index(std::vector<double> bytes_at_end) const;

private:
    Time half_time_;
    std::vector<double> bytes_at_half_time_;
};

}  // namespace rocegate::gen
