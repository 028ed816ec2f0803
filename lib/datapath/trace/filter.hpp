#pragma once

#include <bitset>
#include <string>

#include "datapath/trace/decoded_frame.hpp"
#include "wire/verdict.hpp"

namespace rocegate::datapath {

using VerdictSet = std::bitset<kVerdicts.size()>;

/// What a filter can ask of a frame or an event. The arrays hold the two ends.
struct FilterFields {
    /// Fills in the endpoints and tenants that have the addresses.
    void name_ends(const policy::Policy& policy, wire::NetworkId in_network);

    std::array<std::optional<wire::IpAddress>, 2> addresses;
    std::array<std::string_view, 2> endpoints;
    std::array<std::string_view, 2> tenants;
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
