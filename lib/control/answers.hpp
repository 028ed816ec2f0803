#pragma once

// The CM messages that the gateway sends in a host's name.

#include <cstdint>
#include <string_view>
#include <vector>

#include "cm/connection.hpp"
#include "wire/verdict.hpp"

namespace rocegate::control {

/// The REJ or SIDR_REP that tells the sender of a request why it was refused.
std::vector<std::uint8_t> build_refusal(const wire::Frame& frame, Verdict verdict, wire::PKey key);

/// The message that ends a connection, or its handshake, at one of its ends.
std::vector<std::uint8_t> build_revocation(const cm::Connection& connection, cm::Role receiver,
                                           wire::PKey key);

}  // namespace rocegate::control
