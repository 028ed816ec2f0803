#pragma once

// Changes of a tenant's members. Any number of them may run at once. Each throws InputError.

#include "admin/member_part.hpp"
#include "admin/tenants.hpp"

namespace rocegate::admin {

struct MemberOutcome {
    Effect effect{};
    Revision revision = 0;
    std::vector<std::string> names;  // those that it is about
    Text before;
    Text after;
};

MemberOutcome add_members(Store& store, const std::string& tenant, const NewMembers& added);

/// Takes out all of them if there are no names.
MemberOutcome remove_members(Store& store, const std::string& tenant,
                             const std::vector<std::string>& names);

/// Takes back an addition that a gateway has refused. While that text stayed, the gateway would
/// take no later addition to the part either.
void undo_addition(Store& store, const std::string& tenant, const MemberOutcome& outcome);

}  // namespace rocegate::admin
