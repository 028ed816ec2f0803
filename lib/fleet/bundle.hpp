#pragma once

// A policy and its partitions.conf as one value in etcd (doc/dev/formats.md).

#include <filesystem>
#include <memory>
#include <string>

#include "policy/parts.hpp"

namespace rocegate::fleet {

struct Bundle {
    std::string value;
    policy::Base base;
};

/// Reads a policy file, or the base of a policy in parts. Throws InputError, also for a blank file
/// unless `is_forced`.
Bundle pack(const std::filesystem::path& file, bool is_forced);

/// One Zstandard frame, and back. `name` is for messages.
std::string compress(const std::string& text, int level);
std::string decompress(std::string_view packed, const std::string& name);

/// `name` is for messages. Throws InputError.
policy::Base unpack(std::string_view value, const std::string& name);

/// A value and its parts as one text, for the cache. Without parts it is the value itself.
std::string join_parts(const std::string& value, const policy::PartTexts& parts);
/// Leaves the value in `text`. Throws InputError.
policy::PartTexts split_parts(std::string_view& text);

}  // namespace rocegate::fleet
