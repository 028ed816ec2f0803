#pragma once

#include <cstdint>
#include <string>

#include "base/json.hpp"

namespace rocegate::cni {

/// How far an ADD has come, which decides what a DEL must wait for.
enum class Stage : std::uint8_t {
    planned,    // the policy has no member
    requested,  // the policy may have the member, but the interface has never been up
    admitted,   // the gateways have confirmed the member, so the interface may have been up
    complete,
};

/// What an ADD has made, or was about to.
struct Attachment {
    Json config;  // as it was then, so that a DEL finds the same policy and gateway
    std::string tenant;
    std::string member;
    std::string port;  // also the name of the host's end of the veth pair
    std::string mac;   // of the container's end
    Stage stage = Stage::planned;
};

/// Chooses the names and the MAC for the container that the environment describes. Throws Error.
Attachment plan_attachment(const Json& config);

/// A hash as 32 hexadecimal digits, for which nobody can find a second text.
std::string digest(std::string_view text);

}  // namespace rocegate::cni
