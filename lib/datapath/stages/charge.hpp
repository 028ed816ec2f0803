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
    // By address and partition, since a fabric has far fewer of those than pairs.
    using Ipv4Cache = DirectMappedCache<1, AccountId, 65536>;
    using Ipv6Cache = DirectMappedCache<3, AccountId, 32768>;

    Charge charge_in_partition(const Ruleset& rules, const Packet& packet);

    Ipv4Cache by_ipv4_;
    Ipv6Cache by_ipv6_;
};

}  // namespace rocegate::datapath
