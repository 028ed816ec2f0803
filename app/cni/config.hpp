#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"

namespace rocegate::cni {

/// The plugin's keys in a network's configuration. None of them names a program or a place to
/// write to, since the plugin runs as root.
struct Config {
    std::string policy;
    std::string control = "/run/rocegate/control";
    std::optional<std::string> tenant;
    std::string tenant_prefix = "k8s-";
    std::vector<std::string> joins;
    std::optional<std::string> network;
    std::optional<std::string> uplink;
    std::optional<unsigned> vlan;
    unsigned mtu = 1500;
    unsigned timeout = 30;
    unsigned expect = 1;
    /// As `rocegate` takes them.
    std::vector<std::string> etcd_options;
};

// These throw Error.
Config read_config(const Json& json);
std::string network_name(const Json& json);

}  // namespace rocegate::cni
