#pragma once

#include <span>

#include "base/port_index.hpp"
#include "datapath/forwarded.hpp"
#include "datapath/frame_ring.hpp"
#include "datapath/own_frame.hpp"
#include "wire/frame.hpp"
#include "wire/verdict.hpp"

struct rte_mbuf;

namespace rocegate::datapath {

/// A permitted frame that waits for a transmit queue.
struct QueuedFrame {
    rte_mbuf* mbuf;
    wire::Frame frame;
    PortIndex account;  // its row of counters
    ForwardedFrame forwarded;

    static QueuedFrame of(const Burst& burst, std::size_t index) {
        return {burst.mbufs[index], burst.slots[index].frame, burst.account,
                ForwardedFrame::of(burst, index)};
    }
};

/// A port as the workers see it. Each call is for a whole burst, and each queue has one user.
class Port {
public:
    static constexpr unsigned kKernelFrames = 256;
    static constexpr unsigned kHandedOver = 1024;

    struct Budgets {
        FrameBudget between_workers;
        FrameBudget with_kernel;
    };

    explicit Port(Budgets& budgets)
        : kernel_frames(kKernelFrames, Producers::one, budgets.with_kernel),
          handed_over(kHandedOver, Producers::many, budgets.between_workers) {}
    virtual ~Port() = default;

    /// Each returns how many frames it has moved.
    virtual std::size_t receive(std::uint16_t queue, std::span<rte_mbuf*> frames) = 0;
    virtual std::size_t transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) = 0;
    /// Why the frame at which transmit() has just stopped can never leave, or `forward` if it can.
    virtual Verdict refusal(std::uint16_t queue) const = 0;

    /// Whether more than half of a receive queue is waiting.
    virtual bool is_backed_up(std::uint16_t queue) const = 0;
    /// While it is, transmit() takes nothing.
    virtual bool is_link_down() const = 0;
    /// Whether it receives from a capture file.
    virtual bool is_replay() const = 0;
    virtual std::uint32_t longest_received() const = 0;
    virtual std::uint32_t longest_sent() const = 0;

    // The worker that has transmit queue 0 empties these rings.
    Ring<OwnFrame> cm_frames{1024};    // from the control core
    Ring<OwnFrame> group_frames{511};  // from the election
    /// Where ports do not pair up, the gateway's own frames go through the forward stage.
    Ring<OwnFrame> unrouted_frames{1024, Producers::many};
    /// From a router's kernel. They overtake the backlog, so that no flood can end a BGP session.
    FrameRing<rte_mbuf*> kernel_frames;
    /// From workers that have no transmit queue on this port.
    FrameRing<QueuedFrame> handed_over;
    /// Whether a worker does empty them. Only the control core may change this once it runs.
    bool is_served = true;
};

}  // namespace rocegate::datapath
