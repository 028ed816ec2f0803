#pragma once

// Captures whose truth is known, made by the generator's RC engine on a simulated network:
//
//     client ── point ── the faults ── point ── server

#include <array>
#include <set>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "base/time.hpp"
#include "gen/plan/pairs.hpp"

namespace rocegate::corpus {

using gen::kClient;
using gen::kServer;
using gen::Side;

enum class Fault : std::uint8_t {
    request_loss,
    answer_loss,
    spraying,    // the receivers take packets in any order
    overtaking,  // they do not
    dead_peer,
    short_timer,
    reused_psn,
    no_buffers,
    pause,
    congestion,
    no_cnps,
    damage,
    lossy_capture,
    small_link,
    wrong_class,
    wrong_key,
    rate_limit,
};
inline constexpr auto kFaultNames = std::to_array<const char*>(
    {"request_loss", "answer_loss", "spraying", "overtaking", "dead_peer", "short_timer",
     "reused_psn", "no_buffers", "pause", "congestion", "no_cnps", "damage", "lossy_capture",
     "small_link", "wrong_class", "wrong_key", "rate_limit"});

struct Scenario {
    /// All but the faults follows from the seed.
    Scenario(std::uint64_t number, std::set<Fault> chosen);

    bool has(Fault fault) const { return faults.contains(fault); }
    bool is_seen_at(Side side) const { return has_two_points || side == point; }
    Duration round_trip() const { return 2 * (to_point[kClient] + between + to_point[kServer]); }
    std::string describe() const;

    std::uint64_t seed;
    std::set<Fault> faults;

    // The traffic.
    std::uint32_t qps = 0;
    bool ipv6 = false;
    bool has_ip_ids = false;
    bool begins_at_psn_0 = false;
    bool acknowledges_every_duplicate = false;  // as Soft-RoCE does
    std::array<Duration, 2> to_point{};         // from each host
    Duration between{};

    // The capture.
    Side point = kClient;
    bool has_two_points = false;
    Duration clock_offset{};  // of the server's capture
    unsigned copies = 1;
    Duration longest_queue{};  // between two copies
    bool is_routed = false;    // between two copies
    bool is_cut = false;       // by a snap length
    bool is_one_way = false;
    bool begins_midway = false;
    bool ends_early = false;
    bool has_two_udp_ports = false;
};

/// A frame that a host has sent, and what has become of it.
struct Transit {
    std::vector<std::uint8_t> bytes;
    Side sender = kClient;
    std::uint32_t flow = 0;
    std::int32_t psn = 0;  // counted from its flow's first
    std::uint8_t opcode = 0;
    std::uint8_t syndrome = 0;
    bool wants_ack = false;
    bool is_pause = false;
    bool is_repeat = false;
    bool reuses_psn = false;
    bool is_lost = false;  // between the points
    bool is_policed = false;
    bool is_damaged = false;
    bool is_marked = false;
    bool is_ignored = false;       // by a dead peer
    std::array<Time, 2> passes{};  // each point, or would have
    std::array<bool, 2> is_in_window{};
    std::array<bool, 2> is_captured{};
};

/// Runs the scenario's traffic. The frames are in the order in which they were sent.
std::vector<Transit> simulate(const Scenario& scenario);

struct Record {
    std::vector<std::uint8_t> bytes;
    std::size_t wire_size;
    Time time;
    Side point;
    bool is_policed;
};

/// What the points record, in the order of its time stamps. It notes that in the transits.
std::vector<Record> capture(const Scenario& scenario, std::vector<Transit>& transits);

}  // namespace rocegate::corpus
