#pragma once

#include "forward/route/step.hpp"

namespace rocegate::forward {

/// Whether a frame may reach the machine itself, if that is where it is addressed. `other` and the
/// partitions are about transit, since no router works without ARP. But nothing lifts a binding.
bool may_be_local(const datapath::Packet& packet, bool passes);

/// Gives a frame to its twin, if local_delivery.hpp allows it and its sender is within its limits.
/// In any case the frame gets a verdict, and goes no further.
void deliver_locally(const RouteStep& step, std::size_t index);

}  // namespace rocegate::forward
