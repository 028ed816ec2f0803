#pragma once

#include <vector>

#include "ha/io/sockets.hpp"

namespace rocegate::ha {

/// The other members of an active-active group. They share no segment, so the announcements go by
/// UDP, to the port that has the number of --ha-listen's.
class Peers {
public:
    static constexpr std::size_t kMostMembers = 8;

    /// The list may have this member's own address too. Throws InputError.
    Peers(const SyncAddress& own, const std::vector<std::string>& given);

    void send(std::span<const std::uint8_t> announcement);
    /// Empty once nothing more has come.
    std::optional<ReceivedAnnouncement> receive(const Key& key);
    int descriptor() const { return listener_.get(); }

    bool is_listed(const SyncAddress& address) const;
    /// The other members.
    std::vector<SyncAddress> addresses() const;
    /// Those that are not among the live ones.
    std::vector<SyncAddress> silent(std::span<const Announcement> alive) const;

private:
    struct Peer {
        SyncAddress address;
        Descriptor socket;
        bool is_connected = false;
    };

    Descriptor listener_;
    std::vector<Peer> peers_;
};

}  // namespace rocegate::ha
