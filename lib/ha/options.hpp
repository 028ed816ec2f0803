#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rocegate::ha {

/// As the user gave them.
struct Options {
    std::optional<unsigned> priority;
    std::optional<std::string> guid;
    std::optional<std::string> key_file;
    std::optional<std::string> listen;
    std::optional<std::uint16_t> vlan;
    std::vector<std::string> peers;
    std::optional<std::string> etcd;

    bool are_given() const {
        return priority || guid || key_file || listen || vlan || !peers.empty() || etcd;
    }
};

}  // namespace rocegate::ha
