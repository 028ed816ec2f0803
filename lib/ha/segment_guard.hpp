#pragma once

// Keeps a member of an active-active group from forwarding where another member does, which would
// be a loop. It takes announcements and the time, and does no I/O.

#include "ha/heartbeat.hpp"

namespace rocegate::ha {

class SegmentGuard {
public:
    SegmentGuard(Rank rank, Time now) : rank_(rank), advanced_(now) {}

    /// Takes an authentic announcement of another member that has come by a data port.
    void hear(const Announcement& received, std::span<const Announcement> alive, bool is_forwarding,
              Time now);
    /// `is_listening` says that every worker has polled since the last call.
    void advance(bool is_listening, Time now);

    bool shares_segment() const { return advanced_ < shares_segment_until_; }
    bool may_forward() const;

private:
    Rank rank_;
    Time advanced_;
    Duration listened_{};
    Time shares_segment_until_;
};

}  // namespace rocegate::ha
