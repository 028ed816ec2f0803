#pragma once

#include <functional>
#include <string>

#include "runtime/status.hpp"
#include "runtime/usage.hpp"

namespace rocegate::mgmt {

/// Returns a function that renders the present metrics in Prometheus's text format.
std::function<std::string()> metrics_renderer(std::function<runtime::Status()> read,
                                              std::function<runtime::TenantUsage()> read_usage);

}  // namespace rocegate::mgmt
