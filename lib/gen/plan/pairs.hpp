#pragma once

// Choosing who talks to whom.

#include "gen/plan/profile.hpp"
#include "policy/policy.hpp"
#include "wire/builder.hpp"

namespace rocegate::gen {

enum Side : std::uint8_t { kClient, kServer };

constexpr Side other(Side side) {
    return side == kClient ? kServer : kClient;
}

inline constexpr std::uint16_t kDefaultService = 4420;
inline constexpr std::uint32_t kUsualConnections = 16;

/// Two hosts that talk. The arrays are by sender.
struct Pair {
    std::array<wire::Path, 2> paths;
    std::array<std::uint8_t, 2> ports{};
    /// The neighbour whose MAC the path still needs, if any.
    std::array<std::optional<wire::IpAddress>, 2> next_hops;
    /// The key that a trunk gives the frames.
    std::array<wire::PKey, 2> real_keys{wire::kDefaultPKey, wire::kDefaultPKey};
    std::uint16_t service = 0;
    bool is_foreign = false;  // one host may be a real one, which sends any payload
    wire::OperationSet allowed = wire::kAllOperations;
    // These decide which faults the client can send.
    bool learns = true;  // a partition that learns QPs never drops for unknown_qp
    std::optional<wire::Path> spoofed;
};

/// The MAC of a host that has not been given one.
inline wire::Mac mac_for(const wire::IpAddress& address) {
    const auto bytes = address.bytes();
    return {{2, 0, bytes[12], bytes[13], bytes[14], bytes[15]}};
}

/// Pairs that the policy lets talk. `ports` are the generator's, by name; an endpoint that is bound
/// to one sends from it. Throws InputError if the policy allows no such traffic.
std::vector<Pair> choose_pairs(const policy::Policy& policy, const Profile& profile,
                               const std::vector<std::string>& ports);

/// Pairs of the profile's own addresses. Throws InputError.
std::vector<Pair> choose_pairs(const Profile& profile, std::size_t ports);

/// A pair whose client is the profile's flooder.
Pair choose_flooding_pair(const policy::Policy& policy, const Profile& profile,
                          const std::vector<std::string>& ports);

/// A key that no endpoint holds.
wire::PKey foreign_key(const policy::Policy& policy);

}  // namespace rocegate::gen
