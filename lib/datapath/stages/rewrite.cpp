#include "datapath/stages/rewrite.hpp"

#include "datapath/mbuf.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::datapath {

namespace {

/// A trunk carries the partition's real key, and hosts know only the default key.
std::optional<wire::PKey> new_key_for(const Burst& burst, const Packet& packet) {
    const auto& trunks = burst.rules->trunks;
    if (!trunks[burst.egress_of(packet)])
        return trunks[burst.port] ? std::optional(wire::kDefaultPKey) : std::nullopt;
    // A frame that only monitor mode lets through has no right to a partition's key.
    const bool is_member =
        packet.result.is_permitted() || packet.result.verdict == Verdict::over_rate;
    return is_member ? std::optional(packet.result.key) : std::nullopt;
}

}  // namespace

void RewriteStage::run(Burst& burst) {
    if (burst.rules->rates.empty() && burst.rules->trunks.none() && !burst.is_congested) return;
    if (burst.source != Source::wire) return;
    const bool is_for_marks_only = burst.rules->trunks.none() && !burst.is_congested;
    for (std::size_t i = 0; i < burst.size; ++i) {
        const Packet& packet = burst.slots[i];
        if (!packet.wants_ecn_mark && (is_for_marks_only || !packet.frame.carries_roce())) continue;
        // A tunnel gets only ECN marks, which its far end copies inwards (RFC 6040).
        const auto key = packet.frame.is_roce() ? new_key_for(burst, packet) : std::nullopt;
        const bool wants_mark = packet.wants_ecn_mark || burst.is_congested;
        if (!key && !wants_mark) continue;
        edit_frame(burst.mbufs[i], packet.frame,
                   [&](std::uint8_t* bytes, const wire::Frame& frame) {
                       if (key) restamp(bytes, frame, *key);
                       if (!wants_mark || !mark_congestion(bytes, frame)) return key.has_value();
                       counters_.ports[burst.port].ecn_marks.add();
                       if (packet.wants_ecn_mark)
                           counters_.partitions[packet.result.key.partition()].ecn_marks.add();
                       return true;
                   });
    }
}

}  // namespace rocegate::datapath
