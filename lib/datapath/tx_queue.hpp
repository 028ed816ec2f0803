#pragma once

#include <optional>

#include "datapath/counters.hpp"
#include "datapath/port.hpp"
#include "datapath/punt_queue.hpp"
#include "datapath/rate/delay_queues.hpp"

struct rte_mempool;

namespace rocegate::datapath {

/// One transmit queue of a port, with a backlog for the frames that it does not take at once. RoCE
/// suffers more from a loss than from a delay, so those wait, but not for ever.
class TxQueue {
public:
    /// A burst, and every frame that may come back from the punt queue or a rate's queues while
    /// the burst waits.
    static constexpr std::size_t kLongestBacklog =
        kBurst + PuntQueue::kCapacity + DelayQueues::kCapacity;

    /// For a queue that many ports feed. They do not wait for it, so it drops beyond this.
    static constexpr std::size_t kSharedBacklog = 1024;
    /// For all such queues of a worker together. Each may hold as much as is left for the others.
    static constexpr std::size_t kAllSharedBacklogs = 4096;

    enum class Feed : std::uint8_t {
        peer,
        replay,  // its peer reads a file, so it can wait longer
        many,
    };

    /// What a worker's queues have in common.
    struct Context {
        rte_mempool* pool;  // for the frames that the gateway makes
        Counters& counters;
        std::size_t waiting = 0;  // in the shared backlogs
    };

    TxQueue(Port& port, PortIndex port_index, std::uint16_t number, Feed feed, Context& context);

    Port& port() const { return port_; }
    PortIndex port_index() const { return port_index_; }
    bool has_backlog() const { return backlog_size_ != 0; }

    /// Sends a whole burst, behind the backlog.
    void send(Burst& burst);
    /// Adds a frame to the backlog, or drops it if that is full.
    void enqueue(const QueuedFrame& frame);
    /// Sends what it can of the backlog, and then of the port's rings if this is queue 0. Returns
    /// whether anything has left.
    bool flush();
    void send_group_frames(Time now);
    /// Drops all that flush() would send.
    void discard(Verdict reason);

private:
    bool send_backlog();
    /// Returns how many of the frames have left. `next` is set to the reason if one more is done
    /// with, because the port will never take it.
    std::size_t transmit(std::span<rte_mbuf*> frames, Verdict& next);
    void keep_to_share();
    void count(const QueuedFrame& frame, Verdict verdict);
    void wait_or_drop();
    void drop_backlog(Verdict reason);
    bool send_cm_frames();
    bool send_kernel_frames();
    /// Empty if the frame has to wait, and otherwise what became of it.
    std::optional<Verdict> send_own(const OwnFrame& frame);

    Port& port_;
    PortIndex port_index_;
    std::uint16_t number_;
    Context& context_;
    Counters& counters_;
    Feed feed_;

    std::size_t backlog_size_ = 0;
    PagedArray<QueuedFrame> backlog_{kLongestBacklog};
    std::size_t counted_as_waiting_ = 0;
    std::size_t marked_ = 0;           // so many at its front have had their ECN mark
    std::optional<Time> full_since_;   // no new burst has fitted in at once
    std::optional<Time> stuck_since_;  // nothing has left
    // These have left their rings, and the queue had no room for them.
    rte_mbuf* kernel_frame_ = nullptr;
    std::optional<OwnFrame> cm_frame_;
    std::optional<OwnFrame> group_frame_;
};

}  // namespace rocegate::datapath
