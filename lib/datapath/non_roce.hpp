#pragma once

// The rules for frames that are not RoCE. Nothing here changes anything.

#include <cstddef>

#include "datapath/ingress.hpp"
#include "datapath/ruleset.hpp"
#include "policy/access.hpp"
#include "wire/frame.hpp"

namespace rocegate::datapath {

struct NonRoceResult {
    policy::Access access;
    /// Whether it carries RoCE in a tunnel, which the policy leaves to `other`.
    bool is_tunnelled_roce = false;
};

/// Whether one of the policy's exceptions lists an IP frame. No binding is checked.
bool has_exception(const policy::Model& model, const wire::Frame& frame, std::size_t size,
                   wire::NetworkId network);

/// For a frame that the parser accepted and found not to be RoCE. `size` is its whole length.
NonRoceResult classify_non_roce(const Ruleset& rules, const wire::Frame& frame, std::size_t size,
                                Ingress ingress, wire::NetworkId network);

}  // namespace rocegate::datapath
