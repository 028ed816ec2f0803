#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "conntrack/table_version.hpp"
#include "ha/key.hpp"
#include "ha/mac_table.hpp"
#include "ha/rank.hpp"

namespace rocegate::ha {

/// Members work together only if they have the same. It changes with any message, and with the
/// numbers of the verdicts.
inline constexpr std::uint8_t kProtocolVersion = 1;

/// The values are those of an InfiniBand subnet manager's states.
enum class State : std::uint8_t { notactive, discovering, standby, master };

constexpr std::string_view name_of(State state) {
    constexpr std::array kNames{"NOTACTIVE", "DISCOVERING", "STANDBY", "MASTER"};
    return kNames.at(static_cast<std::size_t>(state));
}

/// Where a member's table comes from. It decides between tables of the same version.
enum class SyncState : std::uint8_t { none, saved, live };

struct SyncAddress {
    wire::IpAddress address;
    std::uint16_t port = 0;

    bool operator==(const SyncAddress&) const = default;
};

/// Names the latest announcement that the sender has received from another member. It proves to
/// that member that the announcement which carries it is not a replay.
struct Echo {
    Run run = 0;
    std::uint64_t sequence = 0;
};

struct Announcement {
    static constexpr std::size_t kMostEchoes = 12;

    Rank rank;
    State state = State::notactive;
    SyncState sync_state = SyncState::none;
    std::uint64_t sequence = 0;  // nanoseconds since the sender started
    Run in_step_with = 0;        // the master whose connections it has
    Run successor = 0;           // the member that it is handing over to
    std::array<Echo, kMostEchoes> echoes{};
    conntrack::TableVersion table;
    // Of an active-active group.
    std::uint64_t term = 0;  // the latest that it knows of in etcd
    bool reaches_etcd = false;
    // The election does not use the fields below.
    SyncAddress sync;
    std::uint64_t policy = 0;     // the digest of its policy
    std::uint8_t port = 0;        // the port by which the announcement leaves
    std::uint8_t links_down = 0;  // of a bridge or a router, which serves even so
};

/// One of another protocol version has only its sender's rank and state, and is never authentic.
struct ReceivedAnnouncement {
    Announcement announcement;
    bool is_authentic = false;
    std::uint8_t port = 0;
    std::uint8_t version = kProtocolVersion;
};

/// Which of two members should be the master. One that lacks connections waits for one that has
/// them.
inline bool is_preferred(const Announcement& a, const Announcement& b) {
    const auto copy = [](const Announcement& each) {
        return std::pair(each.table, each.sync_state);
    };
    return copy(a) != copy(b) ? copy(a) > copy(b) : outranks(a.rank, b.rank);
}

/// A whole frame, tagged unless `vlan` is 0.
std::vector<std::uint8_t> build(const Announcement& announcement, const Key& key,
                                std::uint16_t vlan);
std::optional<ReceivedAnnouncement> parse_announcement(std::span<const std::uint8_t> frame,
                                                       const Key& key, std::uint8_t port);

/// A frame from a host's MAC, from which the switches relearn where that host is. Other receivers
/// ignore it.
std::vector<std::uint8_t> build_mac_announcement(const MacEntry& host);

}  // namespace rocegate::ha
