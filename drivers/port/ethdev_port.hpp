#pragma once

#include <string_view>
#include <vector>

#include "drivers/port/port.hpp"

struct rte_eth_dev_info;

namespace rocegate::drivers {

/// One of DPDK's Ethernet devices. ethdev_setup.cpp opens it.
class EthdevPort : public Port {
public:
    /// Throws InputError.
    EthdevPort(PortSpec spec, const PortNeeds& needs, IngressFilter& filter);
    ~EthdevPort() override;

    bool shorten_rings(const PortNeeds& needs) override;
    void stop() override;
    void unplug() override { is_unplugged_ = true; }

    std::size_t receive(std::uint16_t queue, std::span<rte_mbuf*> frames) override;
    std::size_t transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) override;
    bool is_backed_up(std::uint16_t queue) const override;

    wire::Mac mac() const override;
    PortLosses losses() override { return losses_.read(); }
    std::map<std::string, std::uint64_t> pause_counters() const override;

protected:
    std::uint16_t id() const { return id_; }
    void start_queues(const PortNeeds& needs) override;
    bool is_own_link_up() const override;

private:
    bool set_own_link(bool up) override;
    std::optional<unsigned> own_megabits() const override;

    void attach();
    void close();
    void configure(const rte_eth_dev_info& info, const PortNeeds& needs);
    std::uint16_t choose_mtu(const rte_eth_dev_info& info, std::optional<unsigned> wanted);
    void require_chains(const rte_eth_dev_info& info) const;
    void size_rings(const rte_eth_dev_info& info, const PortNeeds& needs);
    void find_capabilities();
    void enable_pfc(const std::vector<unsigned>& priorities);
    void check(int result, std::string_view doing) const;

    std::uint16_t id_ = 0;
    bool stopped_ = true;
    bool is_unplugged_ = true;  // until it has started
    LossCounters losses_;
};

}  // namespace rocegate::drivers
