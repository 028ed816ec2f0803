#pragma once

#include <memory>
#include <vector>

#include "drivers/kernel/packet_queue.hpp"
#include "drivers/port/port.hpp"

namespace rocegate::drivers {

/// A kernel interface, by packet sockets. It is no Ethernet device of DPDK's, so their limit in
/// number does not apply.
class KernelPort final : public Port {
public:
    /// Throws InputError.
    KernelPort(PortSpec spec, const PortNeeds& needs, IngressFilter& filter);
    ~KernelPort() override;

    std::size_t receive(std::uint16_t queue, std::span<rte_mbuf*> frames) override {
        return queues_[queue]->receive(frames);
    }
    std::size_t transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) override {
        return queues_[queue]->transmit(frames);
    }
    Verdict refusal(std::uint16_t queue) const override { return queues_[queue]->refusal(); }

    wire::Mac mac() const override { return interfaces_.front().mac(); }
    PortLosses losses() override;
    void keep_up() override;

private:
    void start_queues(const PortNeeds& needs) override;

    std::vector<std::unique_ptr<PacketQueue>> queues_;
};

}  // namespace rocegate::drivers
