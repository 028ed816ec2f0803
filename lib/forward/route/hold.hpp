#pragma once

#include "forward/route/neighbour_queue.hpp"
#include "forward/route/step.hpp"

namespace rocegate::forward {

/// Holds frames until their neighbour is known (RFC 1812, 3.3.2, and RFC 4861, 7.2.2).
class NeighbourHold {
public:
    /// Returns whether the frame is now held, and so has to leave its burst. Otherwise it is
    /// refused.
    bool hold(const RouteStep& step, std::size_t index, const NeighbourKey& neighbour);
    /// As ForwardStage::resume().
    bool resume(const RouteStep& step);
    void abandon(Verdict reason);

    NeighbourQueue& queue() { return queue_; }

private:
    void release(const RouteStep& step, NeighbourQueue::Waiting& waiting);

    NeighbourQueue queue_;
    std::uint32_t scanned_version_ = 0;
    Time next_scan_;
};

}  // namespace rocegate::forward
