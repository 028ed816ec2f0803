#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "datapath/counters.hpp"

namespace rocegate::datapath {

/// Counters read out and added up.
struct Totals {
    std::uint64_t received = 0;
    std::uint64_t received_bytes = 0;
    std::array<std::uint64_t, kVerdicts.size()> verdicts{};
    std::array<std::uint64_t, kVerdicts.size()> tolerated{};
    std::uint64_t ecn_marks = 0;

    void add(const PortCounters& counters) {
        for (std::size_t i = 0; i < verdicts.size(); ++i) {
            verdicts[i] += counters.verdicts[i].get();
            tolerated[i] += counters.tolerated[i].get();
        }
        ecn_marks += counters.ecn_marks.get();
        received += counters.received.get();
        received_bytes += counters.received_bytes.get();
    }
    void subtract(const Totals& earlier) {
        for (std::size_t i = 0; i < verdicts.size(); ++i) {
            verdicts[i] -= earlier.verdicts[i];
            tolerated[i] -= earlier.tolerated[i];
        }
        ecn_marks -= earlier.ecn_marks;
        received -= earlier.received;
        received_bytes -= earlier.received_bytes;
    }
    void add(Verdict verdict, std::size_t bytes) {
        ++received;
        received_bytes += bytes;
        ++verdicts[index_of(verdict)];
    }

    std::uint64_t forwarded() const { return verdicts[index_of(Verdict::forward)]; }
    std::uint64_t consumed() const {
        return std::accumulate(verdicts.begin() + index_of(Verdict::announcement), verdicts.end(),
                               std::uint64_t{0});
    }
};

struct PartitionTotals {
    std::uint64_t frames = 0;
    std::uint64_t bytes = 0;
    std::uint64_t refused = 0;
    std::uint64_t naks = 0;
    std::uint64_t cnps = 0;
    std::uint64_t ecn_marks = 0;
    std::uint64_t delayed = 0;
    std::uint64_t over_rate = 0;

    void add(const PartitionCounters& counters) {
        frames += counters.frames.get();
        bytes += counters.bytes.get();
        refused += counters.refused.get();
        naks += counters.naks.get();
        cnps += counters.cnps.get();
        ecn_marks += counters.ecn_marks.get();
        delayed += counters.delayed.get();
        over_rate += counters.over_rate.get();
    }
    void subtract(const PartitionTotals& earlier) {
        frames -= earlier.frames;
        bytes -= earlier.bytes;
        refused -= earlier.refused;
        naks -= earlier.naks;
        cnps -= earlier.cnps;
        ecn_marks -= earlier.ecn_marks;
        delayed -= earlier.delayed;
        over_rate -= earlier.over_rate;
    }
};

}  // namespace rocegate::datapath
