#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rocegate::drivers {

/// What a port can do and how it was set up, found once when it starts.
struct PortCapabilities {
    std::string driver;
    std::optional<int> numa_node;
    bool sets_link = false;
    /// Whether the driver took the priorities. Unknown unless --pfc asked for some.
    std::optional<bool> pfc;
    /// Whether it can tell, cheaply, how full a receive queue is.
    bool queue_depth = false;
    bool rss = false;
    bool scatter = false;
    std::uint16_t rx_queues = 1;
    std::uint16_t tx_queues = 1;
    std::uint16_t rx_descriptors = 0;
    std::uint16_t tx_descriptors = 0;
};

}  // namespace rocegate::drivers
