#pragma once

#include <string>
#include <vector>

#include "policy/policy.hpp"

namespace rocegate::policy {

/// Statements that hold under only one of two policies.
struct Difference {
    std::vector<std::string> removed;
    std::vector<std::string> added;
};

Difference compare(const Policy& old_policy, const Policy& new_policy);

}  // namespace rocegate::policy
