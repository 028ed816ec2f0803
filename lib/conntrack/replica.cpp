#include "conntrack/replica.hpp"

#include "base/error.hpp"
#include "conntrack/eviction.hpp"
#include "conntrack/reload.hpp"
#include "conntrack/snapshot.hpp"

namespace rocegate::conntrack {

namespace {
// The limits of one call, so that handshakes do not wait long.
constexpr RecordId kMostVisited = 1U << 16U;
constexpr std::size_t kMostChanged = 2048;
}  // namespace

Replica::Replica(Tables& tables) : tables_(tables), has_own_records_(tables.flows.size() > 0) {
    tables_.replication->tombstones.change_master();
    tables_.replication->tombstones.set_merging(true);
}

void Replica::apply(std::span<const Tombstone> tombstones, std::span<const Update> updates) {
    Tombstones& own = tables_.replication->tombstones;
    for (const Tombstone& tombstone : tombstones) {
        const RecordId ended = take_tombstone(tables_, tombstone);
        if (ended != kNoRecord && !has_offered_all_) ended_by_master_.insert(ended);
        if (own.count_of(tombstone.name) == tombstone.count.get())
            own.note_that_master_has(tombstone.name);
    }
    Changes changes;
    std::optional<wire::Tunnel> tunnel;
    for (const Update& update : updates) {
        if (const auto saved = decode_tunnel(update.record)) {
            tunnel = saved->tunnel;
            continue;
        }
        auto saved = decode(update.record);
        if (!saved || update.id.get() == kNoRecord) throw InputError("a record is not valid");
        if (needs_tunnel(update.record)) attach(*saved, std::exchange(tunnel, std::nullopt));
        changes.emplace_back(update.id.get(), *saved);
    }
    apply(changes);
}

bool Replica::has_ended_here(const SavedConnection& saved) const {
    return (saved.kind != SavedConnection::Kind::connection || is_open(saved.connection.state)) &&
           tables_.replication->tombstones.is_news(RecordName::of(saved));
}

/// A teardown counts too, since the master may have yet to tell those hosts.
bool Replica::would_displace_own(const SavedConnection& saved) const {
    const auto holder =
        tables_.connections.directory().holder_of_id(saved.connection, cm::kRequester);
    return (holder && tables_.connections[holder->connection].state == cm::State::revoked) ||
           would_displace(tables_, saved, true);
}

void Replica::apply(const Changes& changes) {
    std::vector<SavedConnection> records;
    std::vector<RecordId> sources;
    for (const auto& [theirs, saved] : changes) {
        if (saved.kind == SavedConnection::Kind::none || has_ended_here(saved)) {
            forget(theirs, {});
            continue;
        }
        forget(theirs, saved);
        if (has_own_records_ && would_displace_own(saved)) {
            deferred_.emplace(theirs, saved);
            continue;
        }
        if (!has_offered_all_ && saved.connection.state == cm::State::replied) {
            const RecordId same = find_same(tables_, saved);
            if (same != kNoRecord &&
                tables_.connections[index_of_record(same)].state == cm::State::established)
                established_.push_back(offer_of(tables_, same));
        }
        records.push_back(saved);
        sources.push_back(theirs);
    }
    evict_learned(tables_, kEntriesPerConnection * records.size(), next_to_evict_);
    const std::vector<Restored> results = restore(tables_, records);
    their_ids_.resize(end_record_id(tables_), kNoRecord);
    for (std::size_t i = 0; i < results.size(); ++i) {
        const RecordId theirs = sources[i];
        if (!results[i].is_accepted) refused_[theirs] = {records[i], tables_.now};
        if (results[i].id == kNoRecord) continue;
        own_ids_[theirs] = results[i].id;
        their_ids_[results[i].id] = theirs;
    }
}

void Replica::forget(RecordId theirs, const SavedConnection& successor) {
    refused_.erase(theirs);
    deferred_.erase(theirs);
    const auto mapping = own_ids_.extract(theirs);
    if (mapping.empty() || their_ids_[mapping.mapped()] != theirs) return;
    const RecordId own = mapping.mapped();
    their_ids_[own] = kNoRecord;
    if (find_same(tables_, successor) == own) return;
    // A timewait has no record, but data may still come to a member that forwards.
    if (shares_traffic(tables_.role) && successor.kind == SavedConnection::Kind::none &&
        !is_record_of_flow(own)) {
        const cm::Connection& connection = tables_.connections[index_of_record(own)];
        if (connection.state == cm::State::closing)
            return tables_.transition(index_of_record(own), on_end(connection, tables_.now));
    }
    forget_record(tables_, own);
}

std::vector<Tombstone> Replica::take_tombstones(std::size_t most) {
    return tables_.replication->tombstones.since(next_tombstone_, most, true);
}

bool Replica::take_offers(std::size_t most, std::vector<Offer>& offers) {
    if (has_offered_all_) return true;
    for (; !established_.empty() && offers.size() < most; established_.pop_back())
        offers.push_back(established_.back());
    const RecordId end = std::min(end_record_id(tables_), next_offer_ + kMostVisited);
    for (; next_offer_ < end && offers.size() < most; ++next_offer_) {
        const RecordId id = next_offer_;
        if (their_id_of(id) == kNoRecord && has_record(tables_, id) &&
            !ended_by_master_.contains(id))
            offers.push_back(offer_of(tables_, id));
    }
    has_offered_all_ = established_.empty() && next_offer_ >= end_record_id(tables_);
    if (has_offered_all_) ended_by_master_ = {};
    return has_offered_all_;
}

bool Replica::drop_the_rest() {
    const RecordId end = std::min(end_record_id(tables_), next_to_drop_ + kMostVisited);
    for (std::size_t dropped = 0; next_to_drop_ < end && dropped < kMostChanged; ++next_to_drop_) {
        if (their_id_of(next_to_drop_) != kNoRecord || !has_record(tables_, next_to_drop_))
            continue;
        forget_record(tables_, next_to_drop_);
        ++dropped;
    }
    if (next_to_drop_ < end_record_id(tables_)) return false;
    next_to_drop_ = kNoRecord - kMostVisited;  // what is added from now on has been named
    has_own_records_ = false;
    apply(Changes(deferred_.begin(),
                  std::next(deferred_.begin(), static_cast<std::ptrdiff_t>(
                                                   std::min(deferred_.size(), kMostChanged)))));
    if (!deferred_.empty()) return false;
    tables_.replication->tombstones.set_merging(false);
    retry_refused();
    return true;
}

void Replica::before_reload(RecordId id, const datapath::Ruleset& next) {
    if (their_id_of(id) == kNoRecord || !has_record(tables_, id)) return;
    const SavedConnection saved = saved_form_of(tables_, id);
    if (saved.connection.state != cm::State::revoked && !is_permitted(saved, next))
        refused_[their_ids_[id]] = {saved, tables_.now};
}

void Replica::after_reload() {
    retry(refused_.size());
}

void Replica::retry_refused() {
    constexpr std::size_t kMostAtOnce = 8 * kMostChanged;
    if (refused_.empty()) return;
    evict_learned(tables_, kEntriesPerConnection * std::min(refused_.size(), kMostChanged),
                  next_to_evict_);
    if (tables_.quotas.fits_table(kEntriesPerConnection)) retry(kMostAtOnce);
}

void Replica::retry(std::size_t most) {
    Changes retries;
    std::vector<Time> times;
    for (const auto& [theirs, refused] : refused_) {
        if (retries.size() == most) break;
        if (!is_permitted(refused.saved, *tables_.rules)) continue;
        retries.emplace_back(theirs, refused.saved);
        times.push_back(refused.since);
    }
    apply(retries);
    for (std::size_t i = 0; i < retries.size(); ++i) {
        if (const auto again = refused_.find(retries[i].first); again != refused_.end())
            again->second.since = times[i];
    }
}

void Replica::end_refused(Time before) {
    constexpr std::size_t kMostAtOnce = Tombstones::kMostInAccount / 2;  // so none is forgotten
    std::size_t ended = 0;
    const bool has_room = tables_.quotas.fits_table(kEntriesPerConnection);
    absl::erase_if(refused_, [&](const auto& each) {
        const auto& [saved, since] = each.second;
        if (since >= before || saved.kind != SavedConnection::Kind::connection ||
            !is_open(saved.connection.state) || ended == kMostAtOnce ||
            (has_room && is_permitted(saved, *tables_.rules))) {
            return false;
        }
        note_end(tables_, RecordName::of(saved), Tombstone::Cause::gateway);
        ++ended;
        return true;
    });
}

}  // namespace rocegate::conntrack
