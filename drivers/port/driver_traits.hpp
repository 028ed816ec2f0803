#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rocegate::drivers {

/// What a DPDK driver does not say of itself, as read from its source.
struct DriverTraits {
    std::string_view prefix;  // of its name
    /// It takes its MTU only from rte_eth_dev_set_mtu(), which sets that of its kernel interface.
    bool has_kernel_mtu = false;
    /// It answers a question about one descriptor by walking the whole completion queue.
    bool has_costly_depth = false;
    bool has_aggregation_ring = false;
    /// The longest receive ring that it gets unless the operator asks for more.
    unsigned most_rx_descriptors = UINT16_MAX;
    /// What is left to do for a lossless priority.
    std::string_view pfc_advice;
    /// The extended statistics that count losses which the basic ones leave out.
    std::array<const char*, 1> missed{};
    std::array<const char*, 3> receive_errors{};
    std::array<const char*, 2> send_errors{};
};

const DriverTraits& traits_of(std::string_view driver);

}  // namespace rocegate::drivers
