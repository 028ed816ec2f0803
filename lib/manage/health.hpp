#pragma once

#include "fleet/roster.hpp"
#include "gateway/status.hpp"

namespace rocegate::manage {

/// What a gateway that follows etcd tells the fleet.
fleet::Report report_of(const gateway::Status& status, const std::string& name);

}  // namespace rocegate::manage
