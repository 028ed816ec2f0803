#pragma once

// Brings the tables into line with a new policy. A lowered quota ends nothing.

#include "conntrack/tables.hpp"

namespace rocegate::conntrack {

/// Whether the rules allow a connection, or an entry that belongs to none.
bool is_permitted(const SavedConnection& saved, const datapath::Ruleset& rules);

class Replica;

/// One reload. It goes through the tables twice, a slice at a time, so that handshakes are served
/// in between. The tables are consistent after each call.
class Reload {
public:
    /// Both must outlive it.
    Reload(Tables& tables, datapath::Ruleset& next);
    ~Reload() { tables_.log.unsubscribe(changes_); }
    Reload(const Reload&) = delete;
    Reload& operator=(const Reload&) = delete;

    /// The first pass, under the old rules. It revokes what the next rules forbid, and keeps the
    /// cached verdicts that they leave as they are, so those flows never leave the fast path. It
    /// returns true once nothing forbidden is left, and adopt() must then follow at once.
    bool prepare(Replica* replica);
    /// To be called once no worker can see the old rules.
    void adopt();
    /// The second pass. It renews the other cached verdicts, and moves what has come to belong to
    /// another endpoint. Returns whether it is through.
    bool finish();

private:
    void remove_if_forbidden(RecordId id, Replica* replica);
    bool is_inherited(const flow::Key& key, std::uint16_t partition) const;
    void renew(flow::Slot slot);

    Tables& tables_;
    datapath::Ruleset& next_;
    ChangeLog::Cursor changes_;  // which has what is made behind the first pass
    RecordId position_ = 0;
};

}  // namespace rocegate::conntrack
