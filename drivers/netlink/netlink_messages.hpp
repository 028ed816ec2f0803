#pragma once

// What Linux says of its interfaces, routes and neighbours, read from rtnetlink's messages.

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "wire/address.hpp"

namespace rocegate::drivers::netlink {

struct Link {
    int index = 0;
    std::string name;
    wire::Mac mac{};
    std::uint32_t mtu = 0;
    bool is_up = false;
    bool has_carrier = false;
    int master = 0;               // the bridge, bond or VRF that it is in
    std::uint32_t vrf_table = 0;  // if it is a VRF itself
    int lower = 0;                // what it receives through, if that is in the same namespace
    std::uint16_t vlan = 0;       // if it is an 802.1Q subinterface of `lower`
};

struct Address {
    int interface = 0;
    wire::Prefix prefix;  // with the address itself, and not its network's
    /// It is permanent and has no peer, so `prefix` tells all about it.
    bool is_plain = false;

    bool operator==(const Address&) const = default;
};

struct NextHop {
    int interface = 0;
    std::optional<wire::IpAddress> gateway;  // empty if the destination is on the link
    std::uint16_t weight = 1;

    bool operator==(const NextHop&) const = default;
};

/// Stands for the main table and the local one together.
inline constexpr std::uint32_t kMainTable = 0;

struct Route {
    enum class Type : std::uint8_t { unicast, local, blackhole, unreachable };

    wire::Prefix prefix;
    Type type = Type::unicast;
    bool is_in_local_table = false;
    std::uint32_t metric = 0;
    std::uint32_t mtu = 0;  // 0 if it is the interface's
    /// Without those that are dead or lead into a tunnel.
    std::vector<NextHop> hops;
    std::uint32_t table = kMainTable;
    std::uint32_t nexthop_id = 0;  // if it uses a next-hop object
    /// All its next hops are dead, so the kernel passes over it.
    bool is_dead = false;
    /// A hash of the other attributes by which the kernel tells two routes apart.
    std::size_t other_attributes = 0;

    bool operator==(const Route&) const = default;
};

struct Neighbour {
    int interface = 0;
    wire::IpAddress address;
    std::optional<wire::Mac> mac;  // if it may be used
    std::uint16_t state = 0;

    std::string_view state_name() const;
    /// Whether the kernel would check it again if it were used.
    bool is_stale() const;
    bool has_failed() const;
    /// Whether the operator has set it.
    bool is_static() const;
};

struct NeighbourTable {
    std::uint32_t size = 0;
};

/// An address or a next hop has gone, or ignore_routes_with_linkdown has changed. The kernel then
/// changes routes without a notification.
struct RoutesInvalidated {};

struct Message {
    std::variant<std::monostate, Link, Route, Neighbour, NeighbourTable, Address, RoutesInvalidated>
        subject;
    bool is_deletion = false;
    bool replaces = false;
};

/// Passes on the messages of one datagram. A subject is empty if its message is of no concern to a
/// router. Returns 0 or an errno if the last message of an answer is there.
std::optional<int> parse_datagram(std::span<const char> datagram,
                                  absl::FunctionRef<void(Message&&)> take);

}  // namespace rocegate::drivers::netlink
