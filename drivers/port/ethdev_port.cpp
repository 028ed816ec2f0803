#include "drivers/port/ethdev_port.hpp"

#include <rte_bus_vdev.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <utility>

namespace rocegate::drivers {

EthdevPort::~EthdevPort() {
    EthdevPort::stop();
    close();
}

void EthdevPort::stop() {
    if (!std::exchange(stopped_, true)) rte_eth_dev_stop(id_);
}

/// A representor's device is its NIC, which other ports still use.
void EthdevPort::close() {
    rte_eth_dev_close(id_);
    if (is_unplugged_ && !spec_.is_nic()) rte_vdev_uninit(spec_.device.c_str());
}

std::size_t EthdevPort::receive(std::uint16_t queue, std::span<rte_mbuf*> frames) {
    return rte_eth_rx_burst(id_, queue, frames.data(), static_cast<std::uint16_t>(frames.size()));
}

std::size_t EthdevPort::transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) {
    return rte_eth_tx_burst(id_, queue, frames.data(), static_cast<std::uint16_t>(frames.size()));
}

bool EthdevPort::is_backed_up(std::uint16_t queue) const {
    return capabilities_.queue_depth &&
           rte_eth_rx_descriptor_status(id_, queue, capabilities_.rx_descriptors / 2) ==
               RTE_ETH_RX_DESC_DONE;
}

wire::Mac EthdevPort::mac() const {
    rte_ether_addr address{};
    rte_eth_macaddr_get(id_, &address);
    return wire::load_raw<wire::Mac>(&address);
}

std::map<std::string, std::uint64_t> EthdevPort::pause_counters() const {
    const auto count =
        static_cast<unsigned>(std::max(0, rte_eth_xstats_get_names(id_, nullptr, 0)));
    std::vector<rte_eth_xstat_name> names(count);
    std::vector<rte_eth_xstat> values(count);
    std::map<std::string, std::uint64_t> counters;
    if (rte_eth_xstats_get_names(id_, names.data(), count) != static_cast<int>(count) ||
        rte_eth_xstats_get(id_, values.data(), count) != static_cast<int>(count))
        return counters;
    for (const rte_eth_xstat& each : values) {
        const std::string name = names.at(each.id).name;
        const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
        if (name.starts_with("rx") && (has("xoff") || has("pause") || has("pfc")))
            counters[name] = each.value;
    }
    return counters;
}

bool EthdevPort::is_own_link_up() const {
    rte_eth_link link{};
    return rte_eth_link_get_nowait(id_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

bool EthdevPort::set_own_link(bool up) {
    return (up ? rte_eth_dev_set_link_up(id_) : rte_eth_dev_set_link_down(id_)) == 0;
}

std::optional<unsigned> EthdevPort::own_megabits() const {
    rte_eth_link link{};
    const bool is_known = rte_eth_link_get_nowait(id_, &link) == 0 && link.link_speed != 0 &&
                          link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
    return is_known ? std::optional<unsigned>(link.link_speed) : std::nullopt;
}

}  // namespace rocegate::drivers
