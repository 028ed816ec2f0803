#include "datapath/stages/punt.hpp"

namespace rocegate::datapath {

namespace {

using PuntKind = PuntedPacket::Kind;

/// Whether the frame has passed the parse and ICRC stages as RoCE.
bool is_sound_roce(const Packet& packet) {
    return packet.frame.is_roce() && packet.result.verdict != Verdict::bad_icrc;
}

/// Whether a CM message that is still in the queue could change the result.
bool depends_on_handshake(const Result& result) {
    return result.punt == PuntReason::learn || result.verdict == Verdict::unknown_qp ||
           result.verdict == Verdict::qp_mismatch;
}

/// Drops a frame for which the punt queue has no room. A refused one keeps its reason.
void drop_for_lack_of_room(Result& result) {
    if (result.is_permitted()) result.verdict = Verdict::quota;
}

}  // namespace

bool PuntStage::has_work(const Burst& burst) const {
    if (held_.is_any_held()) return true;
    return burst.has_exceptions && std::ranges::any_of(burst.packets(), [&](const Packet& packet) {
               return packet.result.punt != PuntReason::none ||
                      (!queue_.is_empty() && depends_on_handshake(packet.result));
           });
}

void PuntStage::run(Burst& burst) {
    burst.has_exceptions = true;
    if (burst.is_replay) return run_replay(burst);
    const std::uint64_t newest = queue_.newest_number();
    burst.remove_if([&](Packet& packet, rte_mbuf* mbuf) {
        if (packet.result.punt == PuntReason::none && queue_.is_empty()) return false;
        if (!is_sound_roce(packet)) return false;
        // A frame that waits is classified again, and may then make an entry.
        const bool may_make_entry = packet.result.punt != PuntReason::none ||
                                    depends_on_handshake(packet.result) || held_.is_held(packet);
        if (may_make_entry && !icrc_.check_late(burst, packet)) return false;
        if (hold(packet, mbuf, burst)) return true;
        punt_asynchronously(*burst.rules, packet);
        return false;
    });
    if (queue_.newest_number() != newest) shared_.control_bell.ring();
}

/// Returns whether the frame is now held. One that must wait and finds no room is dropped.
bool PuntStage::hold(Packet& packet, rte_mbuf* mbuf, const Burst& burst) {
    Result& result = packet.result;
    if (result.punt == PuntReason::cm_message) {
        if (queue_.push(PuntKind::synchronous, *burst.rules, packet, mbuf, burst.rx_queue) !=
            nullptr) {
            held_.note_cm_message(packet);
            return true;
        }
        drop_for_lack_of_room(result);
        result.punt = PuntReason::none;
        return false;
    }
    if (!result.is_permitted() && !depends_on_handshake(result)) return false;

    const bool is_behind_own_flow = held_.is_held(packet);
    const bool is_behind_cm = depends_on_handshake(result) && held_.awaits_cm_message(packet);
    const bool is_deferred = is_behind_own_flow || is_behind_cm;
    if (!is_deferred && result.punt != PuntReason::way_back) return false;
    // The flow lookup does not say whose share of the queue a frame would use.
    if (packet.entry != flow::kNoSlot) classify_.run_again(*burst.rules, packet);
    if (held_.has_room_for(packet) &&
        queue_.push(is_deferred ? PuntKind::deferred : PuntKind::synchronous, *burst.rules, packet,
                    mbuf, burst.rx_queue) != nullptr) {
        held_.note_held(packet);
        return true;
    }
    // A permitted frame can do without the wait, unless it would overtake its own flow.
    if (is_behind_own_flow || !result.is_permitted())
        result = {Verdict::quota, PuntReason::none, result.key, result.sender};
    return false;
}

/// Decides now. If an entry must be added or a refusal sent, the control core does that later.
void PuntStage::punt_asynchronously(const Ruleset& rules, Packet& packet) {
    Result& result = packet.result;
    if (result.punt == PuntReason::learn &&
        rules.lacks_quota(result.sender, result.key.partition())) {
        result.verdict = Verdict::quota;
    } else if (result.punt != PuntReason::none) {
        queue_.push(PuntKind::asynchronous, rules, packet);
    }
}

bool PuntStage::resume(Burst& burst) {
    if (queue_.is_empty()) return false;
    const std::uint64_t newest = queue_.newest_number();
    burst.reset(0, 0);
    burst.rules = shared_.rules.load(std::memory_order_acquire);
    burst.has_exceptions = burst.has_tunnels = true;
    for (; burst.size < kBurst; queue_.pop()) {
        const PuntedPacket* punted = queue_.oldest_ready();
        if (punted == nullptr) break;
        if (punted->mbuf == nullptr) continue;
        if (burst.size > 0 && punted->rx_queue != burst.rx_queue) break;
        burst.rx_queue = punted->rx_queue;
        burst.account = burst.port = punted->packet.ingress.port();
        burst.mbufs[burst.size] = punted->mbuf;
        Packet& packet = burst.slots[burst.size++] = punted->packet;
        packet.entry = flow::kNoSlot;
        packet.cache_line = kNoCacheLine;
        if (is_oldest_abandoned()) {
            packet.result = {Verdict::standby};
        } else if (punted->kind == PuntKind::deferred) {
            classify_.run_again(*burst.rules, packet);
            punt_asynchronously(*burst.rules, packet);
        }
        packet.frame.data = punted->original;
    }
    if (queue_.newest_number() != newest) shared_.control_bell.ring();
    return burst.size > 0;
}

/// Waits for the control core after each punt, as real hosts wait for each other's messages.
void PuntStage::run_replay(Burst& burst) {
    bool have_tables_changed = false;
    for (Packet& packet : burst.packets()) {
        if (!is_sound_roce(packet)) continue;
        if (have_tables_changed) classify_.run_again(*burst.rules, packet);
        if (packet.result.punt == PuntReason::none || !icrc_.check_late(burst, packet)) continue;
        wait_for_answer(*burst.rules, packet);
        burst.rules = shared_.rules.load(std::memory_order_acquire);
        have_tables_changed = true;
    }
    // The flow cache's lines may now be of an older policy.
    for (Packet& packet : burst.packets()) packet.cache_line = kNoCacheLine;
}

void PuntStage::wait_for_answer(const Ruleset& rules, Packet& packet) {
    const PuntedPacket* punted = queue_.push(PuntKind::synchronous, rules, packet);
    if (punted == nullptr) return drop_for_lack_of_room(packet.result);
    shared_.control_bell.ring();
    // The control core may need a grace period before it can answer.
    reader_.offline();
    while (!punted->is_answered.load(std::memory_order_acquire)) wait_();
    reader_.online();
    packet.result = punted->packet.result;
}

}  // namespace rocegate::datapath
