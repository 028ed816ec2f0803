#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "base/relaxed.hpp"
#include "datapath/ruleset.hpp"
#include "forward/route/fib.hpp"
#include "forward/route/ip_checks.hpp"

namespace rocegate::forward {

using drivers::netlink::NextHop;

/// A twin, or a VLAN subinterface of one. Its MTU is no higher than its port's.
struct Interface : drivers::netlink::Link {
    PortIndex port = 0;
    std::uint32_t number = 0;                            // it counts the interfaces from 0
    std::uint32_t table = drivers::netlink::kMainTable;  // of its VRF
    std::vector<wire::Prefix> addresses;
};

/// Whether two interfaces are in the same network and the same VRF.
bool are_in_one_network(const datapath::Ruleset& rules, const Interface& one,
                        const Interface& other);

/// No route leads a frame out of its network. A frame for an endpoint may leave only by a port and
/// a VLAN that this `receiver` is bound to.
bool may_leave_by(const Interface& way, const datapath::Ruleset& rules, wire::NetworkId network,
                  policy::EndpointId receiver);

/// A port as the tables need it.
struct PortLink {
    int twin = 0;  // its index, or 0
    std::uint32_t mtu = UINT32_MAX;
};

struct NeighbourKey {
    wire::IpAddress address;
    std::int64_t interface = 0;

    bool operator==(const NeighbourKey&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const NeighbourKey& key) {
        return Hash::combine(std::move(hash), key.address, key.interface);
    }
};

struct NeighbourEntry {
    wire::Mac mac;
    /// The kernel sees none of the frames, so it has to be told which neighbours to keep fresh.
    mutable Relaxed<bool> is_used;
    bool is_static = false;
};

/// What the workers know of the kernel's tables at one moment. They see it through RCU.
class RouteTables {
public:
    RouteTables(std::shared_ptr<const Fib> routes, const std::vector<drivers::netlink::Link>& links,
                const std::vector<drivers::netlink::Address>& addresses,
                const std::vector<PortLink>& ports);

    /// Null if it is none of the gateway's, or is down.
    const Interface* interface(std::int64_t index) const;
    const Interface* interface_at(PortIndex port, std::uint16_t vlan) const;
    /// The table for the frames that come by this port and VLAN.
    std::uint32_t table_at(PortIndex port, std::uint16_t vlan) const {
        const Interface* from = interface_at(port, vlan);
        return from != nullptr ? from->table : drivers::netlink::kMainTable;
    }
    const absl::node_hash_map<std::int64_t, Interface>& interfaces() const { return interfaces_; }

    /// Null if it is unknown. So is one that Linux has learned before its address was bound to
    /// another MAC, since anybody may claim an address that is nobody's.
    const NeighbourEntry* find_neighbour(const NeighbourKey& key,
                                         const datapath::Ruleset& rules) const;

    /// Whether Linux would take packets for this address as its own, so that they never transit.
    bool is_local(const wire::IpAddress& address, std::uint32_t table) const;
    /// Whether any interface has the address, even one that is not the gateway's.
    bool is_machines_address(const wire::IpAddress& address) const {
        return owners_.contains(address);
    }
    /// Whether `from` has it, or else another of the gateway's interfaces in that network and VRF.
    bool is_twins_address(const wire::IpAddress& address, const datapath::Ruleset& rules,
                          const Interface& from) const;

    std::shared_ptr<const Fib> fib;
    absl::flat_hash_map<NeighbourKey, NeighbourEntry> neighbours;
    std::uint32_t version = 0;
    std::uint32_t neighbour_table_size = 0;  // Linux's gc_thresh3
    /// The names of the VRFs, by their tables.
    absl::flat_hash_map<std::uint32_t, std::string> vrfs;

private:
    absl::node_hash_map<std::int64_t, Interface> interfaces_;
    absl::flat_hash_map<std::pair<PortIndex, std::uint16_t>, const Interface*> by_place_;
    absl::flat_hash_map<wire::IpAddress, std::vector<int>> owners_;  // the interfaces' indices
};

}  // namespace rocegate::forward
