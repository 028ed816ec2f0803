#pragma once

// What a policy says, whichever file format it came from.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "wire/address.hpp"
#include "wire/opcode.hpp"
#include "wire/pkey.hpp"

namespace rocegate::policy {

/// An endpoint's position in its policy.
using EndpointId = std::uint32_t;
inline constexpr EndpointId kNoEndpoint = std::numeric_limits<EndpointId>::max();

inline constexpr std::size_t kMaxEndpoints = 1'000'000;
inline constexpr std::size_t kMaxNameBytes = 128;
inline constexpr std::uint32_t kUnlimited = std::numeric_limits<std::uint32_t>::max();

/// Which of a partition's two keys an endpoint holds.
enum Membership : std::uint8_t { kNone = 0, kLimited = 1, kFull = 2, kBoth = kLimited | kFull };

struct Quota {
    std::uint32_t qps = kUnlimited;        // table entries; a connection has two
    std::uint32_t half_open = kUnlimited;  // handshakes under way
    std::uint32_t cm_rate = kUnlimited;    // new handshakes a second
};

inline constexpr Quota kDefaultEndpointQuota{1U << 21U, 16'384, 500'000};

struct Endpoint {
    std::string name;
    std::string place;  // file:line
    std::vector<wire::Prefix> addresses;
    std::optional<std::string> port;
    std::optional<std::uint16_t> vlan;
    std::optional<wire::Mac> mac;
    std::optional<wire::Guid> guid;  // as given, or else derived from the MAC
    Quota quota = kDefaultEndpointQuota;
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
};

struct Partition {
    std::string name;
    std::string place;
    std::uint16_t number = 0;  // the P_Key without its membership bit
    /// What an endpoint holds unless it is among the members. It keeps OpenSM's ALL from costing
    /// endpoints × partitions.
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

struct Model {
    Other other = Other::forward;
    bool monitors = false;  // counts what it would drop, and forwards it
    Duration idle_time = std::chrono::seconds(120);
    std::vector<Endpoint> endpoints;
    std::vector<Partition> partitions;  // in the order in which they were written
    std::vector<std::string> warnings;  // of the reader
};

}  // namespace rocegate::policy
