#include <fmt/format.h>

#include <algorithm>

#include "base/html.hpp"
#include "gen/report/result.hpp"

namespace rocegate::gen {

using html::Series;

namespace {

std::string plot_rates(const Trial& trial) {
    std::vector<Series> rates{{"sent, Mpps"}, {"came back, Mpps"}};
    for (const Sample& sample : trial.timeline) {
        rates[0].points.emplace_back(sample.seconds, sample.sent_per_second / 1e6);
        rates[1].points.emplace_back(sample.seconds, sample.received_per_second / 1e6);
    }
    return html::plot("Rate", "seconds", rates);
}

std::string plot_qps(const Trial& trial) {
    std::vector<Series> rates;
    for (const QpResult& qp : trial.qps)
        rates.push_back(
            {fmt::format("{} to {}", qp.source.to_string(), qp.destination.to_string())});
    for (const Sample& sample : trial.timeline) {
        for (std::size_t i = 0; i < std::min(rates.size(), sample.bits_by_qp.size()); ++i)
            rates[i].points.emplace_back(sample.seconds, sample.bits_by_qp[i] / 1e6);
    }
    return html::plot("Goodput of each QP, in Mbit/s", "seconds", rates);
}

std::string plot_delays(std::string_view title, const Latency& delays) {
    Series series{"µs"};
    for (int percent = 1; percent < 100 && delays.samples() > 0; percent += 2)
        series.points.emplace_back(percent, microseconds(delays, percent));
    return html::plot(title, "percentile", {series});
}

std::string plot_search(const std::vector<Trial>& trials) {
    Series delivered{"delivered, Mpps"};
    for (const Trial& trial : trials) {
        if (!trial.cut_short.empty()) continue;
        delivered.points.emplace_back(trial.target.value_or(trial.rate()) / 1e6,
                                      trial.per_second(trial.tally.frames - trial.lost()) / 1e6);
    }
    std::ranges::sort(delivered.points);
    return html::plot("Zero-loss search", "offered, Mpps", {delivered});
}

std::string plot_sweep(const std::vector<SweepStep>& steps) {
    Series rates{"Gbit/s"};
    for (const auto& [payload, best, cut_short] : steps) {
        if (!cut_short.empty()) continue;
        rates.points.emplace_back(payload, best.is_clean() ? best.gigabits(best.tally.bytes) : 0);
    }
    std::ranges::sort(rates.points);
    return html::plot("Zero-loss rate by size", "bytes of payload", {rates});
}

}  // namespace

std::string to_html(const Result& result) {
    const Trial& trial = result.trial;
    std::string outcome = result.passed() ? "passed" : "failed";
    if (!result.cut_short.empty()) outcome = "cut short";
    return html::page("rocegate gen: " + outcome,
                      "<pre>" + html::escape(to_text(result, true)) + "</pre>\n" +
                          plot_sweep(result.sweep) + plot_rates(trial) + plot_qps(trial) +
                          plot_delays("Latency", trial.tally.latency) +
                          plot_delays("Message completion time", trial.tally.completion_times) +
                          plot_search(result.search));
}

}  // namespace rocegate::gen
