#pragma once

#include <string>

#include "base/json.hpp"

namespace rocegate::cni {

/// What an ADD has made, or was about to.
struct Attachment {
    Json config;  // as it was then, so that a DEL finds the same policy and gateway
    std::string tenant;
    std::string member;
    std::string port;  // also the name of the host's end of the veth pair
    std::string mac;   // of the container's end
    bool is_complete = false;
};

/// Chooses the names and the MAC for the container that the environment describes. Throws Error.
Attachment plan_attachment(const Json& config);

/// A hash as 32 hexadecimal digits, for which nobody can find a second text.
std::string digest(std::string_view text);

}  // namespace rocegate::cni
