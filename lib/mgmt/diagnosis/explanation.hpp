#pragma once

#include "mgmt/diagnosis/question.hpp"
#include "mgmt/event_log.hpp"

namespace rocegate::mgmt {

// Whether two addresses may talk, and why. The answer has the fields of `explain --json`, and under
// "lines" the same for a person. Both throw InputError.

Json explain(const std::shared_ptr<const policy::Policy>& policy, const Question& question);
Json explain(runtime::Gateway& gateway, EventLog& event_log, const Json& request);

}  // namespace rocegate::mgmt
