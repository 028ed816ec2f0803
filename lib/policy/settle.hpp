#pragma once

#include "policy/claims.hpp"
#include "policy/part_set.hpp"

namespace rocegate::policy {

/// One stored part, on its way into a set.
struct Candidate {
    std::int64_t written;
    PartSet::FormPointer wanted;
    PartSet::FormPointer held;  // the form that Claims has admitted, if any
    bool was_in_force;
    std::string error;  // why it does not hold what it wants
};

/// Each candidate comes holding its last good form, and leaves holding the form to put in force.
void settle(Claims& claims, std::span<Candidate> all, bool is_forced);

}  // namespace rocegate::policy
