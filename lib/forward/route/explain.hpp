#pragma once

#include "datapath/forwarder.hpp"
#include "forward/route/tables.hpp"

namespace rocegate::forward {

/// Puts the workers' route lookup into words.
datapath::Egress explain_route(const RouteTables& tables, const datapath::Ruleset& rules,
                               PortIndex port, const datapath::Packet& packet);

}  // namespace rocegate::forward
