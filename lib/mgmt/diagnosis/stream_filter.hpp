#pragma once

#include "base/json.hpp"
#include "datapath/ruleset.hpp"
#include "datapath/trace/filter.hpp"

namespace rocegate::mgmt {

/// Reads the filter of `trace`, `capture` or `events`. Throws InputError.
datapath::TraceFilter trace_filter_in(const Json& request);

/// The first item of a stream. It warns of names that match nothing now. They are not refused,
/// since one may wait for a tenant or a port that is about to be added.
Json subscription(const datapath::TraceFilter& filter, const policy::Policy& policy,
                  const datapath::Site& site);

bool admits_event(const datapath::TraceFilter& filter, const Json& event,
                  const policy::Policy& policy);

}  // namespace rocegate::mgmt
