#pragma once

// A gateway may see an address leave one tenant and join the next in a single reload, or across a
// restart. The next must not inherit its connections to a shared server.

#include "conntrack/tables.hpp"

namespace rocegate::conntrack {

/// `after` must allow the flow.
bool changes_tenant(const policy::Policy& before, const policy::Policy& after, const flow::Key& key,
                    std::uint16_t partition);

/// For tables that were saved under `before`, and have just been restored.
void revoke_inherited(Tables& tables, const policy::Policy& before);

}  // namespace rocegate::conntrack
