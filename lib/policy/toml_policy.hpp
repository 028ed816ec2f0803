#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "policy/policy.hpp"

namespace rocegate::policy {

/// Reads a policy, or throws InputError. `file` names it in messages.
std::shared_ptr<const Policy> parse_policy(std::string_view text,
                                           const std::filesystem::path& file);

std::shared_ptr<const Policy> load_policy(const std::filesystem::path& file);

/// Everyone in one learning partition.
std::shared_ptr<const Policy> open_policy();

}  // namespace rocegate::policy
