#pragma once

#include <absl/functional/function_ref.h>

#include "datapath/counters.hpp"
#include "datapath/packet.hpp"

struct rte_mempool;

namespace rocegate::datapath {

/// Gives each port of a flooded frame its own copy, since later stages edit a frame for its port.
/// The frame counts as forwarded once, whatever becomes of the copies.
class FloodStage {
public:
    using Next = absl::FunctionRef<void(Burst&)>;

    FloodStage(rte_mempool* pool, Counters& counters) : pool_(pool), counters_(counters) {}

    /// Passes the burst on in parts, which keep the frames' order.
    void run(const Burst& burst, Next next);

private:
    void add(const Packet& packet, rte_mbuf* mbuf, Charge charge, PortIndex account, Next next);
    void pass_on(Next next);

    rte_mempool* pool_;
    Counters& counters_;
    Burst part_;
};

}  // namespace rocegate::datapath
