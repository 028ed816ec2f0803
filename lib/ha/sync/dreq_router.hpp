#pragma once

#include <absl/container/flat_hash_map.h>

#include "conntrack/events.hpp"
#include "ha/mac_table.hpp"

namespace rocegate::ha {

/// The routers on one member's link of an active-active group, as that member has seen them.
class LinkRouters {
public:
    void note(std::span<const MacEntry> hosts);
    std::span<const wire::Mac> at(PortIndex port, std::uint16_t vlan) const;

private:
    static constexpr std::size_t kMostMacs = 8;

    /// The latest source MACs, by port and VLAN.
    absl::flat_hash_map<std::pair<PortIndex, std::uint16_t>, std::vector<wire::Mac>> macs_;
};

/// Chooses the link by which a DREQ is sent, and returns its index. Between paired ports it gives
/// the frame the MACs of that link's routers. Each repetition takes the next link, since one may be
/// broken beyond its member. There must be at least one.
std::size_t route_dreq(conntrack::OutgoingFrame& frame, std::span<const LinkRouters* const> links,
                       const datapath::Forwarder& forwarder);

}  // namespace rocegate::ha
