#include "drivers/port/driver_traits.hpp"

#include <algorithm>

namespace rocegate::drivers {

namespace {

constexpr std::string_view kVfAdvice =
    "PFC belongs to the physical function; set it there with dcb";

/// The first that matches counts, and the last matches every driver.
constexpr auto kTraits = std::to_array<DriverTraits>({
    {.prefix = "mlx5",
     .has_kernel_mtu = true,
     .has_costly_depth = true,
     .pfc_advice = "set it on the kernel interface with mlnx_qos --pfc, and give the port "
                   "delay_drop=1 so that a full queue pauses the sender",
     .missed = {"rx_phy_discard_packets"},
     .receive_errors = {"rx_phy_crc_errors", "rx_phy_in_range_len_errors", "rx_phy_symbol_errors"},
     .send_errors = {"tx_phy_discard_packets", "tx_phy_errors"}},
    {.prefix = "net_mlx4", .has_kernel_mtu = true},
    {.prefix = "net_bnxt",
     .has_aggregation_ring = true,
     .pfc_advice = "only the NIC's firmware can set it, by DCBX with the switch"},
    {.prefix = "net_i40e",
     .pfc_advice = "only the NIC's firmware can set it, by DCBX with the switch"},
    {.prefix = "net_iavf", .pfc_advice = kVfAdvice},
    {.prefix = "net_ice", .pfc_advice = "the gateway sets up no traffic classes, so rely on ECN"},
    {.prefix = "net_ixgbe_vf", .pfc_advice = kVfAdvice},
    {.prefix = "net_ixgbe",
     .pfc_advice = "all priorities share one buffer, since the gateway sets up no traffic "
                   "classes, so none is lossless by itself"},
    // QEMU's model receives nothing into a ring of the driver's greatest size.
    {.prefix = "net_vmxnet3", .most_rx_descriptors = 2048},
    {.prefix = ""},
});

}  // namespace

const DriverTraits& traits_of(std::string_view driver) {
    return *std::ranges::find_if(
        kTraits, [&](const DriverTraits& traits) { return driver.starts_with(traits.prefix); });
}

}  // namespace rocegate::drivers
