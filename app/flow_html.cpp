#include <fmt/format.h>

#include <cmath>
#include <set>

#include "app/flow_report.hpp"
#include "app/rows.hpp"
#include "base/html.hpp"

namespace rocegate::app {

namespace {

constexpr std::size_t kMostHostsInMatrix = 24;

std::set<std::string> busiest_hosts(const FlowReport::Matrix& matrix) {
    std::map<std::string, std::uint64_t> bytes;
    for (const auto& [ends, traffic] : matrix) {
        bytes[ends.first] += traffic.bytes;
        bytes[ends.second] += traffic.bytes;
    }
    std::vector<std::pair<std::string, std::uint64_t>> ranking(
        std::min(bytes.size(), kMostHostsInMatrix));
    std::partial_sort_copy(bytes.begin(), bytes.end(), ranking.begin(), ranking.end(),
                           [](const auto& a, const auto& b) { return a.second > b.second; });
    std::set<std::string> hosts;
    for (const auto& entry : ranking) hosts.insert(entry.first);
    return hosts;
}

std::string draw_matrix(const FlowReport::Matrix& matrix) {
    if (matrix.empty()) return {};
    const std::set<std::string> hosts = busiest_hosts(matrix);
    std::uint64_t most = 1;
    for (const auto& entry : matrix) most = std::max(most, entry.second.bytes);
    std::string text = fmt::format(
        "<h2>Who talks to whom</h2>\n<p>Bytes from each row to each column, among the {} busiest. "
        "A cell "
        "with ! has a conclusion.\n<div class=wide><table id=matrix>\n<tr><th>",
        hosts.size());
    for (const std::string& host : hosts)
        text +=
            "<th style='writing-mode: vertical-rl; vertical-align: middle'>" + html::escape(host);
    for (const std::string& source : hosts) {
        text += "\n<tr><th>" + html::escape(source);
        for (const std::string& destination : hosts) {
            const auto cell = matrix.find({source, destination});
            if (cell == matrix.end()) {
                text += "<td>";
                continue;
            }
            const auto bytes = static_cast<double>(cell->second.bytes);
            const bool is_ill = cell->second.has_findings;
            text += fmt::format("<td style='background: rgba({}, {:.2f})'>{}{}",
                                is_ill ? "213, 94, 0" : "0, 114, 178",
                                0.1 + 0.45 * std::sqrt(bytes / static_cast<double>(most)),
                                is_ill ? "! " : "", scaled(bytes));
        }
    }
    return text + "\n</table></div>\n";
}

/// How much a count has grown in each step of the timeline.
html::Series series_of(const Json& summary, const char* key, const char* name) {
    const Json& points = summary.at("timeline");
    const double step = summary.at("step_seconds");
    html::Series series{name};
    for (std::size_t i = 1; i < points.size(); ++i) {
        series.points.emplace_back(
            step * static_cast<double>(i),
            points[i].at(key).get<double>() - points[i - 1].at(key).get<double>());
    }
    return series;
}

std::string draw_traffic(const Json& summary) {
    html::Series series = series_of(summary, "bytes", "RoCE frames");
    // The last step is incomplete, and would show as a fall.
    if (series.points.size() > 1) series.points.pop_back();
    for (auto& point : series.points) point.second *= 8 / summary.at("step_seconds").get<double>();
    return html::plot("All traffic", html::kSeconds, {series}, html::kBitRate);
}

/// Plots the counts that are ever above 0. As a rate, one frame in a short step would look like a
/// storm.
std::string draw_counts(const Json& summary, std::string_view title,
                        const std::vector<std::pair<const char*, const char*>>& counts) {
    std::vector<html::Series> all;
    for (const auto& [key, name] : counts) {
        if (summary.at(key) != 0) all.push_back(series_of(summary, key, name));
    }
    return html::plot(
        fmt::format("{}, in each {}", title, html::duration(summary.at("step_seconds"))),
        html::kSeconds, all, html::kFrames);
}

/// Gaps and repeated PSNs are left out, since a capture that misses or doubles frames has them too.
std::string draw_loss(const Json& summary) {
    const bool has_loss = summary.at("lost_before") != 0 || summary.at("lost_after") != 0;
    const bool has_naks = summary.at("naks") != 0 || summary.at("rnr_naks") != 0;
    return draw_counts(summary,
                       !has_loss  ? "NAKs"
                       : has_naks ? "Loss and NAKs"
                                  : "Loss",
                       {{"lost_before", "sent again for a loss before this point"},
                        {"lost_after", "sent again for a loss after this point"},
                        {"naks", "NAKs"},
                        {"rnr_naks", "RNR NAKs"}});
}

}  // namespace

std::string to_html(const FlowReport& report) {
    const Json& summary = report.summary();
    std::string body = "<p>" + html::escape(report.headline());
    for (const Json& note : summary.value("notes", Json()))
        body += "<br>" + html::escape(note.get<std::string>());
    body += "\n<h2>Conclusions</h2>\n<ul id=conclusions>\n";
    for (const std::string& line : report.conclusions()) body += "<li>" + html::escape(line) + "\n";
    body += "</ul>\n" + draw_matrix(report.matrix());
    body += draw_traffic(summary) + draw_loss(summary);
    body += draw_counts(summary, "Congestion", {{"ecn_marked", "ECN marks"}, {"cnps", "CNPs"}});
    return html::page("rocegate flows",
                      body + "<h2>The largest flows</h2>\n" + html::table(report.table()));
}

}  // namespace rocegate::app
