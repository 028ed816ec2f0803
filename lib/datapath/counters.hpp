#pragma once

#include <array>

#include "base/pages.hpp"
#include "base/port_index.hpp"
#include "base/relaxed.hpp"
#include "datapath/accounts.hpp"
#include "datapath/top_talkers.hpp"
#include "wire/verdict.hpp"

namespace rocegate::datapath {

struct alignas(kCacheLine) PortCounters {
    // Of the frames that came in by the port. The verdicts are first, so that a copy made while
    // frames are under way never shows more out than in.
    std::array<Counter, kVerdicts.size()> verdicts;
    std::array<Counter, kVerdicts.size()> tolerated;  // forwarded only because of monitor mode
    Counter received;
    Counter ecn_marks;
    Counter received_bytes;

    // Of the frames that left by the port.
    Counter sent;
};

// Frames that came in by no port are counted in these two rows beyond the ports'.
inline constexpr PortIndex kOriginated = kMaxPorts;     // CM messages that the gateway made
inline constexpr PortIndex kUncounted = kMaxPorts + 1;  // copies, and the group's frames

struct alignas(kCacheLine) PartitionCounters {
    Counter frames;  // forwarded
    Counter bytes;
    Counter refused;
    Counter naks;
    Counter cnps;
    // For any rate that its frames have to keep to.
    Counter ecn_marks;
    Counter delayed;
    Counter over_rate;
};

/// Of forwarded frames.
struct AccountCounters {
    Counter sent_bytes;
    Counter received_bytes;
};

/// Each frame that comes to the flow cache counts in one of these.
struct FlowCacheCounters {
    Counter hits;
    Counter misses;
    Counter bypassed;
};

/// One worker's counters. Only that worker writes them, and readers add up all workers'.
struct Counters {
    PagedArray<PortCounters> ports{kUncounted + 1};
    PagedArray<PartitionCounters> partitions{wire::PKey::kPartitionNumbers};
    PagedArray<AccountCounters> accounts{kMaxAccounts, kSparse};
    FlowCacheCounters flow_cache;
    Counter tunnelled_roce;
    TopTalkers top_talkers;
};

}  // namespace rocegate::datapath
