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
        if (message && queue.messages.push(*message)) digest.flags |= Digest::kHasMessage;
    }
    queue.publish();
}

}  // namespace rocegate::datapath
