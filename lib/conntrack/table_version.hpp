#pragma once

#include <compare>

#include "wire/builder.hpp"

namespace rocegate::conntrack {

/// Tells how new a table is in its group, by the last connection that was admitted or ended.
struct TableVersion {
    /// Each master takes a term above its table's. A table that no group has written has 0.
    std::uint64_t term = 0;
    /// Counts that master's decisions.
    std::uint64_t position = 0;

    auto operator<=>(const TableVersion&) const = default;  // NOLINT(*-nullptr): as for Guid
};

/// The same in messages and files.
struct PackedVersion {
    static PackedVersion of(TableVersion version) {
        return {wire::big_endian(version.term), wire::big_endian(version.position)};
    }
    TableVersion get() const { return {term.get(), position.get()}; }

    wire::Be64 term;
    wire::Be64 position;
};

}  // namespace rocegate::conntrack
