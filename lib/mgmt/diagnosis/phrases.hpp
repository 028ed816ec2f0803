#pragma once

// The sentences and fields that `trace` and `explain` have in common.

#include "base/json.hpp"
#include "datapath/trace/record.hpp"

namespace rocegate::mgmt {

/// As in "limited_pair: both ends are limited members".
std::string verdict_phrase(Verdict verdict);
/// As in "port left, VLAN 10, MAC 02:00:00:00:00:01". It leaves out what is empty or 0.
std::string link_phrase(std::string_view port, std::uint16_t vlan,
                        const std::optional<wire::Mac>& mac);
/// As in "client is bound to port left or right, VLAN 10".
std::string binding_phrase(const policy::Endpoint& endpoint);

std::string entry_phrase(const datapath::EntrySummary& entry, const policy::Policy& policy,
                         const wire::IpAddress& sender);
Json describe(const datapath::EntrySummary& entry, const policy::Policy& policy);

/// The rates that a frame has to pass, in their order. Each has "of", "name", "direction" and
/// "bps".
Json rates_between(const policy::Policy& policy, policy::EndpointId sender,
                   policy::EndpointId receiver, std::uint16_t partition);
std::string rates_phrase(const Json& rates);

}  // namespace rocegate::mgmt
