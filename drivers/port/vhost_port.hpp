#pragma once

#include <rte_ethdev.h>

#include <atomic>

#include "drivers/port/ethdev_port.hpp"

namespace rocegate::drivers {

/// A virtual machine, by vhost-user. Its driver may enable fewer queues than the port has, and
/// always enables the first, so the frames for the others go there.
class VhostPort final : public EthdevPort {
public:
    /// Throws InputError.
    VhostPort(PortSpec spec, const PortNeeds& needs, IngressFilter& filter);
    ~VhostPort() override;

    std::size_t transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) override;

private:
    static int on_event(std::uint16_t id, rte_eth_event_type event, void* self, void* detail);

    std::vector<std::atomic<bool>> is_enabled_;  // by transmit queue
    std::atomic_flag is_first_queue_in_use_;
};

}  // namespace rocegate::drivers
