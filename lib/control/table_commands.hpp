#pragma once

// What the operator's commands do to the tables. They run on the control core.

#include <future>

#include "control/controller.hpp"

namespace rocegate::control {

/// Opens one direction of a QP, in the given partition or else the first that the two addresses
/// share. Returns that partition, or why not.
policy::Access pin_qp(Controller& controller, const flow::Key& key,
                      const policy::Partition* partition);

/// Removes an entry. If it belongs to a connection, the connection is revoked.
void remove_qp(Controller& controller, flow::Slot slot);

/// Asks the group's members to acknowledge all changes so far, even if they have done so before.
std::future<Confirmations::Outcome> confirm_changes(Controller& controller);

/// Unties some connections from a port's number, which is to stand for another port. It begins at
/// `next`, moves that on, and returns whether it has reached the last.
bool forget_port(Controller& controller, PortIndex port, conntrack::ConnectionId& next);

}  // namespace rocegate::control
