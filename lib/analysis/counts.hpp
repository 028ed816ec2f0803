#pragma once

#include <array>
#include <cstdint>

namespace rocegate::analysis {

/// Of the frames that went one way to one QP, or of all together.
struct Counts {
    std::uint64_t frames = 0;
    std::uint64_t bytes = 0;
    std::uint64_t gaps = 0;
    std::uint64_t retransmitted = 0;
    std::uint64_t naks = 0;
    std::uint64_t rnr_naks = 0;
    std::uint64_t cnps = 0;
    std::uint64_t ecn_marked = 0;
    std::uint64_t lost_before = 0;
    std::uint64_t lost_after = 0;
    std::uint64_t bad_icrc = 0;
    std::uint64_t copies = 0;
    std::uint64_t reordered = 0;
    std::uint64_t policed = 0;
};

struct CountKind {
    const char* name;
    std::uint64_t Counts::*count;
    const char* meaning;
};

/// The one list behind the rows, their sums, the status and the metrics.
inline constexpr auto kCountKinds = std::to_array<CountKind>({
    {"frames", &Counts::frames, "RoCE frames that were analysed."},
    {"bytes", &Counts::bytes, "Bytes of those frames."},
    {"gaps", &Counts::gaps, "Times that a request's PSN jumped ahead."},
    {"retransmitted", &Counts::retransmitted, "Requests that were sent again."},
    {"naks", &Counts::naks, "NAKs other than RNR NAKs."},
    {"rnr_naks", &Counts::rnr_naks, "NAKs from a receiver that had no buffer."},
    {"cnps", &Counts::cnps, "Congestion notification packets."},
    {"ecn_marked", &Counts::ecn_marked, "Frames with ECN's congestion mark."},
    {"lost_before", &Counts::lost_before, "Retransmissions for a loss before this point."},
    {"lost_after", &Counts::lost_after, "Retransmissions for a loss after this point."},
    {"bad_icrc", &Counts::bad_icrc, "Frames with a wrong ICRC."},
    {"copies", &Counts::copies, "Further copies of a frame, which count nowhere else."},
    {"reordered", &Counts::reordered, "Frames that came after a later one of their QP."},
    {"policed", &Counts::policed, "Frames that the gateway dropped for a rate."},
});

}  // namespace rocegate::analysis
