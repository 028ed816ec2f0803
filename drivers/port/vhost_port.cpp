#include "drivers/port/vhost_port.hpp"

#include <rte_eth_vhost.h>

#include <thread>

namespace rocegate::drivers {

namespace {
constexpr std::array kVhostEvents{RTE_ETH_EVENT_QUEUE_STATE, RTE_ETH_EVENT_INTR_LSC};
}  // namespace

VhostPort::VhostPort(PortSpec spec, const PortNeeds& needs, IngressFilter& filter)
    : EthdevPort(std::move(spec), needs, filter), is_enabled_(tx_queues()) {
    for (const auto event : kVhostEvents)
        rte_eth_dev_callback_register(id(), event, on_event, this);
    // The machine may have connected already.
    on_event(id(), RTE_ETH_EVENT_QUEUE_STATE, this, nullptr);
}

VhostPort::~VhostPort() {
    for (const auto event : kVhostEvents) {
        while (rte_eth_dev_callback_unregister(id(), event, on_event, this) == -EAGAIN)
            std::this_thread::yield();
    }
}

/// It runs on the thread of DPDK's vhost library.
int VhostPort::on_event(std::uint16_t id, rte_eth_event_type event, void* self, void* /*detail*/) {
    auto& is_enabled = static_cast<VhostPort*>(self)->is_enabled_;
    // The driver forgets the queues' states without a word when the machine goes.
    if (rte_eth_link link{}; event == RTE_ETH_EVENT_INTR_LSC &&
                             rte_eth_link_get_nowait(id, &link) == 0 &&
                             link.link_status == RTE_ETH_LINK_DOWN) {
        for (auto& each : is_enabled) each = false;
    }
    for (rte_eth_vhost_queue_event change{}; rte_eth_vhost_get_queue_event(id, &change) == 0;) {
        if (!change.rx && change.queue_id < is_enabled.size())
            is_enabled[change.queue_id] = change.enable;
    }
    return 0;
}

std::size_t VhostPort::transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) {
    if (tx_queues() == 1 || (queue != 0 && is_enabled_[queue].load(std::memory_order_relaxed)))
        return EthdevPort::transmit(queue, frames);
    // A worker never waits for another. Its frames stay in its backlog until the next round.
    if (is_first_queue_in_use_.test_and_set(std::memory_order_acquire)) return 0;
    const std::size_t sent = EthdevPort::transmit(0, frames);
    is_first_queue_in_use_.clear(std::memory_order_release);
    return sent;
}

}  // namespace rocegate::drivers
