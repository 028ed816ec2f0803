#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "conntrack/statistics.hpp"
#include "datapath/totals.hpp"
#include "drivers/port/port_capabilities.hpp"
#include "drivers/port/port_losses.hpp"
#include "fleet/policy_status.hpp"
#include "forward/options.hpp"
#include "ha/status.hpp"
#include "persist/save_status.hpp"
#include "policy/refusal.hpp"
#include "runtime/added_port.hpp"
#include "runtime/flow_status.hpp"

namespace rocegate::runtime {

/// All counters and gauges of a gateway at one moment.
struct Status {
    struct Port {
        std::string name;
        std::string device;  // as the operator gave it
        std::optional<AddedPort> added;
        std::string problem;  // why it waits for its device
        bool is_replay = false;
        bool link_up = false;
        datapath::Totals totals;  // of what came in by it
        std::uint64_t sent = 0;
        drivers::PortLosses losses{};
        std::uint32_t max_frame = 0;
        drivers::PortCapabilities capabilities;
    };
    struct Worker {
        datapath::Totals totals;
        double busy_seconds = 0;
    };
    struct Partition {
        std::string name;
        std::uint16_t number = 0;
        datapath::PartitionTotals totals;
        std::uint64_t qps = 0;
        std::string network;  // empty for the default network
    };
    struct Impairment {
        std::string rule;
        std::uint64_t frames;
    };
    struct FlowCache {
        std::string_view mode;
        std::uint64_t hits = 0;
        std::uint64_t misses = 0;
        std::uint64_t bypassed = 0;
    };
    struct Bridge {
        std::uint64_t macs;
        std::uint64_t refused_macs;
    };
    struct Router {
        std::uint64_t routes;
        std::uint64_t neighbours;
        std::uint64_t netlink_overruns;
        std::uint64_t refused_from_kernel;
        std::string error;
        std::string warning;
    };

    std::string_view role() const { return is_master ? "master" : "standby"; }
    std::string_view mode() const { return monitors ? "monitor" : "enforce"; }

    double seconds = 0;
    bool is_master = true;
    forward::Mode forwarding = forward::Mode::pairs;
    std::string icrc;
    FlowCache flow_cache;
    std::vector<Impairment> impairments;
    std::optional<FlowStatus> flows;
    std::optional<Bridge> bridge;
    std::optional<Router> router;
    std::optional<persist::SaveStatus> saving;
    std::optional<ha::GroupStatus> group;
    std::optional<fleet::PolicyStatus> etcd;
    std::vector<policy::Refusal> refused_parts;
    conntrack::Statistics conntrack;
    datapath::Totals totals;
    std::uint64_t originated = 0;
    std::uint64_t tunnelled_roce = 0;
    std::vector<Port> ports;
    std::vector<Worker> workers;
    std::vector<Partition> partitions;
    bool monitors = false;
    std::uint32_t policy_generation = 0;
    std::uint64_t failed_reloads = 0;
    std::uint64_t qps = 0;
    std::uint64_t qp_capacity = 0;
    std::uint64_t connections = 0;
    std::uint64_t half_open = 0;
    std::uint64_t disconnecting = 0;  // revoked connections whose hosts are being told
    std::uint64_t mbufs_in_use = 0;
    std::uint64_t lost_log_lines = 0;
    std::uint64_t lost_audit_events = 0;
};

nlohmann::ordered_json to_json(const Status& status);
nlohmann::ordered_json to_json(const std::vector<policy::Refusal>& refusals);
/// What the port is, without its counters.
nlohmann::ordered_json to_json(const Status::Port& port);

}  // namespace rocegate::runtime
