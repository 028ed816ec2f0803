#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <span>

#include "conntrack/merge.hpp"

namespace rocegate::conntrack {

/// Makes a member's tables follow its master's, for the length of one stream of updates. What the
/// tables held before stays until the master has been offered it, in case the master dies
/// meanwhile.
class Replica {
public:
    /// The tables must belong to a group.
    explicit Replica(Tables& tables);

    /// A record's tombstones must not come after it. Throws InputError on a record that is not
    /// valid.
    void apply(std::span<const Tombstone> tombstones, std::span<const Update> updates);

    // For when the stream has named all that the master has.
    /// The next tombstones that the master lacks. The result is empty once there are no more.
    std::vector<Tombstone> take_tombstones(std::size_t most);
    /// Adds the next records that the master lacks. Returns whether those were the last.
    bool take_offers(std::size_t most, std::vector<Offer>& offers);
    /// Removes some of what the stream has not named, once the master has had the offers. Returns
    /// whether that was the last.
    bool drop_the_rest();

    // The master does not repeat its records, so a member keeps those that its own policy refuses
    // and tries them again after each reload.
    void before_reload(RecordId id, const datapath::Ruleset& next);
    void after_reload();

    /// How many of the master's records the member's policy or table has not taken.
    std::size_t refused() const { return refused_.size(); }
    /// Tries some of them again, if the table has room by now.
    void retry_refused();
    /// Makes tombstones for the connections among them that were refused before that time.
    void end_refused(Time before);

    /// The master's ID for one of this member's records, or kNoRecord.
    RecordId their_id_of(RecordId own) const {
        return own < their_ids_.size() ? their_ids_[own] : kNoRecord;
    }

private:
    using Changes = std::vector<std::pair<RecordId, SavedConnection>>;

    struct Refused {
        SavedConnection saved;
        Time since;
    };

    void apply(const Changes& changes);
    void retry(std::size_t most);
    /// Whether this member has seen the end of something that the master still takes to be open.
    bool has_ended_here(const SavedConnection& saved) const;
    bool would_displace_own(const SavedConnection& saved) const;
    /// Removes what the ID stood for, unless `successor` is the same.
    void forget(RecordId theirs, const SavedConnection& successor);

    Tables& tables_;
    absl::flat_hash_map<RecordId, RecordId> own_ids_;
    /// The member's own timers free IDs too, and this tells which record an ID stands for now.
    std::vector<RecordId> their_ids_;
    absl::flat_hash_map<RecordId, Refused> refused_;  // by the master's ID

    /// Whether the tables may hold something that the master has yet to be offered.
    bool has_own_records_;
    /// The master's records that would displace such a thing, by the master's ID.
    absl::btree_map<RecordId, SavedConnection> deferred_;
    Tombstones::Position next_tombstone_ = 0;
    RecordId next_offer_ = 0;
    RecordId next_to_drop_ = 0;
    flow::Slot next_to_evict_ = 0;
    bool has_offered_all_ = false;
    absl::flat_hash_set<RecordId> ended_by_master_;  // which tells the hosts itself
    std::vector<Offer> established_;                 // here, but not yet on the master
};

}  // namespace rocegate::conntrack
