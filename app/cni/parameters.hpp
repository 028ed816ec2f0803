#pragma once

// What the runtime says of one attachment, in the environment. All of it throws Error.

#include <optional>
#include <string>

namespace rocegate::cni {

/// The value, or nothing if the variable is unset or empty.
std::optional<std::string> variable(const char* name);
std::string required_variable(const char* name);

std::string container_id();
std::string interface_name();
/// The value of a key in CNI_ARGS.
std::optional<std::string> argument(std::string_view key);

/// Whether it has only letters, digits, "_", "." and "-", and begins with a letter or a digit.
bool is_identifier(std::string_view text);

}  // namespace rocegate::cni
