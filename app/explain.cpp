#include <fmt/core.h>

#include "admin/store.hpp"
#include "app/commands.hpp"
#include "app/rows.hpp"
#include "base/printable.hpp"
#include "mgmt/connection.hpp"
#include "mgmt/diagnosis/explanation.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::app {

namespace {

void print_egress(const Json& egress) {
    fmt::print("  {:<12} {}{}\n", "way out", !egress.at("reason").is_null() ? "none: " : "",
               field(egress, "why"));
    for (const Json& hop : egress.at("hops")) fmt::print("  {:<12} {}\n", "", hop_line(hop));
}

/// The policy of a file has the first word, and the gateway's ports and tables the last.
void add_egress(const Json& egress, Json& answer) {
    answer["way_out"] = egress;
    if (answer.at("verdict") != "forward" || egress.at("reason").is_null()) return;
    answer.update({{"verdict", "drop"}, {"reason", egress["reason"]}, {"pkey_index", Json()}});
    answer["lines"][0] = fmt::format("drop: {}: the policy allows it, but there is no way out",
                                     field(egress, "reason"));
}

}  // namespace

int explain(const ExplainOptions& options) {
    Json request{
        {"command", "explain"}, {"source", options.source}, {"destination", options.destination}};
    if (options.network) request["network"] = *options.network;
    if (options.pkey) request["pkey"] = *options.pkey;
    if (options.service) request["service"] = *options.service;
    if (options.qpn) request["qpn"] = *options.qpn;
    if (options.is_other_ip) request["other"] = true;
    if (options.port) request["port"] = *options.port;
    if (options.vlan) request["vlan"] = *options.vlan;
    if (options.vni) request["vni"] = *options.vni;
    if (options.mac) request["mac"] = *options.mac;
    Json answer;
    if (options.policy) {
        const auto policy = admin::load_policy(*options.policy, options.etcd);
        const mgmt::Question question(*policy, request);
        answer = mgmt::explain(policy, question);
        // The gateway's policy may not know the names.
        request["source"] = question.source.to_string();
        request["destination"] = question.destination.to_string();
        if (answer.contains("network")) request["network"] = answer["network"];
    }
    if (options.control) {
        const Json live = mgmt::Connection::to(*options.control).call(request);
        // What reaches the machine itself depends on bindings, but not on partitions.
        if (options.policy &&
            (live.at("verdict") != "local" || answer.at("reason") == "spoofed_source")) {
            add_egress(live.at("way_out"), answer);
        } else {
            answer = live;
        }
    }

    const Json lines = answer.at("lines");
    answer.erase("lines");
    if (options.json) {
        fmt::print("{}\n", to_line(answer));
    } else {
        for (const Json& line : lines) fmt::print("{}\n", printable(line.get<std::string>()));
        if (answer.contains("way_out")) print_egress(answer["way_out"]);
    }
    return answer.at("verdict") != "drop" ? kSuccess : kNegative;
}

}  // namespace rocegate::app
