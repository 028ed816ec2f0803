#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "policy/part_set.hpp"

namespace rocegate::policy {

/// Gives the text of the partitions.conf that a policy names, if there is one.
using ReadConf = std::function<std::optional<std::string>(const std::filesystem::path&)>;
std::optional<std::string> read_if_present(const std::filesystem::path& file);

/// Reads a policy that may have parts, or throws InputError.
Base parse_base(std::string_view text, const std::filesystem::path& file,
                const ReadConf& read_conf = read_if_present);

/// Reads a policy, or throws InputError. `file` names it in messages.
std::shared_ptr<const Policy> parse_policy(std::string_view text, const std::filesystem::path& file,
                                           const ReadConf& read_conf = read_if_present);

/// Throws InputError if any part is refused. `names` is an empty set, which names them in messages.
std::shared_ptr<const Policy> compose_all(Base base, const PartSet& names, const PartInputs& parts);

/// Takes a file, or a directory with a base and its parts.
std::shared_ptr<const Policy> load_policy(const std::filesystem::path& file);

/// Everyone in one learning partition.
std::shared_ptr<const Policy> open_policy();

}  // namespace rocegate::policy
