#pragma once

#include "datapath/cache/direct_mapped.hpp"
#include "datapath/packet.hpp"

namespace rocegate::datapath {

/// Finds the accounts of each frame's sender and receiver. The police stage goes by them, and the
/// frame is counted in them if it leaves.
class ChargeStage {
public:
    /// The frames must have been parsed and classified.
    void run(Burst& burst, FrameSet frames);

private:
    Charge charge_in_partition(const Ruleset& rules, const Packet& packet);

    DirectMappedCache<2, Charge, 16384> by_ipv4_;
    DirectMappedCache<5, Charge, 8192> by_ipv6_;
};

}  // namespace rocegate::datapath
