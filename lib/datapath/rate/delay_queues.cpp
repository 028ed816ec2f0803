#include "datapath/rate/delay_queues.hpp"

#include <algorithm>

namespace rocegate::datapath {

namespace {

/// Moves an item from its bucket to the free ones.
template <typename Item>
void release(Item& item, Item*& bucket, Item*& free) {
    Item** link = &bucket;
    while (*link != &item) link = &(*link)->next;
    *link = std::exchange(item.next, free);
    free = &item;
}

}  // namespace

DelayQueues::DelayQueues() {
    turns_.reserve(kCapacity);
    for (std::size_t i = 0; i < kCapacity; ++i) {
        nodes_[i].next = std::exchange(free_nodes_, &nodes_[i]);
        qp_queues_[i].next = std::exchange(free_qp_queues_, &qp_queues_[i]);
        queues_[i].next = std::exchange(free_queues_, &queues_[i]);
    }
}

DelayQueues::Queue* DelayQueues::find(const ShapedFrame& frame) {
    if (empty()) return nullptr;
    Queue* queue = bucket_of(frame.limit(), frame.contender());
    while (queue != nullptr &&
           (queue->limit != frame.limit() || queue->contender != frame.contender()))
        queue = queue->next;
    return queue;
}

/// The dynamic threshold of a switch's shared buffer: a tenant may hold only a multiple of what is
/// still free, so some room is always left for another. The queue counts twice, which leaves some
/// of a tenant's own room to its other queues when a third party floods it.
bool DelayQueues::has_room(const Queue* queue, const ShapedFrame& frame) const {
    if (queue == nullptr && free_queues_ == nullptr) return false;
    const auto [payer, owner] = shares_of(frame);
    const std::uint32_t held =
        std::max(by_tenant_[payer], by_tenant_[owner]) + (queue == nullptr ? 0 : queue->mbufs);
    constexpr std::uint32_t kMultiple = 4;
    const std::uint32_t free = kCapacity - mbufs_;
    return frame.mbufs <= free && held + frame.mbufs <= kMultiple * free;
}

DelayQueues::Queue& DelayQueues::open(const ShapedFrame& frame) {
    Queue& queue = *std::exchange(free_queues_, free_queues_->next);
    Queue*& bucket = bucket_of(frame.limit(), frame.contender());
    queue = {.limit = frame.limit(), .contender = frame.contender(), .next = bucket};
    bucket = &queue;
    return queue;
}

void DelayQueues::close(Queue& queue) {
    release(queue, bucket_of(queue.limit, queue.contender), free_queues_);
}

DelayQueues::QpQueue* DelayQueues::find_qp_queue(const Queue& queue, const QpOfEndpoints& qp) {
    QpQueue* qp_queue = qp_queue_index_[place_of_qp(qp)];
    while (qp_queue != nullptr && (qp_queue->queue != &queue || qp_queue->first->frame.qp != qp))
        qp_queue = qp_queue->next;
    return qp_queue;
}

void DelayQueues::push(Queue& queue, const ShapedFrame& frame) {
    Node* node = std::exchange(free_nodes_, free_nodes_->next);
    *node = {frame, nullptr};
    if (QpQueue* known = find_qp_queue(queue, frame.qp)) {
        known->last = known->last->next = node;
    } else {
        QpQueue* qp_queue = std::exchange(free_qp_queues_, free_qp_queues_->next);
        *qp_queue = {&queue, node, node, qp_queue,
                     std::exchange(qp_queue_index_[place_of_qp(frame.qp)], qp_queue)};
        if (!queue.empty()) qp_queue->following = std::exchange(queue.last->following, qp_queue);
        queue.last = qp_queue;
    }
    queue.bytes += frame.cost;
    queue.mbufs += frame.mbufs;
    mbufs_ += frame.mbufs;
    const auto [payer, owner] = shares_of(frame);
    by_tenant_[payer] += frame.mbufs;
    if (owner != payer) by_tenant_[owner] += frame.mbufs;
}

ShapedFrame DelayQueues::pop(Queue& queue) {
    QpQueue* qp_queue = queue.last->following;
    Node* node = std::exchange(qp_queue->first, qp_queue->first->next);
    node->next = std::exchange(free_nodes_, node);
    const ShapedFrame& frame = node->frame;
    if (qp_queue->first != nullptr) {
        queue.last = qp_queue;
    } else {
        queue.last->following = qp_queue->following;
        if (queue.last == qp_queue) queue.last = nullptr;
        release(*qp_queue, qp_queue_index_[place_of_qp(frame.qp)], free_qp_queues_);
    }
    queue.bytes -= frame.cost;
    queue.mbufs -= frame.mbufs;
    mbufs_ -= frame.mbufs;
    const auto [payer, owner] = shares_of(frame);
    by_tenant_[payer] -= frame.mbufs;
    if (owner != payer) by_tenant_[owner] -= frame.mbufs;
    return frame;
}

void DelayQueues::give_turn(Queue& queue, Time when) {
    queue.turn = when;
    turns_.push_back(&queue);
    std::ranges::push_heap(turns_, std::greater(), &Queue::turn);
}

DelayQueues::Queue* DelayQueues::take_turn(Time now) {
    if (empty() || turns_.front()->turn > now) return nullptr;
    std::ranges::pop_heap(turns_, std::greater(), &Queue::turn);
    Queue* queue = turns_.back();
    turns_.pop_back();
    return queue;
}

}  // namespace rocegate::datapath
