#pragma once

#include "policy/part_set.hpp"

namespace rocegate::policy {

/// The first few names, and how many more there are.
std::string list_briefly(const std::vector<std::string>& names);

/// One short line on how the parts in force differ between two sets.
std::string summarise(const PartSet& before, const PartSet& after, bool has_new_base);

}  // namespace rocegate::policy
