#pragma once

// What the commands that change a policy print.

#include "admin/tenants.hpp"
#include "base/json.hpp"

namespace rocegate::app {

void print_warnings(const std::vector<std::string>& warnings);

/// A line of `--json`, with `tenant`, `result` and `revision`.
Json result_of(const std::string& tenant, admin::Effect effect, admin::Revision revision);

/// Runs a command that changes a tenant. With `json`, a refusal is also printed as a result.
int with_refusal_as_json(const std::string& tenant, bool json, absl::FunctionRef<int()> command);

}  // namespace rocegate::app
