#pragma once

#include <filesystem>

#include "conntrack/tables.hpp"

namespace rocegate::persist {

/// The files that a member of a group keeps beside its records (doc/dev/formats.md): the table's
/// version and the operator's removals.
class GroupFiles {
public:
    static constexpr const char* kVersion = "table-version";
    static constexpr const char* kRemovals = "removals";

    /// What is to be written once the records have caught up with it.
    struct Snapshot {
        conntrack::TableVersion version;
        conntrack::Tombstones::Position last_removal = 0;
        std::optional<std::vector<conntrack::Tombstone>> removals;  // if they have changed
    };

    explicit GroupFiles(std::filesystem::path records) : records_(std::move(records)) {}

    // For the control core. The tables must belong to a group.
    /// To be called before the records are restored, which are newer than any tombstone beside
    /// them. Returns what was wrong with the files, if anything.
    std::string load(conntrack::Tables& tables);
    Snapshot take(const conntrack::Tables& tables) const;

    /// The version changes with each handshake, so it is written only once a second unless
    /// `is_urgent` is set. Throws std::system_error.
    void write(const Snapshot& snapshot, bool is_urgent);
    /// For a directory that has been made again.
    void forget_written() { *this = GroupFiles(records_); }

private:
    std::filesystem::path records_;
    conntrack::TableVersion version_;
    conntrack::Tombstones::Position last_removal_ = 0;
    Time next_version_;
    Time retry_at_;
    std::exception_ptr failure_;
};

}  // namespace rocegate::persist
