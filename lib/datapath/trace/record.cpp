#include "datapath/trace/record.hpp"

namespace rocegate::datapath {

std::optional<EntrySummary> EntrySummary::find(const flow::Table& table, const flow::Key& key) {
    flow::Slot slot = table.find(key);
    if (slot == flow::kNoSlot) {
        slot = table.first_on_target(key);
        if (slot == flow::kNoSlot || table[slot].claim_in_force() == flow::Claim::none)
            return std::nullopt;
    }
    const flow::Entry& entry = table[slot];
    return EntrySummary{entry.key().source, entry.kind, entry.claim_in_force(), entry.partition};
}

}  // namespace rocegate::datapath
