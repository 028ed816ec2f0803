#include "app/summary.hpp"

#include <fmt/core.h>

#include "app/rows.hpp"
#include "base/printable.hpp"
#include "policy/refusal.hpp"
#include "wire/verdict.hpp"

namespace rocegate::app {

namespace {

std::uint64_t count(const Json& object, const char* key) {
    return object.at(key).get<std::uint64_t>();
}

std::uint64_t sum(const Json& counts) {
    std::uint64_t total = 0;
    for (const Json& each : counts) total += each.get<std::uint64_t>();
    return total;
}

void print_capabilities(const Json& ports) {
    if (ports.empty()) return;
    fmt::print("\n{:<20} {:<16} {:>9} {:>5}  Supports\n", "Port", "Driver", "Max frame", "NUMA");
    for (const Json& port : ports) {
        const Json& can = port.at("capabilities");
        std::string features;
        for (const char* feature : {"sets_link", "pfc", "queue_depth", "rss", "scatter"}) {
            if (can.at(feature) == true) features += fmt::format(" {}", feature);
        }
        fmt::print("{:<20} {:<16} {:>9} {:>5} {}\n", field(port, "name"), field(can, "driver"),
                   count(port, "max_frame"),
                   can.at("numa_node").is_null() ? "-" : field(can, "numa_node"),
                   features.empty() ? " -" : features);
    }
}

void print_forwarding(const Json& status) {
    if (status.contains("bridge")) {
        fmt::print("MACs: {}. Not learned, since a port had too many: {}.\n",
                   count(status["bridge"], "macs"), count(status["bridge"], "refused_macs"));
    }
    if (status.contains("router")) {
        fmt::print("Routes: {}. Neighbours: {}.\n", count(status["router"], "routes"),
                   count(status["router"], "neighbours"));
    }
    if (status.at("forwarding") != "tap") return;
    fmt::print("A tap sends nothing, so the counts say what a gateway in line would do.\n");
    if (const std::uint64_t assumed = count(status, "assumed_qps")) {
        fmt::print("QPs whose handshake was assumed: {}. In line they would be unknown_qp.\n",
                   assumed);
    }
}

void print_reasons(const Json& counts) {
    for (const VerdictInfo& info : kVerdicts) {
        const auto found = counts.find(info.name);
        if (found == counts.end()) continue;
        fmt::print("  {:>10}  {:<19}  {}\n", found->get<std::uint64_t>(), info.name, info.meaning);
    }
}

}  // namespace

void print_totals(const Json& totals) {
    const std::uint64_t consumed = count(totals, "consumed");
    fmt::print("{} frames: {} forwarded, {} dropped{}\n", count(totals, "received"),
               count(totals, "forwarded"), sum(totals.at("dropped")),
               consumed == 0 ? "" : fmt::format(", {} for the gateway itself", consumed));
    print_reasons(totals.at("dropped"));
    if (const std::uint64_t tolerated = sum(totals.at("would_drop"))) {
        fmt::print("{} of those forwarded would be dropped outside monitor mode\n", tolerated);
        print_reasons(totals.at("would_drop"));
    }
    bool first = true;
    for (const Json& row : totals.at("partitions")) {
        if (count(row, "frames") + count(row, "refused") == 0) continue;
        if (std::exchange(first, false)) {
            fmt::print("\n{:<20} {:<6} {:>12} {:>15} {:>10} {:>8} {:>8}\n", "Partition", "P_Key",
                       "Frames", "Bytes", "Refused", "NAKs", "CNPs");
        }
        fmt::print("{:<20} {:<6} {:>12} {:>15} {:>10} {:>8} {:>8}\n", field(row, "name"),
                   field(row, "pkey"), count(row, "frames"), count(row, "bytes"),
                   count(row, "refused"), count(row, "naks"), count(row, "cnps"));
    }
}

void print_group(const Json& group) {
    const auto print_member = [](const Json& member, const std::string& remark) {
        fmt::print("{:<20} {:<8} {:<12} {}\n", field(member, "guid"), field(member, "priority"),
                   field(member, "state"), remark + (member.at("in_step") ? "in step" : ""));
    };
    fmt::print("{:<20} {:<8} State\n", "Member", "Priority");
    print_member(group, group.at("reason").is_null()
                            ? "(this one) "
                            : fmt::format("(this one: {}) ", field(group, "reason")));
    for (const Json& peer : group.at("peers")) print_member(peer, "");
    if (group.at("active_active").get<bool>())
        fmt::print("The group is active-active, and this member {}.\n",
                   group.at("forwards") ? "forwards" : "does not forward");
    for (const Json& line : group.at("problems"))
        fmt::print("Problem: {}\n", printable(line.get<std::string>()));
}

void print_status(const Json& status) {
    print_totals(status);
    fmt::print("\n{:<20} {:<6} {:>12} {:>15} {:>10} {:>8}\n", "Port", "Link", "Received", "Sent",
               "Dropped", "Missed");
    for (const Json& port : status.at("ports")) {
        fmt::print("{:<20} {:<6} {:>12} {:>15} {:>10} {:>8}\n", field(port, "name"),
                   port.at("link_up").get<bool>() ? "up" : "down", count(port, "received"),
                   count(port, "sent"), sum(port.at("dropped")), count(port, "missed"));
    }
    print_capabilities(status.at("ports"));
    const double seconds = status.at("seconds").get<double>();
    fmt::print("\n{:.2f} s at {:.3f} Mpps. Connections: {}. QP entries: {}. Refusals sent: {}.\n",
               seconds, static_cast<double>(count(status, "received")) / seconds / 1e6,
               count(status, "connections"), count(status, "qps"), count(status, "originated"));
    const std::uint64_t replies = count(status, "replies_without_request");
    const std::uint64_t rtus = count(status, "rtus_without_reply");
    if (replies + rtus > 0) {
        fmt::print(
            "Replies without a request: {}. RTUs without a reply: {}. Do both directions "
            "pass this gateway?\n",
            replies, rtus);
    }
    if (const auto lost = count(status, "lost_log_lines"))
        fmt::print("Log lines lost: {}.\n", lost);
    if (const auto lost = count(status, "lost_audit_events"))
        fmt::print("Events missing from the audit log: {}.\n", lost);
    const Json& cache = status.at("flow_cache");
    fmt::print("Flow cache ({}): {} hits, {} misses, {} frames bypassed it.\n",
               field(cache, "mode"), count(cache, "hits"), count(cache, "misses"),
               count(cache, "bypassed"));
    fmt::print("Version {}, commit {}.\n", field(status, "version"), field(status, "commit"));
    print_forwarding(status);
    if (status.contains("flows")) {
        const Json& flows = status["flows"];
        fmt::print("Flows: {}. Gaps: {}. Retransmitted: {}. Frames not analysed: {}.\n",
                   count(flows, "directions"), count(flows, "gaps"), count(flows, "retransmitted"),
                   count(flows, "missed"));
    }
    for (const Json& each : status.value("impairments", Json())) {
        fmt::print("Problem: --impair {} has harmed {} good frames on purpose.\n",
                   field(each, "rule"), count(each, "frames"));
    }
    for (const std::string& line : refusals_in(status)) show("Problem: {}\n", line);
    if (status.contains("etcd"))
        fmt::print("The policy is revision {} in etcd.\n", field(status["etcd"], "revision"));
    for (const char* part : {"saved_state", "etcd", "router"}) {
        for (const Json& each : status.value(part, Json())) {
            if (each.is_string()) fmt::print("Problem: {}\n", printable(each.get<std::string>()));
        }
    }
    if (!status.contains("ha")) return;
    fmt::print("\n");
    print_group(status["ha"]);
}

std::vector<std::string> refusals_in(const Json& result) {
    std::vector<policy::Refusal> refusals;
    for (const Json& each : result.at("refused_parts"))
        refusals.push_back({each.at("part"), each.at("reason"), each.at("keeps_last_good")});
    return describe(refusals);
}

}  // namespace rocegate::app
