#pragma once

// Counts frames in their accounts and partitions, at the moment when they count as forwarded.

#include "datapath/counters.hpp"
#include "datapath/packet.hpp"

namespace rocegate::datapath {

/// What is counted of a frame once it has left.
struct ForwardedFrame {
    Charge charge;
    std::uint32_t size = 0;
    std::uint16_t partition = 0;

    static ForwardedFrame of(const Burst& burst, std::size_t index) {
        const Packet& packet = burst.slots[index];
        return {burst.charges[index], packet.size, packet.result.key.partition()};
    }
};

/// `row` is the frame's row of the ports' counters. Copies and the gateway's own frames are free.
inline void count_forwarded(Counters& counters, PortIndex row, const ForwardedFrame& forwarded) {
    counters.ports[row].verdicts[index_of(Verdict::forward)].add();
    if (row >= kMaxPorts) return;
    counters.accounts[forwarded.charge.sender].sent_bytes.add(forwarded.size);
    counters.accounts[forwarded.charge.receiver].received_bytes.add(forwarded.size);
    counters.partitions[forwarded.partition].frames.add();
    counters.partitions[forwarded.partition].bytes.add(forwarded.size);
}

/// The same for the first `count` frames of a burst.
inline void count_forwarded(Counters& counters, const Burst& burst, std::size_t count) {
    counters.ports[burst.account].verdicts[index_of(Verdict::forward)].add(count);
    if (burst.account >= kMaxPorts) return;
    AccountCounters* const accounts = &counters.accounts[0];
    PartitionCounters* const partitions = &counters.partitions[0];
    const Charge* charge = burst.charges.data();
#pragma GCC unroll 4
    for (const Packet& packet : burst.packets().first(count)) {
        const std::uint64_t size = packet.size;
        PartitionCounters& partition = partitions[packet.result.key.partition()];
        partition.frames.add();
        partition.bytes.add(size);
        accounts[charge->sender].sent_bytes.add(size);
        accounts[charge++->receiver].received_bytes.add(size);
    }
}

}  // namespace rocegate::datapath
