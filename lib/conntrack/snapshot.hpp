#pragma once

// Copies of the tables' contents, for the disk and the standbys, and the way back from them.

#include <span>

#include "conntrack/tables.hpp"

namespace rocegate::conntrack {

inline constexpr std::size_t kMostUpdatesAtOnce = 1024;

flow::Kind flow_kind_of(const SavedConnection& saved);

/// All records have lower IDs than this.
RecordId end_record_id(const Tables& tables);
/// Whether the ID stands for something that is worth a record.
bool has_record(const Tables& tables, RecordId id);
SavedConnection saved_form_of(const Tables& tables, RecordId id);
/// The ID must stand for a connection, or for an entry that is not a learned one.
RecordName name_of_record(const Tables& tables, RecordId id);
/// Removes what a record stands for. No host is told.
void forget_record(Tables& tables, RecordId id);

/// The record whose flow entries a saved one would only put in again, or kNoRecord.
RecordId find_same(const Tables& tables, const SavedConnection& saved);
/// Takes note that another member has seen a record's entries in use.
void mark_used(Tables& tables, RecordId id);

/// Moves the cursor on by one batch. Returns whether it has reached the end of the log.
bool take_updates(const Tables& tables, ChangeLog::Cursor& cursor, std::vector<Update>& updates);

/// Grows the indexes once, before many connections are restored.
void reserve(Tables& tables, std::size_t connections);
/// Gets the memory for so many connections. Another thread may do this while they are restored.
void populate(const Tables& tables, std::size_t connections);

/// What has become of a saved record.
struct Restored {
    RecordId id = kNoRecord;
    /// False if it is against the policy or the table is full. A connection is then revoked, and
    /// has an ID until its hosts have been told.
    bool is_accepted = false;
};

/// Takes records in, in place of anything with the same numbers. Quotas do not apply.
/// Entries that are there already stay in place, so that their frames are not lost meanwhile.
std::vector<Restored> restore(Tables& tables, std::span<const SavedConnection> records);

}  // namespace rocegate::conntrack
