#pragma once

// Edits of a part's TOML. The document must be one that parse_part() accepts.

#include <span>

#include "policy/toml_value.hpp"

namespace rocegate::policy {

/// Takes own or borrowed endpoints out of every table.
void erase_endpoints(toml::table& part, std::span<const std::string> names);

/// The list under a key, which is made if it is absent.
toml::array& list_in(toml::table& table, std::string_view key);

toml::date_time to_toml(WallTime time);
std::string to_text(const toml::table& part);

}  // namespace rocegate::policy
