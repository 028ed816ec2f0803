#pragma once

// The commands that list a bridge's and a router's tables. Each throws InputError in other modes.

#include "mgmt/connection.hpp"
#include "runtime/gateway.hpp"

namespace rocegate::mgmt {

Json list_fdb(runtime::Gateway& gateway, Connection& client);
Json list_routes(runtime::Gateway& gateway, Connection& client);
Json list_neighbours(runtime::Gateway& gateway, Connection& client);

Json describe(const runtime::Gateway& gateway, const datapath::Egress& egress);

}  // namespace rocegate::mgmt
