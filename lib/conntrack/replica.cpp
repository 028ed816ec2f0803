#include "conntrack/replica.hpp"

#include "base/error.hpp"
#include "conntrack/reload.hpp"
#include "conntrack/snapshot.hpp"

namespace rocegate::conntrack {

Replica::Replica(Tables& tables) : tables_(tables), has_own_records_(tables.flows.size() > 0) {
    tables_.replication->tombstones.change_master();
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
    const cm::End& requester = saved.connection.ends[cm::kRequester];
    const auto holder = tables_.connections.directory().by_address(
        {requester.address, saved.connection.network}, requester.id);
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
    constexpr RecordId kMostVisited = 1U << 16U;  // so that handshakes do not wait long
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

void Replica::drop_the_rest() {
    for (RecordId id = 0; id < end_record_id(tables_); ++id) {
        if (their_id_of(id) == kNoRecord) forget_record(tables_, id);
    }
    has_own_records_ = false;
    apply(Changes(deferred_.begin(), deferred_.end()));
}

void Replica::before_reload(RecordId id, const datapath::Ruleset& next) {
    if (their_id_of(id) == kNoRecord || !has_record(tables_, id)) return;
    const SavedConnection saved = saved_form_of(tables_, id);
    if (saved.connection.state != cm::State::revoked && !is_permitted(saved, next))
        refused_[their_ids_[id]] = {saved, tables_.now};
}

void Replica::after_reload() {
    Changes retries;
    for (const auto& [theirs, refused] : refused_) {
        if (is_permitted(refused.saved, *tables_.rules))
            retries.emplace_back(theirs, refused.saved);
    }
    apply(retries);
}

void Replica::end_refused(Time before) {
    constexpr std::size_t kMostAtOnce = Tombstones::kMostInAccount / 2;  // so none is forgotten
    std::size_t ended = 0;
    absl::erase_if(refused_, [&](const auto& each) {
        const auto& [saved, since] = each.second;
        if (since >= before || saved.kind != SavedConnection::Kind::connection ||
            !is_open(saved.connection.state) || ended == kMostAtOnce) {
            return false;
        }
        note_end(tables_, RecordName::of(saved), Tombstone::Cause::gateway);
        ++ended;
        return true;
    });
}

}  // namespace rocegate::conntrack
