#include "datapath/stages/count.hpp"

namespace rocegate::datapath {

namespace {

inline void count_signals(PartitionCounters& counters, const Packet& packet) {
    if (packet.frame.bth().opcode == wire::kOpcodeCnp) {
        counters.cnps.add();
    } else if (wire::is_acknowledge(packet.frame.bth().opcode) &&
               wire::view<wire::Aeth>(packet.frame.extension()).is_nak()) {
        counters.naks.add();
    }
}

}  // namespace

void CountStage::run(const Burst& burst) {
    count_refusals(burst);
#pragma GCC unroll 4
    for (const Packet& packet : burst.packets()) {
        if ((packet.operation & (wire::kResponse | wire::kCongestion)) != 0 &&
            packet.result.is_permitted() && packet.frame.is_roce())
            count_signals(counters_.partitions[packet.result.key.partition()], packet);
    }
    if (burst.size > 0) sample(burst);
}

void CountStage::count_refusals(const Burst& burst) {
    if (!burst.has_exceptions) return;
    PartitionCounters* const partitions = &counters_.partitions[0];
    for (const Packet& packet : burst.packets()) {
        if (!packet.result.is_permitted()) partitions[packet.result.key.partition()].refused.add();
    }
}

void CountStage::sample(const Burst& burst) {
    // Steps of the golden ratio fall in with no period that traffic has.
    sample_position_ += 0x9e3779b9U;
    const Packet& packet = burst.slots[sample_position_ * std::uint64_t{burst.size} >> 32U];
    if (!packet.frame.is_roce() || !packet.result.is_permitted()) return;
    const flow::Slot slot =
        packet.entry != flow::kNoSlot ? packet.entry : table_.find(packet.key(), packet.hash);
    if (slot == flow::kNoSlot) return;
    counters_.top_talkers.add(
        {slot, static_cast<std::uint16_t>(burst.size), static_cast<std::uint16_t>(packet.size)});
}

}  // namespace rocegate::datapath
