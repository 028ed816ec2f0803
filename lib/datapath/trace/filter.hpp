#pragma once

#include <bitset>
#include <string>

#include "policy/policy.hpp"
#include "wire/verdict.hpp"

namespace rocegate::datapath {

using VerdictSet = std::bitset<kVerdicts.size()>;

/// What a filter can ask of a frame or an event. The arrays hold the two ends, and then those of a
/// tunnel.
struct FilterFields {
    /// Fills in the endpoints and tenants that have the addresses.
    void name_ends(const policy::Policy& policy, wire::NetworkId inner, wire::NetworkId outer);

    std::array<std::optional<wire::IpAddress>, 4> addresses;
    std::array<std::string_view, 4> endpoints;
    std::array<std::string_view, 4> tenants;
    std::array<std::optional<wire::Qpn>, 2> qpns;
    std::string_view partition;
    std::string_view network;
    bool is_at_wanted_port = false;
    /// A frame that monitor mode lets through has both its reason and `forward`.
    VerdictSet verdicts;
};

/// The filter of `trace`, `capture` and `events`. It goes by names, so it outlasts reloads. Each
/// part that is set must match, and either end may match it.
struct TraceFilter {
    bool admits(const FilterFields& fields) const;

    std::optional<std::string> endpoint;
    std::optional<std::string> tenant;
    std::optional<std::string> partition;
    std::optional<std::string> network;
    std::optional<std::string> port;
    std::optional<wire::Prefix> address;
    std::optional<wire::Qpn> qpn;
    std::optional<VerdictSet> verdicts;
};

}  // namespace rocegate::datapath
