#pragma once

// What a worker counts in a trial.

#include <string_view>

#include "gen/engine/latency.hpp"
#include "gen/plan/profile.hpp"

namespace rocegate::gen {

/// Counts of the frames that have come back.
struct Arrivals {
    std::uint64_t good = 0;
    // These frames are also counted as good.
    std::uint64_t reordered = 0;  // behind a later frame of its QP
    std::uint64_t marked = 0;     // ECN's congestion mark
    std::uint64_t ecn_cleared = 0;
    std::uint64_t remarked = 0;  // with another DSCP
    // These frames are not.
    std::uint64_t duplicated = 0;
    std::uint64_t leaked = 0;  // faulty frames that the gateway should have dropped
    std::uint64_t damaged = 0;
    std::uint64_t altered = 0;  // changed, and given a new ICRC
    std::uint64_t bad_checksum = 0;
    std::uint64_t misaddressed = 0;
    std::uint64_t wrong_port = 0;
    std::uint64_t stray = 0;  // not the generator's
    std::uint64_t pauses = 0;
};

struct ArrivalKind {
    const char* name;
    std::uint64_t Arrivals::*count;
    const char* fault;  // the report's text, if such a frame fails the test
};

inline constexpr auto kArrivalKinds = std::to_array<ArrivalKind>({
    {"received", &Arrivals::good},
    {"reordered", &Arrivals::reordered},
    {"leaked", &Arrivals::leaked},
    {"damaged", &Arrivals::damaged},
    {"stray", &Arrivals::stray},
    {"ecn_marked", &Arrivals::marked},
    {"dscp_changed", &Arrivals::remarked},
    {"pause_frames", &Arrivals::pauses},
    {"duplicated", &Arrivals::duplicated, "came more than once"},
    {"altered", &Arrivals::altered, "were changed, and given a new ICRC"},
    {"ecn_cleared", &Arrivals::ecn_cleared, "lost their ECN bits"},
    {"bad_checksum", &Arrivals::bad_checksum, "had a wrong IP checksum"},
    {"misaddressed", &Arrivals::misaddressed, "had another IP or MAC address than their QP's"},
    {"wrong_port", &Arrivals::wrong_port, "came by another port than their receiver's"},
});

/// Counts of reliable mode.
struct Transport {
    std::uint64_t completed = 0;  // messages
    std::uint64_t completed_bytes = 0;
    std::uint64_t delivered = 0;  // messages, as the responders count them
    std::uint64_t delivered_bytes = 0;
    std::uint64_t retransmitted = 0;
    std::uint64_t timeouts = 0;
    std::uint64_t naks = 0;
    std::uint64_t rnr_naks = 0;
    std::uint64_t cnps_sent = 0;
    std::uint64_t cnps_received = 0;
    std::uint64_t failed = 0;  // QPs
};

inline constexpr auto kTransportCounts =
    std::to_array<std::pair<const char*, std::uint64_t Transport::*>>({
        {"completed", &Transport::completed},
        {"completed_bytes", &Transport::completed_bytes},
        {"delivered", &Transport::delivered},
        {"delivered_bytes", &Transport::delivered_bytes},
        {"retransmitted", &Transport::retransmitted},
        {"timeouts", &Transport::timeouts},
        {"naks", &Transport::naks},
        {"rnr_naks", &Transport::rnr_naks},
        {"cnps_sent", &Transport::cnps_sent},
        {"cnps_received", &Transport::cnps_received},
        {"failed_qps", &Transport::failed},
    });

struct Tally {
    std::uint64_t frames = 0;  // sent, of every kind but neighbour discovery
    std::uint64_t bytes = 0;
    std::uint64_t data_frames = 0;
    std::array<std::uint64_t, kFaultNames.size()> faults{};
    Arrivals arrivals;
    Transport transport;
    std::string_view failure;  // why the latest QP failed
    Latency latency;
    Latency completion_times;

    void add(const Tally& other) {
        frames += other.frames;
        bytes += other.bytes;
        data_frames += other.data_frames;
        for (std::size_t i = 0; i < faults.size(); ++i) faults[i] += other.faults[i];
        for (const ArrivalKind& kind : kArrivalKinds)
            arrivals.*kind.count += other.arrivals.*kind.count;
        for (const auto& kind : kTransportCounts)
            transport.*kind.second += other.transport.*kind.second;
        if (!other.failure.empty()) failure = other.failure;
        latency.add(other.latency);
        completion_times.add(other.completion_times);
    }
};

/// The counters of one connection. In open loop, the frames and bytes are those that came back. In
/// reliable mode they are the requests sent, and the bytes of the messages completed or delivered.
struct QpTally {
    std::uint64_t frames = 0;
    std::uint64_t bytes = 0;
    std::uint64_t messages = 0;
    std::uint64_t retransmitted = 0;
    std::uint64_t cnps = 0;
    std::string_view failure;
};

}  // namespace rocegate::gen
