#pragma once

#include <atomic>
#include <memory>

#include "datapath/port.hpp"
#include "drivers/port/port.hpp"

namespace rocegate::runtime {

/// What the workers know by a port's number. Its device may go, and another take its place.
class PortSlot final : public datapath::Port {
public:
    explicit PortSlot(Budgets& budgets) : datapath::Port(budgets) {
        loses_frames_.set(true);
        longest_sent_.set(wire::kMaxFrameBytes);
    }

    std::size_t receive(std::uint16_t queue, std::span<rte_mbuf*> frames) override {
        drivers::Port* device = published_.load(std::memory_order_acquire);
        return device == nullptr ? 0 : device->receive(queue, frames);
    }
    std::size_t transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) override {
        drivers::Port* device = published_.load(std::memory_order_acquire);
        return device == nullptr || loses_frames_.get() ? 0 : device->transmit(queue, frames);
    }
    Verdict refusal(std::uint16_t queue) const override;
    bool is_backed_up(std::uint16_t queue) const override;
    bool is_link_down() const override { return loses_frames_.get(); }
    bool is_replay() const override { return is_replay_.get(); }
    std::uint32_t longest_received() const override { return longest_received_.get(); }
    std::uint32_t longest_sent() const override { return longest_sent_.get(); }

    // For the holder of PortTable's lock.
    drivers::Port* device() const { return device_.get(); }
    void attach(std::unique_ptr<drivers::Port> device);
    /// Workers may use the device until their next quiescent state.
    std::unique_ptr<drivers::Port> detach();
    /// Takes in the device's link and MTU, and returns whether the link is up.
    bool read_link();

private:
    std::unique_ptr<drivers::Port> device_;
    std::atomic<drivers::Port*> published_{nullptr};
    Relaxed<bool> loses_frames_;
    Relaxed<bool> is_replay_;
    Relaxed<std::uint32_t> longest_received_;
    Relaxed<std::uint32_t> longest_sent_;
};

}  // namespace rocegate::runtime
