#include "drivers/kernel/kernel_port.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::drivers {

KernelPort::KernelPort(PortSpec spec, const PortNeeds& needs, IngressFilter& filter)
    : Port(std::move(spec), needs, filter) {
    const unsigned count = spec_.queues.value_or(needs.options.queues.value_or(1));
    const PacketRing ring =
        PacketRing::for_mtu(interfaces_.front().mtu().value_or(0),
                            spec_.ring_slots ? spec_.ring_slots : needs.options.rx_descriptors);
    try {
        while (interfaces_.size() < count) interfaces_.emplace_back(spec_.interface);
        for (const KernelInterface& interface : interfaces_)
            queues_.push_back(std::make_unique<PacketQueue>(interface, ring));
    } catch (const std::system_error& error) {
        throw InputError("port {}: {}", quote(spec_.given), error.what());
    }
    rings_.queues = count;
    capabilities_ = {
        .driver = "net_af_packet",
        .sets_link = true,
        .scatter = true,
        .rx_queues = static_cast<std::uint16_t>(count),
        .tx_queues = static_cast<std::uint16_t>(count),
        .rx_descriptors = static_cast<std::uint16_t>(std::min<unsigned>(ring.slots(), UINT16_MAX))};
}

/// Linux waits for RCU grace periods as it closes a packet socket, and that time can be shared.
KernelPort::~KernelPort() {
    std::vector<std::jthread> closers(queues_.size());
    std::ranges::transform(queues_, closers.begin(), &PacketQueue::close_sender);
    queues_.clear();
    interfaces_.clear();
}

void KernelPort::start_queues(const PortNeeds& needs) {
    try {
        std::optional<std::uint16_t> group;
        for (const auto& queue : queues_) {
            if (queues_.size() == 1) {
                queue->start(pool().get());
            } else {
                group = queue->start_in_group(pool().get(), group);
            }
        }
    } catch (const std::system_error& error) {
        throw InputError("port {}: {}", quote(spec_.given), error.what());
    }
    if (needs.options.pfc_priorities.empty()) return;
    capabilities_.pfc = false;
    spdlog::warn("port {} has no PFC that DPDK can set, so --pfc has no effect", quote(spec_.name));
}

void KernelPort::keep_up() {
    Port::keep_up();
    for (const auto& queue : queues_) {
        if (!queue->keep_up()) continue;
        spdlog::warn(
            "port {}: Linux has stopped filling a receive ring, as it may after a long SCTP or UDP "
            "packet, so that queue is now read by system calls, which is slower",
            quote(spec_.name));
    }
}

PortLosses KernelPort::losses() {
    PortLosses sum{};
    for (const auto& queue : queues_) sum = sum + queue->losses();
    return sum;
}

}  // namespace rocegate::drivers
