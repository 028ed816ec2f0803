#pragma once

#include "datapath/packet.hpp"

namespace rocegate::datapath {

/// Finds each frame's way out. Every mode of forwarding has its own, and each call is for a burst.
class ForwardStage {
public:
    virtual ~ForwardStage() = default;

    /// Comes before the parse stage, for what a port does to frames as they enter. Returns whether
    /// it has changed or refused any.
    virtual bool admit(Burst& /*burst*/) { return false; }

    /// Sets the egress of the burst, or of each frame that passes. It may refuse a frame that has
    /// no way out, or take it out of the burst to wait. It uses the burst's cached adjacencies that
    /// still hold, and notes new ones.
    virtual void run(Burst& burst) = 0;

    /// Comes after flooding, for what a port does to frames as they leave.
    virtual void finish(Burst& /*burst*/) {}
    /// Whether finish() takes this VLAN's tag off the frames that leave by the port.
    virtual bool removes_tag(PortIndex /*port*/, std::uint16_t /*vlan*/) const { return false; }

    /// How many of the frame's bytes were received, if admit() has made up the rest. Otherwise 0.
    virtual std::uint32_t mirrored_bytes(const rte_mbuf& /*frame*/) const { return 0; }

    /// Fills the burst with frames whose wait is over, and returns whether there were any. They
    /// have their egress, or are refused. `burst.rules` is set by the caller.
    virtual bool resume(Burst& /*burst*/) { return false; }
    /// The frames that wait now will be resumed with this verdict.
    virtual void abandon_held_frames(Verdict /*reason*/) {}
};

/// For ForwardStage::admit(), where the other frames have no result yet.
inline void refuse_early(Burst& burst, Packet& packet, Verdict verdict) {
    if (!std::exchange(burst.has_exceptions, true)) {
        for (Packet& each : burst.packets()) each.result = {};
    }
    packet.result = {verdict};
}

/// Notes whether all the frames of a burst leave by one port, which makes sending them quicker.
class CommonEgress {
public:
    void add(PortIndex egress) {
        any_ |= egress;
        all_ &= egress;
    }
    std::optional<PortIndex> get() const {
        return any_ == all_ && all_ < kMaxPorts ? std::optional(all_) : std::nullopt;
    }

private:
    PortIndex any_ = 0;
    PortIndex all_ = UINT16_MAX;
};

}  // namespace rocegate::datapath
