#pragma once

#include "datapath/stages/forward.hpp"
#include "forward/route/hold.hpp"
#include "forward/route/next_hop.hpp"

namespace rocegate::forward {

/// One worker's part of the router. It takes each frame through the steps: input, next hop, and
/// then output, hold, local input or error output.
class RouteStage final : public datapath::ForwardStage {
public:
    RouteStage(const ControlPlane& kernel, datapath::RoundClock& clock, const KeyedHash& ecmp_hash)
        : kernel_(kernel), clock_(clock), next_hops_(ecmp_hash, hold_.queue()) {}

    bool admit(datapath::Burst& burst) override;
    void run(datapath::Burst& burst) override;
    bool resume(datapath::Burst& burst) override { return hold_.resume(step_for(burst)); }
    void abandon_held_frames(Verdict reason) override { hold_.abandon(reason); }

private:
    RouteStep step_for(datapath::Burst& burst) {
        return {burst, kernel_.tables(), kernel_, limits_, clock_};
    }
    void route(const RouteStep& step, std::size_t index, datapath::FrameSet& held);
    void keep_from_transit(const RouteStep& step, std::size_t index);

    const ControlPlane& kernel_;
    datapath::RoundClock& clock_;
    KernelLimits limits_;
    NeighbourHold hold_;
    NextHopFinder next_hops_;
};

}  // namespace rocegate::forward
