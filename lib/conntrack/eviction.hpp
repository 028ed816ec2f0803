#pragma once

// Finds room within the quotas. An idle connection is still valid, so it is evicted only for a
// handshake that its responder has accepted, and its hosts are told.

#include "conntrack/tables.hpp"

namespace rocegate::conntrack {

/// Whether a new request may go on to its responder. If there is room only at the cost of an idle
/// entry, its quota is deferred until the REP, and nothing is evicted yet.
bool admit_request(Tables& tables, cm::Connection& request);

/// Charges a connection whose quota was deferred, now that its REP has come. Returns whether it
/// could.
bool make_room_for_connection(Tables& tables, cm::Connection& connection);

/// Adds a flow that belongs to no connection. Returns whether its frames may pass.
bool admit_flow(Tables& tables, const NewFlow& fresh);

/// Makes room in a member's table for its master's records, which know nothing of what the member
/// has learned. It takes only from tenants that are at a limit, and `next` is where it goes on.
void evict_learned(Tables& tables, std::size_t entries, flow::Slot& next);

/// Lets the workers accept new QPs again from those who have room by now.
void review_full_owners(Tables& tables);

}  // namespace rocegate::conntrack
