#include "ha/heartbeat_filter.hpp"

#include <algorithm>

namespace rocegate::ha {

bool HeartbeatFilter::admits(const ReceivedAnnouncement& received, Time now) {
    constexpr std::uint32_t kPerSecond = 500;
    if (!received.is_authentic) return foreign_[received.port].take(now, kPerSecond);
    const Announcement& announcement = received.announcement;
    auto sender = std::ranges::find(senders_, announcement.rank.run, &Sender::run);
    if (sender == senders_.end()) {
        sender = std::ranges::min_element(senders_, {}, &Sender::last_received);
        *sender = {announcement.rank.run};
    }
    if (announcement.sequence <= sender->sequence) return false;
    sender->sequence = announcement.sequence;
    sender->last_received = now;
    return sender->bucket.take(now, kPerSecond);
}

}  // namespace rocegate::ha
