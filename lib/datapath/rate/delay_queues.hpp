#pragma once

#include <utility>
#include <vector>

#include "base/keyed_hash.hpp"
#include "base/pages.hpp"
#include "base/port_index.hpp"
#include "datapath/rate/limits.hpp"

struct rte_mbuf;

namespace rocegate::datapath {

/// Frames that have the same one must keep their order. Other IP than RoCE has QP number 0.
struct QpOfEndpoints {
    Identity sender = 0;
    Identity receiver = 0;
    wire::Qpn qpn{};

    bool operator==(const QpOfEndpoints&) const = default;
};

/// A frame on its way through its limits.
struct ShapedFrame {
    rte_mbuf* mbuf = nullptr;
    Charge charge;
    LimitChain chain;
    Time deadline;
    std::uint32_t cost = 0;  // in bytes; 0 for a frame that only keeps its place in its QP
    QpOfEndpoints qp;
    std::uint16_t mbufs = 1;
    PortIndex port = 0;
    std::uint16_t rx_queue = 0;
    std::uint8_t step = 0;  // the index in the chain of the limit that it is at
    bool wants_mark = false;
    bool is_dropped = false;

    LimitId limit() const { return chain.limits[step]; }
    std::uint64_t contender() const { return chain.contender_at(step); }
};

/// One worker's room for frames that wait at a limit. Each contender has a queue of its own
/// at each limit, for as long as that has a turn to come.
///
/// A queue has a subqueue for each QP, and serves them in turn. In a single FIFO, a QP would
/// wait for the others' whole windows, time out, and send its own window again.
class DelayQueues {
    struct Node {
        ShapedFrame frame;
        Node* next;
    };
    struct QpQueue;

public:
    /// In mbufs. The pools have so many more for each worker.
    static constexpr std::uint32_t kCapacity = 2048;

    struct Queue {
        bool empty() const { return last == nullptr; }
        const ShapedFrame& front() const { return last->following->first->frame; }

        LimitId limit;
        std::uint64_t contender;
        Time turn;
        std::uint32_t credit;  // the bytes that are paid for, and may leave at its turn
        std::uint32_t bytes;
        std::uint32_t mbufs;
        QpQueue* last;  // of a ring of subqueues, none of them empty
        Queue* next;    // in its bucket, or among the free ones
    };

    DelayQueues();

    bool empty() const { return turns_.empty(); }
    /// The queue that the frame would join, or null.
    Queue* find(const ShapedFrame& frame);
    /// Whether frames of the QP may be waiting. It errs only towards yes.
    bool holds(const QpOfEndpoints& qp) const {
        return qp_queue_index_[place_of_qp(qp)] != nullptr;
    }
    /// `queue` is null if the frame needs a new one.
    bool has_room(const Queue* queue, const ShapedFrame& frame) const;

    /// The caller must give the new queue a turn.
    Queue& open(const ShapedFrame& frame);
    /// For an empty queue whose turn has been taken.
    void close(Queue& queue);
    void push(Queue& queue, const ShapedFrame& frame);
    /// Takes the front frame, and goes on to the next QP.
    ShapedFrame pop(Queue& queue);

    void give_turn(Queue& queue, Time when);
    /// A queue whose turn has come, or null.
    Queue* take_turn(Time now);
    const std::vector<Queue*>& all() const { return turns_; }

private:
    static constexpr std::size_t kPlaces = 16384;

    struct QpQueue {
        const Queue* queue;
        Node* first;
        Node* last;
        QpQueue* following;  // in its queue's ring
        QpQueue* next;       // in its bucket, or among the free ones
    };

    QpQueue* find_qp_queue(const Queue& queue, const QpOfEndpoints& qp);

    Queue*& bucket_of(LimitId limit, std::uint64_t contender) {
        return buckets_[hash_(limit, contender) % kPlaces];
    }
    /// A waiting frame counts in its payer's share of the room and in that of its limit's owner.
    std::pair<std::size_t, std::size_t> shares_of(const ShapedFrame& frame) const {
        return {hash_(frame.chain.payer, 0) % kPlaces,
                hash_(frame.chain.owner_at(frame.step), 0) % kPlaces};
    }
    std::size_t place_of_qp(const QpOfEndpoints& qp) const {
        return hash_(std::uint64_t{qp.sender} << 32U | qp.receiver, number(qp.qpn)) % kPlaces;
    }

    KeyedHash hash_;
    PagedArray<Node> nodes_{kCapacity};
    PagedArray<QpQueue> qp_queues_{kCapacity};
    PagedArray<Queue> queues_{kCapacity};
    Node* free_nodes_ = nullptr;
    QpQueue* free_qp_queues_ = nullptr;
    Queue* free_queues_ = nullptr;
    PagedArray<Queue*> buckets_{kPlaces};
    PagedArray<QpQueue*> qp_queue_index_{kPlaces};
    std::vector<Queue*> turns_;  // a heap, which never grows beyond its first capacity
    std::uint32_t mbufs_ = 0;
    PagedArray<std::uint32_t> by_tenant_{kPlaces};  // mbufs
};

}  // namespace rocegate::datapath
