#pragma once

#include <deque>
#include <map>
#include <span>

#include "drivers/eal/pool.hpp"
#include "drivers/kernel/interface.hpp"
#include "drivers/port/port_capabilities.hpp"
#include "drivers/port/port_losses.hpp"
#include "drivers/port/port_needs.hpp"
#include "drivers/port/port_spec.hpp"
#include "wire/verdict.hpp"

struct rte_mbuf;

namespace rocegate::drivers {

/// An open Ethernet device, which is promiscuous once it has started. PortSet opens it.
class Port {
public:
    virtual ~Port() = default;
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;

    /// What its rings need of a pool.
    std::uint64_t mbufs_needed(const PortNeeds& needs) const {
        return mbufs_for(spec_, needs, rings_);
    }
    /// Makes do with fewer mbufs, before the start. Returns whether it can.
    virtual bool shorten_rings(const PortNeeds& /*needs*/) { return false; }
    /// Throws InputError.
    void start(const PortNeeds& needs, const Pool& pool);
    virtual void stop() {}
    /// Has it give up its device when it closes, so that another port can have the same.
    virtual void unplug() {}

    // For workers. Each queue has one user, and the calls return how many frames they have moved.
    virtual std::size_t receive(std::uint16_t queue, std::span<rte_mbuf*> frames) = 0;
    virtual std::size_t transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) = 0;
    /// Why the frame at which transmit() has just stopped can never leave, or `forward` if it can.
    virtual Verdict refusal(std::uint16_t /*queue*/) const { return Verdict::forward; }
    /// Whether more than half a receive queue is waiting, on a port that can tell.
    virtual bool is_backed_up(std::uint16_t /*queue*/) const { return false; }

    const PortSpec& spec() const { return spec_; }
    const PortCapabilities& capabilities() const { return capabilities_; }
    std::uint16_t rx_queues() const { return capabilities_.rx_queues; }
    std::uint16_t tx_queues() const { return capabilities_.tx_queues; }
    const Pool& pool() const { return *pool_; }
    virtual wire::Mac mac() const = 0;
    /// The longest frame that it can send now.
    std::uint32_t max_frame() const;
    virtual PortLosses losses() = 0;
    /// The driver's own counts of the pause and PFC frames that have come, by name.
    virtual std::map<std::string, std::uint64_t> pause_counters() const { return {}; }

    bool is_link_up() const;
    /// Whether it takes frames and loses them while its link is down. The others, such as memif,
    /// refuse frames until their peer is there, and those can wait.
    bool loses_frames_when_down() const { return spec_.is_nic() || !interfaces_.empty(); }
    /// Returns whether the port can do that.
    bool set_link(bool up);
    /// In bits a second. A port that does not tell counts as 10 GbE, as most virtual ones claim.
    double speed() const;
    /// Whether a kernel interface beneath it was deleted. Its link is then down for good.
    bool has_lost_interface() const;
    /// See KernelInterface::keep_up().
    virtual void keep_up();
    /// See KernelInterface::bring_up().
    void bring_up();
    /// The present names of the kernel interfaces beneath it.
    std::vector<std::string> interface_names() const;

protected:
    /// Takes over the kernel interfaces beneath it. Throws InputError.
    Port(PortSpec spec, const PortNeeds& needs, IngressFilter& filter);

    virtual void start_queues(const PortNeeds& needs) = 0;
    // For a port that has no kernel interface to ask.
    virtual bool is_own_link_up() const { return false; }
    virtual bool set_own_link(bool /*up*/) { return false; }
    virtual std::optional<unsigned> own_megabits() const { return std::nullopt; }

    PortSpec spec_;
    PortCapabilities capabilities_;
    Rings rings_;
    std::deque<KernelInterface> interfaces_;  // the spec's `interface` first, if it has one

private:
    const Pool* pool_ = nullptr;
};

}  // namespace rocegate::drivers
