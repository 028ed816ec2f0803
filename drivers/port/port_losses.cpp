#include "drivers/port/port_losses.hpp"

#include <rte_ethdev.h>

#include <span>

namespace rocegate::drivers {

LossCounters::LossCounters(std::uint16_t port, const DriverTraits& traits) : port_(port) {
    const auto find = [&](std::span<const char* const> names, std::uint64_t PortLosses::*sum) {
        for (const char* name : names) {
            std::uint64_t id = 0;
            if (name == nullptr || rte_eth_xstats_get_id_by_name(port, name, &id) != 0) continue;
            xstat_ids_.push_back(id);
            xstat_sums_.push_back(sum);
        }
    };
    find(traits.missed, &PortLosses::missed);
    find(traits.receive_errors, &PortLosses::receive_errors);
    find(traits.send_errors, &PortLosses::send_errors);
}

PortLosses LossCounters::read() const {
    rte_eth_stats stats{};
    rte_eth_stats_get(port_, &stats);
    PortLosses losses{stats.imissed + stats.rx_nombuf, stats.ierrors, stats.oerrors};
    std::vector<std::uint64_t> values(xstat_ids_.size());
    if (values.empty() || rte_eth_xstats_get_by_id(port_, xstat_ids_.data(), values.data(),
                                                   static_cast<unsigned>(values.size())) < 0)
        return losses;
    for (std::size_t i = 0; i < values.size(); ++i) losses.*xstat_sums_[i] += values[i];
    return losses;
}

}  // namespace rocegate::drivers
