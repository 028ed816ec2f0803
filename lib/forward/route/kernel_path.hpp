#pragma once

#include <deque>
#include <thread>

#include "datapath/port.hpp"
#include "drivers/kernel/twin.hpp"
#include "forward/route/follower.hpp"

struct rte_mempool;

namespace rocegate::forward {

/// The thread that carries frames between the ports and their twins, so that no worker makes a
/// system call for them.
class KernelPath {
public:
    /// Each has its own limit and its own ring on each port, so a flood of one crowds out no other.
    /// The workers' ICMP errors do not go to the kernel, but leave with its frames.
    enum Class : std::uint8_t { kRouting, kNeighbours, kOther, kIcmpErrors, kClasses };
    static constexpr unsigned kRingSize = 511;
    static constexpr FairShare kRingShare{kRingSize, 448, 4};

    /// By port, and null where there is none.
    using Twins = std::vector<std::shared_ptr<const drivers::Twin>>;

    KernelPath(std::vector<datapath::Port*> ports, rte_mempool* pool, datapath::FrameBudget& budget,
               const NetlinkFollower& follower);
    ~KernelPath();

    /// Once it returns, the thread uses no other twins, and has dropped the frames for them.
    void set_twins(Twins twins);

    /// For workers. It takes a copy of the frame, and returns whether there was room.
    bool give(PortIndex port, Class kind, SenderId sender, const rte_mbuf* mbuf);
    /// For workers. The error is lost if there is no room.
    void send_icmp_error(PortIndex port, SenderId sender, std::span<const std::uint8_t> frame);
    /// Frames from the kernel that were not sent, because they were RoCE or not its own.
    std::uint64_t refused() const { return refused_.get(); }

private:
    struct Queued {
        rte_mbuf* mbuf;
        SenderId sender;
    };

    datapath::FrameRing<Queued>& ring(PortIndex port, unsigned kind) {
        return rings_[port * kClasses + kind];
    }
    bool push(PortIndex port, Class kind, SenderId sender, rte_mbuf* mbuf);
    /// Null if the ring is empty.
    rte_mbuf* pop(PortIndex port, unsigned kind);
    void run(const std::stop_token& stop);
    void take_new_twins();
    void carry_to_kernel(PortIndex port);
    void carry_from_kernel(PortIndex port);

    Twins twins_;
    std::vector<datapath::Port*> ports_;
    rte_mempool* pool_;
    const NetlinkFollower& follower_;
    std::deque<datapath::FrameRing<Queued>> rings_;
    PagedArray<std::array<std::atomic<std::uint16_t>, kClasses>> queued_by_sender_{kSenderIds};
    std::vector<pollfd> taps_;
    std::vector<PortIndex> ports_of_taps_;
    std::atomic<Twins*> new_twins_{nullptr};
    Doorbell bell_;
    Counter refused_;
    std::array<std::uint8_t, wire::kMaxFrameBytes + 1> buffer_{};
    std::jthread thread_;
};

}  // namespace rocegate::forward
