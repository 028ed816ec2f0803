#pragma once

#include "datapath/counters.hpp"
#include "datapath/packet.hpp"
#include "flow/table.hpp"

namespace rocegate::datapath {

/// Counts each partition's refused frames, NAKs and CNPs, and samples one frame of the burst for
/// `top`. The frames that are forwarded are counted when they have left.
class CountStage {
public:
    CountStage(const flow::Table& table, Counters& counters) : table_(table), counters_(counters) {}

    void run(const Burst& burst);
    void count_refusals(const Burst& burst);

private:
    void sample(const Burst& burst);

    const flow::Table& table_;
    Counters& counters_;
    std::uint32_t sample_position_ = 0;
};

}  // namespace rocegate::datapath
