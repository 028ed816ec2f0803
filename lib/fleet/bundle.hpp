#pragma once

// A policy and its partitions.conf as one value in etcd (doc/fleet.md).

#include <filesystem>
#include <memory>
#include <string>

#include "policy/policy.hpp"

namespace rocegate::fleet {

struct Bundle {
    std::string value;
    std::shared_ptr<const policy::Policy> policy;
};

/// Reads and validates a policy file. Throws InputError.
Bundle pack(const std::filesystem::path& file);

/// `name` is for messages. Throws InputError.
std::shared_ptr<const policy::Policy> unpack(std::string_view value, const std::string& name);

}  // namespace rocegate::fleet
