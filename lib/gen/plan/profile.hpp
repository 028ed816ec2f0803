#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gen/rc/settings.hpp"
#include "wire/address.hpp"

namespace rocegate::gen {

enum class Verb : std::uint8_t {
    send,
    write,
    read,
    ud,
    cnp,
    write_imm,
    fetch_add,
    cmp_swap,
    send_imm
};
inline constexpr std::array<std::string_view, 9> kVerbNames{
    "send", "write", "read", "ud", "cnp", "write_imm", "fetch_add", "cmp_swap", "send_imm"};

/// A frame that the gateway must stop.
enum class Fault : std::uint8_t { bad_icrc, foreign_key, unknown_qp, spoofed_source };
inline constexpr std::array<std::string_view, 4> kFaultNames{"bad_icrc", "foreign_key",
                                                             "unknown_qp", "spoofed_source"};

enum class Pattern : std::uint8_t { pairs, incast, all_to_all, ring };
inline constexpr std::array<std::string_view, 4> kPatternNames{"pairs", "incast", "all-to-all",
                                                               "ring"};

/// Which ends of the connections this generator plays.
enum class Role : std::uint8_t { both, client, server };
inline constexpr std::array<std::string_view, 3> kRoleNames{"both", "client", "server"};

/// In the order of their values in the IP header.
enum class Ecn : std::uint8_t { not_ect, ect1, ect0, ce };
inline constexpr std::array<std::string_view, 4> kEcnNames{"not-ect", "ect1", "ect0", "ce"};

enum FrameClass : std::uint8_t { kData, kAck, kCnp };
inline constexpr std::size_t kFrameClasses = 3;
inline constexpr std::array<std::string_view, kFrameClasses> kClassOptionPrefixes{"--", "--ack-",
                                                                                  "--cnp-"};

/// Values that a sender's QPs take in turn. Several rules for one sender make one list.
struct ClassRule {
    std::string sender;  // a port's name, an address or a prefix; if empty, any sender
    std::vector<std::uint8_t> values;
};

/// What is not set for ACKs or CNPs is the same as for data.
struct Marking {
    std::vector<ClassRule> dscp;
    std::vector<ClassRule> pcp;
    std::vector<ClassRule> ecn;
};

/// How one of the generator's ports is attached to the network.
struct Interface {
    std::vector<wire::Prefix> addresses;
    std::optional<wire::IpAddress> next_hop;
    std::optional<wire::Mac> next_hop_mac;
    std::optional<wire::Mac> mac;
    std::optional<std::uint16_t> vlan;

    bool has_router() const { return next_hop || next_hop_mac; }
};

inline constexpr std::uint32_t kMaxConnections = 1U << 21U;
inline constexpr std::uint32_t kMaxMessageBytes = 1U << 24U;
inline constexpr std::uint32_t kMaxHosts = 256;

/// What traffic to make. The same profile and policy always give the same traffic.
struct Profile {
    std::optional<std::uint32_t> connections;
    std::optional<std::uint32_t> pairs;  // of hosts
    Pattern pattern = Pattern::pairs;
    std::optional<std::uint32_t> hosts;
    std::vector<Interface> interfaces;  // by port; it may be empty

    Role role = Role::both;
    std::vector<wire::IpAddress> peers;  // of a client
    std::optional<std::uint16_t> service;
    std::uint64_t remote_address = 0x7f00'0000'0000;
    std::uint32_t rkey = 0x1000;

    std::vector<Verb> verbs{Verb::send};
    std::vector<std::uint32_t> sizes{1024};  // of messages
    std::uint32_t mtu = 4096;
    bool acks = false;
    bool handshakes = true;
    bool random_order = false;
    bool ipv6 = false;
    std::optional<std::uint16_t> vlan;  // for endpoints that are bound to none
    std::array<Marking, kFrameClasses> markings;
    std::pair<std::uint16_t, std::uint16_t> udp_ports{0xc000, 0xffff};

    bool is_reliable = false;
    rc::Settings transport;

    std::uint64_t churn = 0;  // messages between two reconnections
    double fault_share = 0;
    std::vector<Fault> faults;  // if empty, every kind that the policy would drop
    /// An endpoint that has no connections, and floods the gateway with REQs and new QPs.
    std::optional<std::string> flooder;
    std::uint64_t seed = 1;
    /// Runs in different generations use different QP numbers.
    std::uint32_t generation = 0;

    bool is_local() const { return role == Role::both; }
    bool has_addresses() const {
        return std::ranges::any_of(interfaces,
                                   [](const Interface& each) { return !each.addresses.empty(); });
    }
};

}  // namespace rocegate::gen
