#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ha/announcement.hpp"

namespace rocegate::ha {

/// One run of a member. The same GUID and address with another run is that member after a restart.
struct MemberId {
    Run run = 0;
    wire::Guid guid;
    SyncAddress address;

    static MemberId of(const Announcement& announcement) {
        return {announcement.rank.run, announcement.rank.guid, announcement.sync};
    }
    bool is_same_member(const MemberId& other) const {
        return guid == other.guid && address == other.address;
    }
    bool operator==(const MemberId&) const = default;
};

/// What etcd holds for an active-active group.
struct GroupRecord {
    std::uint64_t term = 0;  // it goes up with each change of master
    Run master = 0;
    /// Each of these has all that any master has confirmed. The master is one of them.
    std::vector<MemberId> in_step;
};

/// A read of the record, or a write that takes effect only if nobody has written since.
struct EtcdRequest {
    std::optional<GroupRecord> write;
    std::int64_t revision = 0;  // the one that was last read
};

/// The record as it is after a request. A write that ends in an error may yet take effect.
struct EtcdAnswer {
    std::string error;
    GroupRecord record;  // its term is 0 if there is none
    std::int64_t revision = 0;
};

}  // namespace rocegate::ha
