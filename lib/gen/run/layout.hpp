#pragma once

#include "gen/frames/flows.hpp"

namespace rocegate::gen {

struct QueueCounts {
    std::uint16_t rx = 1;
    std::uint16_t tx = 1;
};

/// One worker's part of the ports and the flows.
struct Assignment {
    std::vector<std::optional<std::uint16_t>> tx_queues;  // by port
    std::vector<std::pair<std::uint8_t, std::uint16_t>> rx_queues;
    std::vector<std::uint32_t> flows;  // that it sends on
};

/// Divides the work so that no queue and no QP has two workers. In open loop, a worker needs a
/// transmit queue on all the ports that its flows join. In reliable mode it has whole ports, since
/// an answer must reach the worker that has asked. Throws InputError.
std::vector<Assignment> lay_out(const Flows& flows, const std::vector<QueueCounts>& ports,
                                std::size_t workers);

}  // namespace rocegate::gen
