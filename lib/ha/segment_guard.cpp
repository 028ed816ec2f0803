#include "ha/segment_guard.hpp"

#include <algorithm>

namespace rocegate::ha {

namespace {
constexpr Duration kTimeToListen = std::chrono::milliseconds(250);
constexpr Duration kSegmentMemory = std::chrono::seconds(1);
}  // namespace

void SegmentGuard::hear(const Announcement& received, std::span<const Announcement> alive,
                        bool is_forwarding, Time now) {
    // A tenant could replay an old announcement, so only a fresh one stops a member that forwards.
    const bool is_fresh = std::ranges::any_of(alive, [&](const Announcement& peer) {
        return peer.rank.run == received.rank.run &&
               Duration(peer.sequence) < Duration(received.sequence) + kDeadTime;
    });
    if (!is_forwarding ||
        (is_fresh && received.state == State::master && outranks(received.rank, rank_)))
        shares_segment_until_ = now + kSegmentMemory;
}

void SegmentGuard::advance(bool is_listening, Time now) {
    const Duration passed = now - std::exchange(advanced_, now);
    if (is_listening) listened_ += std::min(passed, kInterval);
}

bool SegmentGuard::may_forward() const {
    return listened_ >= kTimeToListen && !shares_segment();
}

}  // namespace rocegate::ha
