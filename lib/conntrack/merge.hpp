#pragma once

// Joins two members' tables, so that the connections of both are kept and so are the removals of
// both. A member hands its master first the tombstones and then the records that the master lacks.

#include "conntrack/tables.hpp"

namespace rocegate::conntrack {

/// A record that a member has and its master lacks. This is also its form in messages.
struct Offer {
    Record record;
    Record tunnel;               // only if the record needs one
    wire::Be32 tombstone_count;  // of its name, in the member's table
    PackedVersion alive_at;      // any end of it is newer than this
    std::uint8_t is_own;         // that member admitted it
    /// No group has written the member's table, so nothing tells whether this has ended since.
    std::uint8_t is_unversioned;
};

// Outside a group, these two do nothing.
/// Notes that the master has admitted something.
void note_birth(Tables& tables, RecordId id);
/// Notes that this member has ended something, or has seen its hosts end it.
void note_end(Tables& tables, const RecordName& name, Tombstone::Cause cause);

/// Takes a tombstone from another member or from the disk. If it is newer than the record of its
/// name, that is ended and its ID is returned. Otherwise the result is kNoRecord.
RecordId take_tombstone(Tables& tables, Tombstone tombstone);

/// Whether restoring the record would remove something else that is in use.
bool would_displace(const Tables& tables, const SavedConnection& saved, bool outranks_learned);

Offer offer_of(const Tables& tables, RecordId id);
/// As the master, keeps what is offered unless it has ended. A connection that cannot be kept is
/// ended towards its hosts. `horizon` is from when the member began to get the master's tombstones.
/// Throws InputError if the record is not valid.
void take_offer(Tables& tables, const Offer& offer, const Horizon& horizon);

}  // namespace rocegate::conntrack
