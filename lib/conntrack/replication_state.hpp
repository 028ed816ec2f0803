#pragma once

#include "base/pages.hpp"
#include "conntrack/tombstones.hpp"

namespace rocegate::conntrack {

/// What a member of a group keeps beside its tables, to compare and merge them with another's.
struct ReplicationState {
    explicit ReplicationState(RecordId end) : births(end) {}

    /// Makes this member's next decisions newer than that version, and than its own table.
    void begin_term_after(TableVersion other) { term = std::max(version.term, other.term) + 1; }
    /// Counts a decision of the master. The table takes its term only now, so a master that has
    /// been alone and has seen nothing does not outrank those that carried on.
    TableVersion next_version() {
        return version = {term, version.term == term ? version.position + 1 : 1};
    }

    /// Takes the version of the master or of the disk, whose records the table now has.
    void adopt(TableVersion other) { version = copied_at = other; }

    TableVersion version;
    TableVersion copied_at;  // the copies in the table had not ended by this version
    std::uint64_t term = 1;  // of this member, while it is the master
    Tombstones tombstones;
    /// By record, the version at which this member admitted it. It is 0 for a copy.
    PagedArray<TableVersion> births;
};

}  // namespace rocegate::conntrack
