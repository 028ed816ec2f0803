#pragma once

// The record of each change that a command has made (doc/members.md).

#include "admin/store.hpp"
#include "base/json.hpp"

namespace rocegate::admin {

inline constexpr std::size_t kRecordsKept = 10'000;
/// A longer text is kept beside its record, and only for a shorter time.
inline constexpr std::size_t kLongestTextInRecord = 8192;
inline constexpr std::size_t kLongTextsKept = 200;

/// A change's record, with what is needed to undo it.
struct Record {
    Record(const Change& change, const Store& store, const std::optional<std::string>& etcd_user);

    std::string name;  // no other record has it
    std::string text;
    std::map<std::string, std::string> long_texts;  // by name
};

/// The newest first, each with `revision`, `time`, `user` and `summary`.
std::vector<Json> read_history(Store& store);

struct RollbackRequest {
    Revision revision = 0;
    bool keeps_members = false;  // leaves the parts that `member` has changed since
    bool is_dry_run = false;
};

struct Rollback {
    std::vector<std::string> names;  // of the parts that it changes, and "base"
    Revision revision = 0;           // the policy's afterwards
    std::vector<std::string> warnings;
};

/// Undoes the recorded changes after a revision, as one new change. Throws InputError.
Rollback roll_back(Store& store, const RollbackRequest& request);

}  // namespace rocegate::admin
