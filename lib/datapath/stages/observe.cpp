#include "datapath/stages/observe.hpp"

namespace rocegate::datapath {

void ObserveStage::observe(const Burst& burst) {
    using wire::Digest;
    DigestQueue& queue = *queue_;
    // Gaps show only within an unbroken run of frames, so a full queue is left to drain a good way.
    if (!queue.has_room_for(has_missed_ ? DigestQueue::kSlots / 2 : burst.size)) [[unlikely]] {
        queue.missed.add(burst.size);
        has_missed_ = true;
        return;
    }
    const Time now = clock_.now();
    for (const Packet& packet : burst.packets()) {
        if (packet.frame.kind == wire::Frame::Kind::not_ip) observe_pause(packet, burst.port, now);
        if (!burst.passes(packet) && !is_mirror_) continue;
        if (!packet.frame.is_roce()) [[unlikely]] {
            queue.others.take(packet);
            continue;
        }
        Digest& digest = queue.add();
        digest.take(packet.frame, packet.size, now);
        if (digest.qpn != wire::Qpn::cm && !has_missed_ && packet.result.is_permitted())
            [[likely]] {
            continue;
        }
        if (std::exchange(has_missed_, false)) digest.flags |= Digest::kFollowsMiss;
        if (packet.result.verdict == Verdict::bad_icrc) digest.flags |= Digest::kHasBadIcrc;
        const auto message = digest.qpn == wire::Qpn::cm ? parse_cm(packet.frame) : std::nullopt;
        if (message)
            digest.flags |=
                queue.messages.push(*message) ? Digest::kHasMessage : Digest::kFollowsMiss;
    }
    queue.publish();
}

/// A pause has no VLAN, so in line its scope is one more than its port.
void ObserveStage::observe_pause(const Packet& packet, PortIndex port, Time now) {
    auto pause = wire::Digest::of_pause(packet.bytes(), now);
    if (!pause) return;
    if (!is_mirror_) pause->scope = port + 1U;
    queue_->add() = *pause;
}

void ObserveStage::observe_rates(const Burst& burst, bool has_waited) {
    using wire::Digest;
    // After a miss the analysis starts each QP afresh, so it would blame no drop on the network.
    has_missed_ = has_missed_ || !queue_->has_room_for(burst.size);
    if (has_missed_) return;
    for (const Packet& packet : burst.packets()) {
        const bool is_dropped =
            packet.result.verdict == Verdict::over_rate && !burst.passes(packet);
        const bool is_slowed =
            packet.result.is_permitted() && (has_waited || packet.wants_ecn_mark);
        if (!packet.frame.is_roce() || !(is_dropped || is_slowed)) continue;
        Digest& digest = queue_->add();
        digest.take(packet.frame, packet.size, clock_.now());
        digest.flags |= is_dropped ? Digest::kDroppedByRate : Digest::kSlowedByRate;
    }
    queue_->publish();
}

}  // namespace rocegate::datapath
