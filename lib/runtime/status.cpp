#include "runtime/status.hpp"

#include <fmt/core.h>

#include "datapath/totals_json.hpp"
#include "version/version.hpp"

namespace rocegate::runtime {

namespace {

Json text_or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

Json json_of(const drivers::PortCapabilities& can) {
    return {{"driver", can.driver},
            {"numa_node", can.numa_node ? Json(*can.numa_node) : Json()},
            {"sets_link", can.sets_link},
            {"pfc", can.pfc ? Json(*can.pfc) : Json()},
            {"queue_depth", can.queue_depth},
            {"rss", can.rss},
            {"scatter", can.scatter},
            {"rx_queues", can.rx_queues},
            {"tx_queues", can.tx_queues},
            {"rx_descriptors", can.rx_descriptors},
            {"tx_descriptors", can.tx_descriptors}};
}

Json json_of(const persist::SaveStatus& saving) {
    return {{"restored", saving.restored},
            {"refused", saving.refused},
            {"damage", text_or_null(saving.damage)},
            {"error", text_or_null(saving.error)}};
}

Json json_of(const fleet::PolicyStatus& policy_status) {
    return {{"revision", policy_status.revision},
            {"outage", text_or_null(policy_status.outage)},
            {"refusal", text_or_null(policy_status.refusal)},
            {"cache_error", text_or_null(policy_status.cache_error)}};
}

Json json_of(const FlowStatus& flows) {
    Json json{{"directions", flows.directions}, {"missed", flows.missed}};
    for (const auto& kind : analysis::kCountKinds) json[kind.name] = flows.totals.*kind.count;
    return json;
}

Json json_of(const Status::Router& router) {
    return {{"routes", router.routes},
            {"neighbours", router.neighbours},
            {"netlink_overruns", router.netlink_overruns},
            {"refused_from_kernel", router.refused_from_kernel},
            {"error", text_or_null(router.error)},
            {"warning", text_or_null(router.warning)}};
}

Json json_of(const ha::MemberStatus& member) {
    return {{"guid", member.rank.guid.to_string()},
            {"priority", member.rank.priority},
            {"listen", member.listen},
            {"state", name_of(member.state)},
            {"in_step", member.is_in_step}};
}

Json json_of(const ha::GroupStatus& group) {
    Json json = json_of(group.self);
    json.update({{"reason", text_or_null(group.unfitness)},
                 {"active_active", group.is_active},
                 {"forwards", group.forwards},
                 {"takeovers", group.takeovers},
                 {"problems", group.problems}});
    Json& peers = json["peers"] = Json::array();
    for (const ha::MemberStatus& peer : group.peers)
        peers.emplace_back(json_of(peer))["same_policy"] = peer.has_same_policy;
    return json;
}

}  // namespace

Json to_json(const Status::Port& port) {
    const AddedPort added = port.added.value_or(AddedPort{});
    return {{"name", port.name},
            {"link_up", port.link_up},
            {"device", port.device},
            {"added", port.added.has_value()},
            {"access", text_or_null(added.access.value_or(""))},
            {"vlans", text_or_null(added.vlans.value_or(""))},
            {"waiting", text_or_null(port.problem)}};
}

Json to_json(const std::vector<policy::Refusal>& refusals) {
    Json rows = Json::array();
    for (const policy::Refusal& each : refusals) {
        rows.push_back({{"part", each.part},
                        {"reason", each.reason},
                        {"keeps_last_good", each.keeps_last_good}});
    }
    return rows;
}

Json to_json(const Status& status) {
    Json json{{"seconds", status.seconds}};
    json.update(to_json(status.totals));
    json.update({{"version", build_version()},
                 {"commit", build_commit()},
                 {"role", status.role()},
                 {"mode", status.mode()},
                 {"originated", status.originated},
                 {"tunnelled_roce", status.tunnelled_roce},
                 {"policy_generation", status.policy_generation},
                 {"failed_reloads", status.failed_reloads},
                 {"refused_parts", to_json(status.refused_parts)},
                 {"qps", status.qps},
                 {"qp_capacity", status.qp_capacity},
                 {"connections", status.connections},
                 {"half_open", status.half_open},
                 {"mbufs_in_use", status.mbufs_in_use},
                 {"lost_log_lines", status.lost_log_lines},
                 {"lost_audit_events", status.lost_audit_events},
                 {"replies_without_request", status.conntrack.replies_without_request},
                 {"rtus_without_reply", status.conntrack.rtus_without_reply},
                 {"disconnecting", status.disconnecting},
                 {"unanswered_disconnects", status.conntrack.unanswered_disconnects},
                 {"evictions", status.conntrack.evictions},
                 {"assumed_qps", status.conntrack.assumed_qps},
                 {"icrc", status.icrc},
                 {"forwarding", name_of(status.forwarding)}});
    const Status::FlowCache& cache = status.flow_cache;
    json["flow_cache"] = {{"mode", cache.mode},
                          {"hits", cache.hits},
                          {"misses", cache.misses},
                          {"bypassed", cache.bypassed}};
    for (const auto& [rule, frames] : status.impairments)
        json["impairments"].push_back({{"rule", rule}, {"frames", frames}});
    if (status.flows) json["flows"] = json_of(*status.flows);
    if (const auto& bridge = status.bridge)
        json["bridge"] = {{"macs", bridge->macs}, {"refused_macs", bridge->refused_macs}};
    if (status.router) json["router"] = json_of(*status.router);
    if (status.etcd) json["etcd"] = json_of(*status.etcd);
    if (status.saving) json["saved_state"] = json_of(*status.saving);
    if (status.group) json["ha"] = json_of(*status.group);
    Json& ports = json["ports"] = Json::array();
    for (const auto& port : status.ports) {
        Json& item = ports.emplace_back(to_json(port));
        item.update(to_json(port.totals));
        item.update({{"sent", port.sent},
                     {"missed", port.losses.missed},
                     {"receive_errors", port.losses.receive_errors},
                     {"send_errors", port.losses.send_errors},
                     {"max_frame", port.max_frame},
                     {"capabilities", json_of(port.capabilities)}});
    }
    Json& workers = json["workers"] = Json::array();
    for (const auto& worker : status.workers) {
        workers.emplace_back(to_json(worker.totals))["busy_seconds"] = worker.busy_seconds;
    }
    Json& partitions = json["partitions"] = Json::array();
    for (const auto& partition : status.partitions) {
        partitions.emplace_back(
            to_json(partition.name, partition.number, partition.totals))["qps"] = partition.qps;
        if (!partition.network.empty()) partitions.back()["network"] = partition.network;
    }
    return json;
}

}  // namespace rocegate::runtime
