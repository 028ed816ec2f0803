#pragma once

#include "drivers/port/ethdev_port.hpp"

namespace rocegate::drivers {

/// A link to another process through shared memory. It keeps the peer's leaving from crashing
/// either side, which DPDK's driver does not.
class MemifPort final : public EthdevPort {
public:
    using EthdevPort::EthdevPort;

    std::size_t receive(std::uint16_t queue, std::span<rte_mbuf*> frames) override;
    std::size_t transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) override;

private:
    void start_queues(const PortNeeds& needs) override;
};

}  // namespace rocegate::drivers
