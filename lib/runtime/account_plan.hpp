#pragma once

#include "datapath/accounts.hpp"

namespace rocegate::runtime {

/// The accounts that a policy needs, without their numbers.
datapath::Accounts plan_accounts(const policy::Policy& policy);

}  // namespace rocegate::runtime
