#include "datapath/stages/receive.hpp"

#include "base/prefetch.hpp"

#include <rte_mbuf.h>

namespace rocegate::datapath {

bool ReceiveStage::run(RxQueue& queue, Burst& burst) {
    if (queue.is_drained.get()) return false;  // asking again would cost a system call
    const std::size_t count = queue.port->receive(queue.number, burst.mbufs);
    if (count == 0) {
        if (queue.is_replay) queue.is_drained.set(true);
        return false;
    }
    burst.reset(queue.port_index, queue.port_index);
    burst.size = count;
    burst.is_replay = queue.is_replay;
    burst.is_congested = count == kBurst && queue.port->is_backed_up(queue.number);
    // A frame that cannot leave is dropped before it can open or refresh anything.
    burst.max_frame = std::min(queue.port->longest_received(),
                               queue.peer != nullptr ? queue.peer->longest_sent() : UINT32_MAX);

    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const rte_mbuf* mbuf = burst.mbufs[i];
        Packet& packet = burst.slots[i];
        const auto* data = rte_pktmbuf_mtod(mbuf, const std::uint8_t*);
        const std::uint32_t size = mbuf->pkt_len;
        prefetch_line(data);
        packet.frame.data = data;
        packet.size = size;
        bytes += size;
        if (size != mbuf->data_len) [[unlikely]] {
            attach_chain(packet, mbuf, i);
        }
    }
    PortCounters& counters = counters_.ports[queue.port_index];
    counters.received.add(count);
    counters.received_bytes.add(bytes);
    return true;
}

void ReceiveStage::reattach(Burst& burst) {
    for (std::size_t i = 0; i < burst.size; ++i) {
        const rte_mbuf* mbuf = burst.mbufs[i];
        if (mbuf->pkt_len != mbuf->data_len) attach_chain(burst.slots[i], mbuf, i);
    }
}

void ReceiveStage::attach_chain(Packet& packet, const rte_mbuf* mbuf, std::size_t index) {
    auto& copy = copies_[index];
    // Nothing reads far into a longer frame, since the parse stage drops it.
    const auto size = std::min<std::uint32_t>(packet.size, wire::kMaxFrameBytes);
    packet.frame.data =
        static_cast<const std::uint8_t*>(rte_pktmbuf_read(mbuf, 0, size, copy.data()));
    if (packet.frame.data == nullptr) packet.size = 0;
}

}  // namespace rocegate::datapath
