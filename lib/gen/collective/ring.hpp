#pragma once

#include "gen/rc/reliable.hpp"

namespace rocegate::gen {

/// A ring collective on reliable connections. A host sends each message only when it has received
/// the one before from the previous host. Both of a host's QPs are on one port, and so on one
/// worker.
class RingCollective : public rc::Reliable {
public:
    RingCollective(const Flows& flows, rc::Ends& ends, const std::vector<double>& line_rates,
                   Tally& tally, rc::PortMask own_ports = ~rc::PortMask())
        : Reliable(flows, ends, line_rates, tally, own_ports),
          hosts_(static_cast<std::uint32_t>(flows.plan().pairs.size())) {
        for (std::uint32_t flow = 0; flow < flows.size(); ++flow) limit_messages(flow, 1);
    }

    /// An all-reduce passes each part round the ring twice: to sum it, and to share the sum.
    static std::uint64_t steps_in_round(std::size_t hosts) { return 2 * (hosts - 1); }

    bool receive(std::uint32_t flow, Side sender, const wire::Frame& frame, Time now) override {
        const bool is_good = Reliable::receive(flow, sender, frame, now);
        if (sender == kClient) limit_messages(next_after(flow), delivered(flow) + 1);
        return is_good;
    }

private:
    /// With several QPs for each pair, each run of `hosts_` flows is a ring of its own.
    std::uint32_t next_after(std::uint32_t flow) const {
        return (flow + 1) % hosts_ == 0 ? flow + 1 - hosts_ : flow + 1;
    }

    std::uint32_t hosts_;
};

}  // namespace rocegate::gen
