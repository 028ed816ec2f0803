#pragma once

#include <array>

#include "base/relaxed.hpp"
#include "wire/verdict.hpp"

namespace rocegate::datapath {

// Each worker has its own counters, and readers add them up.

/// Frames by the port that they came in on.
struct alignas(kCacheLine) PortCounters {
    // First, so that a copy made while frames are under way never shows more out than in.
    std::array<Counter, kVerdicts.size()> verdicts;
    std::array<Counter, kVerdicts.size()> tolerated;  // forwarded only because of monitor mode
    Counter received;
    Counter ecn_marks;
    Counter received_bytes;
    /// Frames that the gateway itself sent out of the paired port.
    Counter originated;
    Counter notices;  // likewise, for its group
};

struct alignas(kCacheLine) PartitionCounters {
    Counter frames;  // permitted
    Counter bytes;
    Counter refused;
    Counter naks;
    Counter cnps;
    Counter ecn_marks;  // for its rate
    Counter over_rate;
};

}  // namespace rocegate::datapath
