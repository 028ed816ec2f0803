#pragma once

#include <deque>

#include "conntrack/events.hpp"

namespace rocegate::control {

/// The frames that the gateway has made, and that have yet to go to a worker.
using Outbox = std::deque<conntrack::OutgoingFrame>;

inline constexpr std::size_t kMostInOutbox = 4096;

}  // namespace rocegate::control
