#include "datapath/stages/transmit.hpp"

#include <rte_mbuf.h>

namespace rocegate::datapath {

TransmitStage::TransmitStage(std::vector<Port*> ports, rte_mempool* pool, Counters& counters)
    : ports_(std::move(ports)),
      counters_(counters),
      context_{pool, counters},
      queue_by_port_(ports_.size()) {}

TransmitStage::Queues TransmitStage::make_queue(PortIndex port, std::uint16_t number,
                                                TxQueue::Feed feed) {
    Queues made;
    made.emplace_back(*ports_[port], port, number, feed, context_);
    return made;
}

void TransmitStage::add_queues(Queues& queues) {
    for (auto& entry : queues) {
        TxQueue*& own = queue_by_port_[entry.queue.port_index()];
        if (own == nullptr) own = &entry.queue;
    }
    queues_.add(queues);
}

void TransmitStage::take_out_queues(PortIndex port, Queues& taken) {
    queues_.take_out(taken, [&](const TxQueue& queue) { return queue.port_index() == port; });
    for (auto& entry : taken) entry.queue.discard(Verdict::link_down);
    queue_by_port_[port] = nullptr;
}

void TransmitStage::run(Burst& burst, TxQueue* paired) {
    if (burst.size == 0) return;
    if (paired != nullptr) return paired->send(burst);
    if (burst.egress && send_whole(burst)) return;
    std::array<TxQueue*, kBurst> used;
    auto* end = used.begin();
    for (std::size_t i = 0; i < burst.size; ++i) {
        const Packet& packet = burst.slots[i];
        TxQueue* queue = send_one(QueuedFrame::of(burst, i), packet.size, burst.egress_of(packet));
        if (queue != nullptr && std::find(used.begin(), end, queue) == end) *end++ = queue;
    }
    for (TxQueue* queue : std::span(used.begin(), end)) queue->flush();
}

bool TransmitStage::send_whole(Burst& burst) {
    const PortIndex egress = burst.egress.value_or(kNowhere);
    if (egress == kNowhere) {
        count_forwarded(counters_, burst, burst.size);
        rte_pktmbuf_free_bulk(burst.mbufs.data(), static_cast<unsigned>(burst.size));
        return true;
    }
    std::uint32_t longest = 0;
    for (const Packet& packet : burst.packets()) longest = std::max(longest, packet.size);
    if (queue_by_port_[egress] == nullptr || longest > ports_[egress]->longest_sent()) return false;
    queue_by_port_[egress]->send(burst);
    return true;
}

TxQueue* TransmitStage::send_one(const QueuedFrame& frame, std::uint32_t size, PortIndex egress) {
    TxQueue* queue = queue_by_port_[egress];
    const bool fits = size <= ports_[egress]->longest_sent();
    if (fits && queue != nullptr) {
        queue->enqueue(frame);
        return queue;
    }
    if (fits && ports_[egress]->handed_over.push(frame)) return nullptr;
    counters_.ports[frame.account]
        .verdicts[index_of(fits ? Verdict::tx_full : Verdict::oversize)]
        .add();
    rte_pktmbuf_free(frame.mbuf);
    return nullptr;
}

bool TransmitStage::flush(bool is_sweep) {
    return queues_.poll(is_sweep, [](TxQueue& queue) { return queue.flush(); });
}

bool TransmitStage::has_backlog() {
    return queues_.poll_all([](const TxQueue& queue) { return queue.has_backlog(); });
}

void TransmitStage::discard(Verdict reason) {
    queues_.for_each([&](TxQueue& queue) { queue.discard(reason); });
}

void TransmitStage::send_group_frames(Time now) {
    queues_.for_each([&](TxQueue& queue) { queue.send_group_frames(now); });
}

}  // namespace rocegate::datapath
