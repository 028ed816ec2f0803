#pragma once

// The operations of the CNI specification, section 2. Each takes the network's configuration.

#include "base/json.hpp"

namespace rocegate::cni {

/// Returns the result. If it throws, it has tried to undo all that it did.
Json add(const Json& config);
void del(const Json& config);
void check(const Json& config);

}  // namespace rocegate::cni
