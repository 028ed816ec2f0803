#pragma once

#include <array>

#include "base/relaxed.hpp"
#include "datapath/packet.hpp"
#include "datapath/ring.hpp"
#include "wire/other_flow.hpp"
#include "wire/other_transport.hpp"

namespace rocegate::datapath {

/// What one worker tells the analysis of flows about the frames that are not RoCEv2.
class OtherFrames {
public:
    /// For the worker.
    void take(const Packet& packet);

    /// Each flow comes at least once, unless it is `missed`.
    Ring<wire::OtherFlow> flows{4096};
    /// Frames for whose flow there was no room.
    Counter missed;
    std::array<Counter, wire::kOtherTransports> by_transport;

private:
    /// By a hash of their addresses, so that a busy flow does not fill the ring.
    std::array<wire::OtherFlow, 256> reported_{};
};

}  // namespace rocegate::datapath
