#pragma once

#include "base/token_bucket.hpp"
#include "ha/announcement.hpp"

namespace rocegate::ha {

/// Filters announcements in a worker before they reach the election, so that a flood of forged or
/// replayed ones cannot crowd out the real ones. It allocates nothing.
class HeartbeatFilter {
public:
    bool admits(const ReceivedAnnouncement& received, Time now);

private:
    struct Sender {
        Run run = 0;
        std::uint64_t sequence = 0;
        Time last_received = Time::min();
        TokenBucket bucket;
    };

    std::array<Sender, 64> senders_;
    std::array<TokenBucket, 256> foreign_;  // by port
};

}  // namespace rocegate::ha
