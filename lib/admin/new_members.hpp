#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/wall_time.hpp"

namespace rocegate::admin {

/// What `member add` is given.
struct NewMembers {
    std::vector<std::string> names;
    /// With any of these, the one name is a new endpoint's. Otherwise the names are the base's.
    std::vector<std::string> addresses;
    std::vector<std::string> ports;
    std::vector<std::uint16_t> vlans;
    std::vector<std::string> macs;
    std::optional<std::string> network;
    std::vector<std::string> joins;
    std::optional<WallTime> expiry;
};

}  // namespace rocegate::admin
