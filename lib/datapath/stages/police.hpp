#pragma once

#include <vector>

#include "datapath/counters.hpp"
#include "datapath/packet.hpp"
#include "datapath/rate/shaper.hpp"
#include "datapath/shared.hpp"

namespace rocegate::datapath {

/// Holds endpoints, parts and partitions to their rates. It asks for ECN marks, takes out of the
/// burst the frames that have to wait, and gives the verdict over_rate to those that cannot.
class PoliceStage {
public:
    PoliceStage(Shared& shared, Counters& counters, RoundClock& clock);

    void run(Burst& burst) {
        if (!burst.rules->rates.empty() || holds_frames()) police(burst);
    }
    bool holds_frames() const { return !shaper_.is_idle() || !released_.empty(); }

    /// Fills the burst with frames whose wait is over, and returns whether there were any. The
    /// caller sets `burst.rules`, has the frames judged again, and then calls settle(). It must go
    /// on until none is left, since a new frame would overtake them.
    bool resume(Burst& burst);
    void settle(Burst& burst);

    /// Drops the waiting frames that came by a port, or all.
    void abandon(Verdict reason, std::optional<PortIndex> port = std::nullopt);

private:
    void police(Burst& burst);
    FrameSet find_limited(const Burst& burst) const;
    Shaper::Outcome offer(Burst& burst, std::size_t index);
    AccountHolder holder_of(AccountId account) const;
    QpOfEndpoints qp_of(const Burst& burst, std::size_t index) const;
    LimitChain chain_of(const Burst& burst, std::size_t index) const;
    bool has_same_ends(const Burst& burst, std::size_t index, const ShapedFrame& frame) const;
    void refuse(Burst& burst, Packet& packet, const ShapedFrame& frame);

    const PagedArray<AccountHolder>& holders_;
    Shaper shaper_;
    Counters& counters_;
    RoundClock& clock_;
    std::vector<ShapedFrame> released_;  // never grows beyond its first capacity
    std::size_t settled_ = 0;
};

}  // namespace rocegate::datapath
