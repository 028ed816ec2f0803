#pragma once

// The only changes that the gateway ever makes to a frame. `bytes` is where the RoCE frame lies.

#include "wire/frame.hpp"

namespace rocegate::wire {

/// Puts a key in the BTH, and in a REQ or a SIDR_REQ. The ICRC and any UDP checksum change by the
/// difference that this makes, so that a wrong one stays wrong.
void restamp(std::uint8_t* bytes, const Frame& frame, PKey key);

/// Sets ECN's congestion mark if the sender understands it, and returns whether it is new.
bool mark_congestion(std::uint8_t* bytes, const Frame& frame);

}  // namespace rocegate::wire
