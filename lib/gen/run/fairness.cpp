#include "gen/run/fairness.hpp"

namespace rocegate::gen {

std::optional<double> fairness_of(const std::vector<double>& shares) {
    double sum = 0;
    double squares = 0;
    for (const double share : shares) {
        sum += share;
        squares += share * share;
    }
    if (squares == 0) return std::nullopt;
    return sum * sum / squares / static_cast<double>(shares.size());
}

void SettledFairness::update(Time now, const std::function<std::vector<double>()>& read_bytes) {
    if (now >= half_time_ && bytes_at_half_time_.empty()) bytes_at_half_time_ = read_bytes();
}

std::optional<double> SettledFairness::index(std::vector<double> bytes_at_end) const {
    if (bytes_at_half_time_.empty()) return std::nullopt;
    for (std::size_t qp = 0; qp < bytes_at_end.size(); ++qp)
        bytes_at_end[qp] -= bytes_at_half_time_[qp];
    return fairness_of(bytes_at_end);
}

}  // namespace rocegate::gen
