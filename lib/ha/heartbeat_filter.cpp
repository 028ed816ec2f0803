#include "ha/heartbeat_filter.hpp"

#include <algorithm>

namespace rocegate::ha {

bool HeartbeatFilter::admits(const ReceivedAnnouncement& heard, Time now) {
    constexpr std::uint32_t kPerSecond = 500;
    if (!heard.is_authentic) return foreign_[heard.port].take(now, kPerSecond);
    const Announcement& announcement = heard.announcement;
    auto sender = std::ranges::find(senders_, announcement.rank.run, &Sender::run);
    if (sender == senders_.end()) {
        sender = std::ranges::min_element(senders_, {}, &Sender::heard);
        *sender = {announcement.rank.run};
    }
    if (announcement.sequence <= sender->sequence) return false;
    sender->sequence = announcement.sequence;
    sender->heard = now;
    return sender->bucket.take(now, kPerSecond);
}

}  // namespace rocegate::ha
