#pragma once

// When a member announces itself, and which other members are alive. It does no I/O.

#include <vector>

#include "base/time.hpp"
#include "ha/announcement.hpp"

namespace rocegate::ha {

inline constexpr Duration kInterval = std::chrono::milliseconds(20);
/// A member that is silent for this long counts as dead. A master of standbys that has been silent
/// for this long stops forwarding.
inline constexpr Duration kDeadTime = std::chrono::milliseconds(200);

class Heartbeat {
public:
    enum class Freshness : std::uint8_t {
        old,       // it is this member's own, or not its sender's latest
        unproven,  // it may be a replay
        alive,
    };

    Heartbeat(Run own, Time now) : own_(own), started_(now), announced_(now), due_(now) {}

    /// Takes an authentic announcement.
    Freshness hear(const Announcement& incoming, Time now);
    /// `deaf` is for how long since the last call this member could not receive, which does not
    /// count as the others' silence.
    void expire(Duration deaf, Time now);
    /// The latest announcement of each live member, with the preferred member first.
    std::vector<Announcement> alive() const;

    /// If an announcement is due, fills in its sequence and its echoes and returns true.
    bool announce(Announcement& own, Time now);
    void announce_at_once() { due_ = Time::min(); }
    Time announced() const { return announced_; }

private:
    struct Peer {
        Announcement latest;
        Time last_received;
        bool is_alive = false;
    };

    bool echoes_us(const Announcement& announcement, Time now) const;

    Run own_;
    Time started_;
    Time announced_;
    Time due_;
    std::uint64_t sequence_ = 0;
    std::vector<Peer> peers_;
    std::size_t next_echo_ = 0;
};

}  // namespace rocegate::ha
