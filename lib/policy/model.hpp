#pragma once

// What a policy says, whichever file format it came from.

#include <array>
#include <bitset>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.hpp"
#include "wire/address.hpp"
#include "wire/control_protocol.hpp"
#include "wire/network.hpp"
#include "wire/opcode.hpp"
#include "wire/pkey.hpp"

namespace rocegate::policy {

/// An endpoint's position in its policy.
using EndpointId = std::uint32_t;
inline constexpr EndpointId kNoEndpoint = std::numeric_limits<EndpointId>::max();

/// Identifies a machine. It is the ID of the machine's first endpoint.
using HostId = std::uint32_t;

/// A part's position in `Model::parts`.
using PartId = std::uint32_t;
inline constexpr PartId kInBase = std::numeric_limits<PartId>::max();

inline constexpr std::size_t kMaxEndpoints = 1'000'000;
inline constexpr std::uint16_t kMaxVlan = 4094;
inline constexpr std::size_t kMaxNameBytes = 128;
/// For each of an endpoint's ports, VLANs, MACs and GUIDs.
inline constexpr std::size_t kMaxListedValues = 64;
/// Bounded because a claim on a QP is looked up under every single address of its host.
inline constexpr std::size_t kMaxHostAddresses = 1024;
inline constexpr std::size_t kMaxNetworks = 65'536;
/// For each of a network's VLANs, VNIs and tunnel ends.
inline constexpr std::size_t kMaxNetworkValues = 4096;
/// For all exceptions together, since a worker searches them one by one.
inline constexpr std::size_t kMaxExceptionPrefixes = 256;
inline constexpr std::uint32_t kUnlimited = std::numeric_limits<std::uint32_t>::max();

/// Which of a partition's two keys an endpoint holds.
enum Membership : std::uint8_t { kNone = 0, kLimited = 1, kFull = 2, kBoth = kLimited | kFull };

struct Quota {
    std::uint32_t qps = kUnlimited;        // table entries; a connection has two
    std::uint32_t half_open = kUnlimited;  // handshakes under way
    std::uint32_t cm_rate = kUnlimited;    // new handshakes a second
};

inline constexpr Quota kDefaultEndpointQuota{1U << 21U, 16'384, 500'000};

struct Network {
    std::string name;
    std::string place;
    wire::NetworkId id{};
    std::vector<std::uint16_t> vlans;
    std::vector<std::uint32_t> vnis;
    std::vector<EndpointId> vteps;  // sorted
};

struct Endpoint {
    std::string name;
    std::string place;  // file:line
    wire::NetworkId network{};
    std::vector<wire::Prefix> addresses;
    // It may send by any listed port, on any listed VLAN, from any listed MAC. An empty list
    // sets no limit.
    std::vector<std::string> ports;
    std::vector<std::uint16_t> vlans;
    std::vector<wire::Mac> macs;
    std::vector<wire::Guid> guids;  // as given, or else derived from the MACs
    bool has_derived_guids = false;
    std::string host;  // empty if it is a machine by itself
    Quota quota = kDefaultEndpointQuota;
    bool is_lendable = false;    // some grant lends it
    bool uses_any_port = false;  // it says `port = "*"`, so it is unbound on purpose
    PartId part = kInBase;
    PartId borrower = kInBase;   // the part to which the base has lent it, if any
    std::optional<double> rate;  // bits a second, in each direction

    /// The part that it belongs to or is lent to.
    PartId tenant() const { return part != kInBase ? part : borrower; }
};

/// What the endpoints of one part may use together.
struct PartQuota {
    std::string name;
    Quota quota;
    std::optional<double> rate;  // bits a second, in each direction
};

/// What a partition's `allow` can name.
inline constexpr auto kOperationNames =
    std::to_array<std::pair<std::string_view, wire::Operation>>({{"send", wire::kSend},
                                                                 {"write", wire::kWrite},
                                                                 {"read", wire::kRead},
                                                                 {"atomic", wire::kAtomic},
                                                                 {"flush", wire::kFlush},
                                                                 {"vendor", wire::kVendor}});

struct Member {
    EndpointId endpoint;
    Membership membership;
    bool is_joined = false;  // a part has put it into this partition of the base
};

struct Partition {
    std::string name;
    std::string place;
    std::uint16_t number = 0;  // the P_Key without its membership bit
    wire::NetworkId network{};
    /// The membership of every endpoint of the base and of the default network that is not in
    /// `members`. It keeps OpenSM's ALL from costing endpoints × partitions.
    Membership everyone = kNone;
    std::vector<Member> members;  // each endpoint once
    bool learns = true;
    bool first_in_tables = false;                        // OpenSM's indx0
    std::optional<std::vector<std::uint16_t>> services;  // sorted
    wire::OperationSet allowed = wire::kAllOperations;
    std::vector<wire::IpAddress> groups;
    std::optional<double> rate;  // bits a second
    Quota quota;
};

/// What happens to frames that are not RoCE.
enum class Other : std::uint8_t { forward, members, drop };

inline constexpr auto kControlProtocolNames =
    std::to_array<std::pair<std::string_view, wire::ControlProtocol>>(
        {{"bgp", wire::ControlProtocol::bgp},
         {"bfd", wire::ControlProtocol::bfd},
         {"ospf", wire::ControlProtocol::ospf},
         {"dhcp", wire::ControlProtocol::dhcp},
         {"icmp-too-big", wire::ControlProtocol::icmp_too_big},
         {"router-advertisement", wire::ControlProtocol::router_advertisement}});

/// Traffic that passes under Other::members although its ends share no partition.
struct Exception {
    std::string place;
    std::vector<wire::ControlProtocol> protocols;
    std::vector<wire::Prefix> addresses;  // of the routers or servers
    std::vector<wire::Prefix> peers;      // as given, or else the same as the addresses
};

inline constexpr Duration kDefaultGuidGuardTime = std::chrono::hours(12);

struct Model {
    Other other = Other::members;
    /// Whether RoCE in a tunnel that no network lists is left to `other`, and not dropped.
    bool leaves_tunnelled_roce = false;
    bool monitors = false;  // counts what it would drop, and forwards it
    Duration idle_time = std::chrono::seconds(120);
    /// How long an idle connection keeps others from using its GUID and QP number.
    Duration guid_guard_time = kDefaultGuidGuardTime;
    Quota endpoint_quota = kDefaultEndpointQuota;  // of those that set none
    std::vector<Exception> exceptions;
    std::vector<Network> networks;
    std::vector<Endpoint> endpoints;
    std::vector<Partition> partitions;  // in the order in which they were written
    std::vector<PartQuota> parts;
    /// The first and last of each range of VNIs that a grant gives out, listed or not.
    std::vector<std::pair<std::uint32_t, std::uint32_t>> granted_vnis;
    std::bitset<kMaxVlan + 1> granted_vlans;
    /// The prefixes that grants give out, by the name of each network of the base that they open.
    std::map<std::string, std::vector<wire::Prefix>> granted_addresses;
    /// The ports of the grants that allow no others.
    std::vector<std::string> granted_ports;
    std::vector<std::string> warnings;  // of the reader
};

}  // namespace rocegate::policy
