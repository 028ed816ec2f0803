#pragma once

#include "mgmt/connection.hpp"
#include "runtime/gateway.hpp"

namespace rocegate::mgmt {

/// Writes a row for each endpoint in each partition, and returns their count.
Json list_usage(runtime::Gateway& gateway, Connection& client);

}  // namespace rocegate::mgmt
