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
    Counter received;
    Counter received_bytes;
    /// Frames that the gateway itself sent out of the paired port.
    Counter originated;
};

struct alignas(kCacheLine) PartitionCounters {
    Counter frames;  // permitted
    Counter bytes;
    Counter refused;
    Counter naks;
    Counter cnps;
};

}  // namespace rocegate::datapath
