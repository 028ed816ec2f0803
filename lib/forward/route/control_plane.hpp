#pragma once

#include "forward/route/kernel_path.hpp"

namespace rocegate::forward {

/// What a router's workers need of Linux. None of these calls waits.
class ControlPlane {
public:
    virtual ~ControlPlane() = default;

    /// They last until the worker's next quiescent state.
    virtual const RouteTables& tables() const = 0;
    /// Asks Linux to find a neighbour, and first to forget it if it has the MAC `forbidden`.
    virtual void resolve(const NeighbourKey& key, SenderId sender, SenderId owner,
                         std::optional<wire::Mac> forbidden) const = 0;
    /// For a frame that makes Linux add its sender as a neighbour. Returns whether there is room.
    virtual bool admit_neighbour(const NeighbourKey& key, SenderId sender, Time now) const = 0;
    /// Gives a copy of the frame to a port's twin. Returns whether there was room.
    virtual bool deliver(PortIndex port, KernelPath::Class kind, SenderId sender,
                         const rte_mbuf* mbuf) const = 0;
    /// The error is lost if there is no room.
    virtual void send_icmp_error(PortIndex port, SenderId sender,
                                 std::span<const std::uint8_t> frame) const = 0;
};

}  // namespace rocegate::forward
