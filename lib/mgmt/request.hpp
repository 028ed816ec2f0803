#pragma once

// The fields of a control request. Each function throws InputError, naming the field.

#include <string>

#include "base/json.hpp"
#include "flow/entry.hpp"
#include "policy/policy.hpp"
#include "wire/address.hpp"

namespace rocegate::mgmt {

std::string text_in(const Json& request, const char* key);
std::optional<std::string> optional_text_in(const Json& request, const char* key);
std::optional<std::uint64_t> optional_number_in(const Json& request, const char* key,
                                                std::uint64_t least, std::uint64_t most);
wire::IpAddress address_in(const Json& request, const char* key);
/// Its network is the one that the request names, or else its partition's.
flow::Key key_in(const Json& request, const policy::Policy& policy);
/// Empty if the request names none.
std::optional<wire::NetworkId> network_in(const Json& request, const policy::Policy& policy);
/// Null if the request names none.
const policy::Partition* partition_in(const Json& request, const policy::Policy& policy);

}  // namespace rocegate::mgmt
