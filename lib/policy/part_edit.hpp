#pragma once

// Edits of a part's TOML. The document must be one that parse_part() accepts.

#include <span>

#include "policy/toml_value.hpp"

namespace rocegate::policy {

/// Takes own or borrowed endpoints out of every table.
void erase_endpoints(toml::table& part, std::span<const std::string> names);

/// Sets or ends a member's time of expiry.
void set_expiry(toml::table& part, const std::string& name, std::optional<WallTime> time);

/// Whether it says more than `member` writes, such as a rate. It then outlasts its members, since
/// the next ones would otherwise go without.
bool has_own_settings(const toml::table& part);

/// The list under a key, which is made if it is absent.
toml::array& list_in(toml::table& table, std::string_view key);

std::string to_text(const toml::table& part);

}  // namespace rocegate::policy
