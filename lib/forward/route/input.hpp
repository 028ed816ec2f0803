#pragma once

#include "datapath/packet.hpp"
#include "forward/route/tables.hpp"

namespace rocegate::forward {

/// Refuses the frames that are not for the router, or whose IPv4 header is damaged. It comes before
/// the policy, since a switch floods frames that are for other MACs, and judging those could
/// refuse a connection that does not pass through the gateway.
void check_arrivals(datapath::Burst& burst, const RouteTables& tables);

}  // namespace rocegate::forward
