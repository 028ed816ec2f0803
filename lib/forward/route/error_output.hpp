#pragma once

#include "forward/route/icmp_error.hpp"
#include "forward/route/step.hpp"

namespace rocegate::forward {

/// Refuses a frame with the verdict that goes with the error, and tells its sender if it may.
void refuse_with_error(const RouteStep& step, std::size_t index, IcmpError error);

}  // namespace rocegate::forward
