#include "app/flow_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/counts.hpp"
#include "app/rows.hpp"

namespace rocegate::app {

namespace {

constexpr std::array<std::pair<const char*, const char*>, 6> kColumns{{{"gaps", "Gaps"},
                                                                       {"retransmitted", "Resent"},
                                                                       {"naks", "NAKs"},
                                                                       {"rnr_naks", "RNR"},
                                                                       {"cnps", "CNPs"},
                                                                       {"ecn_marked", "CE"}}};

std::string mean_of(const Json& spread) {
    return spread.is_null() ? "-" : scaled(spread.at("mean"));
}

/// Copies are the capture's doing, unless they may be something else.
bool has_fault(const Json& row) {
    return std::ranges::any_of(row.at("findings"), [](const Json& finding) {
        return finding.at("kind") != "copies" || !finding.value("alternatives", Json()).empty();
    });
}

std::string scope_of(const Json& row) {
    if (row.contains("vlan")) return " VLAN " + field(row, "vlan");
    return row.contains("vni") ? " VNI " + field(row, "vni") : "";
}

std::vector<std::string> cells_of(const Json& row, const std::optional<std::string>& by) {
    const std::string name = by ? field(row, by->c_str())
                                : ends_of(row) + (row.at("qpn") == 1 ? " CM" : "") + scope_of(row);
    std::vector<std::string> cells{name, scaled(row.at("frames"))};
    if (by) {
        cells.insert(cells.end(), {scaled(row.at("bytes")), scaled(row.at("messages")),
                                   field(row, "directions")});
    } else {
        cells.insert(cells.end(),
                     {scaled(row.at("bps")), scaled(row.at("messages")),
                      mean_of(row.at("message_size")), mean_of(row.at("ack_time_us")),
                      fmt::format("{}", fmt::join(row.at("dscp").get<std::vector<int>>(), ","))});
    }
    for (const auto& column : kColumns) cells.push_back(scaled(row.at(column.first)));
    return cells;
}

}  // namespace

bool FlowReport::admits(const Json& row) const {
    const auto is_wanted = [&](const char* key) {
        const auto address = wire::IpAddress::parse(row.at(key).get<std::string>());
        return address && options_.address->contains(*address);
    };
    const auto has = [&](const char* key, const std::string& name) {
        return row.value(key, Json()) == name;
    };
    return (!options_.address || is_wanted("source") || is_wanted("destination")) &&
           (!options_.qpn || row.at("qpn") == *options_.qpn) &&
           (!options_.endpoint || has("source_endpoint", *options_.endpoint) ||
            has("destination_endpoint", *options_.endpoint)) &&
           (!options_.partition || has("partition", *options_.partition)) &&
           (!options_.only_unhealthy || has_fault(row));
}

void FlowReport::add(const Json& row) {
    const bool is_admitted = admits(row);
    const auto text = [&](const char* key) -> const std::string& {
        return row.at(key).get_ref<const std::string&>();
    };
    bool& expects_answers = heard_[{text("source"), text("destination")}];
    if (!is_admitted) return;
    expects_answers = expects_answers || text("transport") == "rc" || text("transport") == "xrc";
    has_faults_ |= has_fault(row);
    const auto frames = row.at("frames").get<std::uint64_t>();
    directions_ += frames != 0 ? 1 : 0;
    frames_ += frames;
    const Json& findings = row.at("findings");
    for (const Json& finding : findings) add_conclusion(row, finding);
    if (options_.html) {
        const auto name = [&](const char* endpoint, const char* address) {
            return field(row, row.value(endpoint, Json()).is_null() ? address : endpoint);
        };
        Traffic& traffic = matrix_[{name("source_endpoint", "source"),
                                    name("destination_endpoint", "destination")}];
        traffic.bytes += row.at("bytes").get<std::uint64_t>();
        traffic.has_findings |= has_fault(row);
    }
    if (options_.by) return add_to_sum(row);
    // A row of no frames only carries the conclusions about links.
    if (options_.json || frames != 0) keep(row);
}

void FlowReport::add_conclusion(const Json& row, const Json& finding) {
    const std::string kind = finding.at("kind");
    const std::string evidence = finding.at("evidence");
    // A pause is about a link, whichever hosts use that.
    const bool is_of_link = kind == "pause";
    Conclusion& all = conclusions_
                          .try_emplace({kind, is_of_link ? evidence : field(row, "source"),
                                        is_of_link ? "" : field(row, "destination")},
                                       Conclusion{conclusions_.size()})
                          .first->second;
    const auto weight = finding.value("weight", std::uint64_t{0});
    if (all.qps++ > 0 && weight <= all.weight) return;
    all.evidence = evidence;
    all.qpn = is_of_link ? 0 : row.at("qpn").get<std::uint32_t>();
    all.weight = weight;
}

void FlowReport::add_to_sum(const Json& row) {
    const bool is_by_endpoint = options_.by == "endpoint";
    Json name = row.value(is_by_endpoint ? "source_endpoint" : "partition", Json());
    if (name.is_null() && is_by_endpoint) name = row.at("source");
    Json& sum = sums_[to_line(name)];
    sum[*options_.by] = name;
    const auto add = [&](const char* key, std::uint64_t count) {
        sum[key] = sum.value(key, std::uint64_t{0}) + count;
    };
    add("directions", 1);
    add("messages", row.at("messages"));
    for (const auto& kind : analysis::kCountKinds) add(kind.name, row.at(kind.name));
}

std::size_t FlowReport::most_shown() const {
    return options_.all ? SIZE_MAX / 4 : options_.html ? 200 : 40;
}

/// Unsorted JSON is printed at once. Otherwise only as many rows are kept as will be shown.
void FlowReport::keep(const Json& row) {
    ++lines_;
    const bool prints_later = options_.json && options_.sort;
    if (options_.json && !prints_later) fmt::print("{}\n", to_line(row));
    if (options_.json && !prints_later && !options_.html) return;
    const Json value = row.value(options_.sort.value_or("bytes"), Json());
    const double rank = value.is_object()   ? value.at("mean").get<double>()
                        : value.is_number() ? value.get<double>()
                                            : -1;
    kept_.push_back({rank, prints_later ? to_line(row) : "", cells_of(row, options_.by)});
    if (prints_later || kept_.size() < 2 * most_shown()) return;
    sort();
    kept_.resize(most_shown());
}

void FlowReport::sort() {
    std::ranges::stable_sort(kept_, std::greater(), &Kept::rank);
}

void FlowReport::finish(Json summary) {
    summary_ = std::move(summary);
    for (const auto& entry : sums_) keep(entry.second);
    sort();
}

std::string FlowReport::headline() const {
    return fmt::format("RoCE frames: {}. Directions of QPs: {}.", frames_, directions_);
}

std::vector<std::string> FlowReport::conclusions() const {
    std::vector<const Conclusion*> found(conclusions_.size());
    for (const auto& entry : conclusions_) found[entry.second.order] = &entry.second;
    std::vector<std::string> lines;
    for (const Conclusion* each : std::span(found).first(std::min(found.size(), most_shown()))) {
        std::string place = each->qpn <= 1 ? "" : fmt::format(" (QP {:#x}", each->qpn);
        if (!place.empty())
            place += each->qps == 1 ? ")" : fmt::format(", the worst of {})", each->qps);
        lines.push_back(printable(each->evidence) + place);
    }
    if (found.size() > lines.size())
        lines.push_back(
            fmt::format("There are {} more; --all shows them.", found.size() - lines.size()));
    if (!has_faults_) lines.push_back(verdict_without_faults());
    return lines;
}

std::string FlowReport::verdict_without_faults() const {
    const std::uint64_t unknown =
        summary_.value("missed", std::uint64_t{0}) + summary_.value("unread", std::uint64_t{0});
    if (unknown > 0) {
        return fmt::format("{}, but nothing can be said of {} that {} not analysed.",
                           frames_ > 0 ? "No fault was found" : "No RoCEv2 traffic was found",
                           unknown == 1 ? "1 frame" : fmt::format("{} frames", unknown),
                           unknown == 1 ? "was" : "were");
    }
    if (frames_ == 0)
        return summary_.at("frames") == 0 ? "There is no RoCEv2 traffic." : "No QP matches.";
    for (const auto& [hosts, expects_answers] : heard_) {
        if (!expects_answers || heard_.contains({hosts.second, hosts.first})) continue;
        return fmt::format(
            "No fault was found, but some traffic was seen in one direction only, as from {} to "
            "{}. Faults that show in the other direction are not ruled out.",
            hosts.first, hosts.second);
    }
    if (summary_.value("forgotten_directions", std::uint64_t{0}) > 0)
        return "No fault was found in these rows, but nothing can be said of the forgotten ones.";
    return summary_.at("frames") != frames_ ? "The QPs that match are healthy."
                                            : "The traffic is healthy.";
}

FlowReport::Table FlowReport::table() const {
    Table rows{options_.by
                   ? std::vector<std::string>{options_.by == "endpoint" ? "Sender" : "Partition",
                                              "Frames", "Bytes", "Messages", "QPs"}
                   : std::vector<std::string>{"Direction", "Frames", "Bit/s", "Messages", "Size",
                                              "ACK us", "DSCP"}};
    for (const auto& column : kColumns) rows.front().emplace_back(column.second);
    for (const Kept& row : std::span(kept_).first(std::min(kept_.size(), most_shown())))
        rows.push_back(row.cells);
    return rows;
}

void FlowReport::print() const {
    if (options_.json) {
        for (const Kept& row : kept_) {
            if (!row.json.empty()) fmt::print("{}\n", row.json);
        }
        return;
    }
    fmt::print("{}\n", headline());
    for (const Json& note : summary_.value("notes", Json())) show("{}\n", note.get<std::string>());
    const Table rows = table();
    std::vector<std::size_t> widths(rows.front().size());
    for (const auto& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    for (const auto& row : std::span(rows).first(rows.size() == 1 ? 0 : rows.size())) {
        fmt::print("\n{:<{}}", row.front(), widths.front());
        for (std::size_t i = 1; i < row.size(); ++i) fmt::print("  {:>{}}", row[i], widths[i]);
    }
    if (lines_ >= rows.size())
        fmt::print("\nand {} more; --all shows them", lines_ + 1 - rows.size());
    fmt::print("{}\n", rows.size() == 1 ? "" : "\n");
    for (const std::string& line : conclusions()) fmt::print("{}\n", line);
}

}  // namespace rocegate::app
