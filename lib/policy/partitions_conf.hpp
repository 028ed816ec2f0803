#pragma once

#include <string>
#include <string_view>

#include "policy/model.hpp"

namespace rocegate::policy {

/// What to make of a GUID that no endpoint has.
enum class UnknownGuids : std::uint8_t { warn, invent_endpoints };

/// Adds the partitions of an OpenSM file to a model. One whose key the model has already keeps its
/// name and settings, and gains the file's members. Throws InputError on a syntax error.
void add_partitions_conf(std::string_view text, const std::string& file_name, Model& model,
                         UnknownGuids unknown = UnknownGuids::warn);

}  // namespace rocegate::policy
