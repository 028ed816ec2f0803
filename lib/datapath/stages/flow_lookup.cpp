#include "datapath/stages/flow_lookup.hpp"

#include "base/prefetch.hpp"

namespace rocegate::datapath {

void FlowLookupStage::prefetch(Burst& burst) const {
    const flow::Index::View index = table_.by_key();
    const flow::Entry* entries = &table_[0];
    for (const std::size_t i : burst.uncached()) {
        Packet& packet = burst.slots[i];
        const flow::Slot slot = index.guess(packet.hash);
        if (packet.frame.is_roce() && slot != flow::kNoSlot) [[likely]] {
            packet.entry = slot;
            prefetch_line(entries + slot);
        } else {
            packet.entry = flow::kNoSlot;
            if (packet.frame.is_roce()) burst.endpoint_places[i] = endpoints_.prefetch(packet);
        }
    }
}

void FlowLookupStage::run(Burst& burst) const {
    const std::uint32_t generation = burst.rules->generation;
    const flow::Entry* entries = &table_[0];
    bool has_misses = false;
    for (const std::size_t i : burst.uncached()) {
        Packet& packet = burst.slots[i];
        const flow::Slot slot = packet.entry;
        if (slot != flow::kNoSlot && permits(entries[slot], packet, generation) &&
            entries[slot].try_mark_used()) [[likely]] {
            packet.result.key = wire::PKey(entries[slot].cached.real_key);
            continue;
        }
        if (slot != flow::kNoSlot) burst.endpoint_places[i] = endpoints_.prefetch(packet);
        packet.entry = flow::kNoSlot;
        has_misses = true;
    }
    burst.has_exceptions |= has_misses;
}

}  // namespace rocegate::datapath
