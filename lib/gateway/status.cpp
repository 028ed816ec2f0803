#include "gateway/status.hpp"

#include <fmt/core.h>

#include "datapath/tally_json.hpp"

namespace rocegate::gateway {

Json to_json(const Status& status) {
    Json json{{"seconds", status.seconds}};
    json.update(to_json(status.tally));
    json.update({{"role", "master"},
                 {"mode", status.monitors ? "monitor" : "enforce"},
                 {"originated", status.originated},
                 {"policy_generation", status.policy_generation},
                 {"failed_reloads", status.failed_reloads},
                 {"qps", status.qps},
                 {"qp_capacity", status.qp_capacity},
                 {"connections", status.connections},
                 {"half_open", status.half_open},
                 {"mbufs_in_use", status.mbufs_in_use}});
    Json& ports = json["ports"] = Json::array();
    for (const auto& port : status.ports) {
        Json& item = ports.emplace_back(Json{{"name", port.name}, {"link_up", port.link_up}});
        item.update(to_json(port.tally));
        item.update({{"sent", port.sent},
                     {"missed", port.losses.missed},
                     {"receive_errors", port.losses.receive_errors},
                     {"send_errors", port.losses.send_errors}});
    }
    Json& workers = json["workers"] = Json::array();
    for (const auto& worker : status.workers) {
        workers.emplace_back(to_json(worker.tally))["busy_seconds"] = worker.busy_seconds;
    }
    Json& partitions = json["partitions"] = Json::array();
    for (const auto& partition : status.partitions) {
        partitions.emplace_back(to_json(partition.name, partition.number, partition.tally))["qps"] =
            partition.qps;
    }
    return json;
}

}  // namespace rocegate::gateway
