#pragma once

#include "datapath/cache/endpoints.hpp"
#include "datapath/counters.hpp"
#include "datapath/packet.hpp"

namespace rocegate::datapath {

/// The slow path. It applies the rules to each well-formed frame that the flow lookup has not
/// permitted. The result has a verdict, and a reason to punt if the control core is needed.
class ClassifyStage {
public:
    ClassifyStage(const flow::Table& table, EndpointCache& endpoints, Counters& counters)
        : table_(table), endpoints_(endpoints), counters_(counters) {}

    void run(Burst& burst);

    /// Classifies a RoCE frame once more, after the tables may have changed.
    void run_again(const Ruleset& rules, Packet& packet);

private:
    const flow::Table& table_;
    EndpointCache& endpoints_;
    Counters& counters_;
};

}  // namespace rocegate::datapath
