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
        return burst.origin == datapath::Origin::wire
                   ? tables.interface_at(burst.port, frame.vlan())
                   : nullptr;
    }

    /// Null if it is unknown. So is one that Linux has learned before its address was bound to
    /// another MAC, since anybody may claim an address that is nobody's.
    const NeighbourEntry* find_neighbour(const NeighbourKey& key) const {
        const auto found = tables.neighbours.find(key);
        if (found == tables.neighbours.end()) return nullptr;
        const datapath::Ruleset& rules = *burst.rules;
        const policy::EndpointId owner = rules.policy().owner_on_link(
            key.address, rules.network_of_vlan(tables.interface(key.interface)->vlan));
        if (owner == policy::kNoEndpoint || found->second.is_static || rules.monitors)
            return &found->second;
        const std::vector<wire::Mac>& macs = rules.policy().endpoint(owner).macs;
        return macs.empty() || std::ranges::count(macs, found->second.mac) > 0 ? &found->second
                                                                               : nullptr;
    }

    /// The gateway's own frames are charged to their receiver, which has caused them.
    Sender sender_of(const wire::Frame& frame) const {
        const datapath::Ruleset& rules = *burst.rules;
        if (burst.origin != datapath::Origin::wire) {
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
