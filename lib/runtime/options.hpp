#pragma once

#include "datapath/cache/mode.hpp"
#include "datapath/icrc/mode.hpp"
#include "datapath/impairment.hpp"
#include "drivers/eal/eal.hpp"
#include "flow/capacity.hpp"
#include "forward/options.hpp"

namespace rocegate::runtime {

struct Options {
    drivers::PortOptions ports;
    drivers::EalOptions eal;
    forward::Mode forwarding = forward::Mode::pairs;
    forward::BridgeOptions bridge;
    bool requires_handshakes = false;  // of a tap
    bool decapsulates = false;         // a tap
    bool analyses_flows = false;
    std::size_t max_flows = 1U << 17U;
    std::vector<std::string> trunks;
    bool monitor = false;
    bool propagates_links = true;
    datapath::IcrcMode icrc;
    datapath::FlowCacheMode flow_cache = datapath::FlowCacheMode::automatic;
    std::vector<datapath::Impairment> impairments;
    bool spin = false;
    bool has_control_socket = false;  // so ports can be added
    std::size_t table_capacity = flow::kDefaultCapacity;
};

}  // namespace rocegate::runtime
