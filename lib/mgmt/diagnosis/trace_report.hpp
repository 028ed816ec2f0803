#pragma once

#include "base/json.hpp"
#include "datapath/trace/trace.hpp"
#include "runtime/port_table.hpp"

namespace rocegate::mgmt {

/// Adds to a frame's event what each stage did with it: as fields, and in words under "stages".
void add_stages(const datapath::TracedFrame& frame, const policy::Policy& policy,
                const runtime::PortTable& ports, Json& event);

}  // namespace rocegate::mgmt
