#pragma once

#include "datapath/packet.hpp"
#include "forward/route/control_plane.hpp"
#include "forward/route/kernel_limits.hpp"

namespace rocegate::forward {

/// What each of the router's steps works with, for one burst.
struct RouteStep {
    datapath::Burst& burst;
    const RouteTables& tables;
    const ControlPlane& kernel;
    KernelLimits& limits;
    datapath::RoundClock& clock;

    /// The interface that a frame came by. Null if it has gone since, or the frame is the
    /// gateway's.
    const Interface* arrival_of(const wire::Frame& frame) const {
        return burst.source == datapath::Source::wire
                   ? tables.interface_at(burst.port, frame.vlan())
                   : nullptr;
    }

    const NeighbourEntry* find_neighbour(const NeighbourKey& key) const {
        return tables.find_neighbour(key, *burst.rules);
    }

    /// The gateway's own frames are charged to their receiver, which has caused them.
    Sender sender_of(const wire::Frame& frame) const {
        const datapath::Ruleset& rules = *burst.rules;
        if (burst.source != datapath::Source::wire) {
            return {
                sender_id_of(rules, rules.policy().endpoint_at(
                                        frame.destination(), rules.network_of_vlan(frame.vlan())))};
        }
        const Interface* from = arrival_of(frame);
        if (from == nullptr) return {.is_spoofed = !rules.monitors};
        return identify_sender(rules, *from, frame.source(), frame.ethernet().source);
    }
};

}  // namespace rocegate::forward
