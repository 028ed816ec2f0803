#include "conntrack/reload.hpp"

#include "conntrack/handover.hpp"
#include "conntrack/replica.hpp"
#include "conntrack/snapshot.hpp"
#include "conntrack/teardown.hpp"

namespace rocegate::conntrack {

using cm::State;
using flow::Kind;
using flow::Slot;

namespace {

constexpr RecordId kSlice = 2048;

bool allows(const datapath::Ruleset& rules, const cm::Connection& connection, Kind kind) {
    const bool has_service = kind == Kind::connection || kind == Kind::resolved;
    return rules.verdict_for(key_towards(connection, cm::kResponder), kind, connection.partition,
                             wire::kDefaultPKey) &&
           (!has_service || offers_service(*rules.policy().partition(connection.partition),
                                           wire::port_of_service(connection.service)));
}

/// Empty if the rules forbid the entry.
std::optional<flow::CachedVerdict> verdict_under(const datapath::Ruleset& rules,
                                                 const Tables& tables, Slot slot) {
    const flow::Entry& entry = tables.flows[slot];
    const auto verdict =
        rules.verdict_for(entry.key(), entry.kind, entry.partition,
                          wire::PKey(entry.cached.wire_key), datapath::ingress_of(entry.cached));
    if (!verdict || entry.kind != Kind::resolved) return verdict;
    const bool is_offered = offers_service(*rules.policy().partition(entry.partition),
                                           tables.flow_states[slot].service_port);
    return is_offered ? verdict : std::nullopt;
}

}  // namespace

bool is_permitted(const SavedConnection& saved, const datapath::Ruleset& rules) {
    return allows(rules, saved.connection, flow_kind_of(saved));
}

Reload::Reload(Tables& tables, datapath::Ruleset& next) : tables_(tables), next_(next) {
    tables_.log.subscribe(changes_);
}

bool Reload::prepare(Replica* replica) {
    for (const RecordId end = position_ + kSlice; position_ < end; ++position_)
        remove_if_forbidden(position_, replica);
    if (position_ < end_record_id(tables_)) return false;
    // A slice takes in more changes than handshakes can make between two, so this comes to an end.
    std::vector<RecordId> changed;
    tables_.log.take(changes_, kSlice, changed, changed);
    const bool is_all = !changes_.is_behind();
    for (const RecordId id : changed) remove_if_forbidden(id, replica);
    return is_all;
}

void Reload::remove_if_forbidden(RecordId id, Replica* replica) {
    if (replica != nullptr) replica->before_reload(id, next_);
    const std::uint32_t index = index_of_record(id);
    if (!is_record_of_flow(id)) {
        if (index >= tables_.connections.end_id()) return;
        const cm::Connection& connection = tables_.connections[index];
        if (connection.state == State::revoked) {
            if (!tells_hosts(tables_, next_)) tables_.transition(index, {State::free});
        } else if (connection.state != State::free &&
                   (!allows(next_, connection, Kind::connection) ||
                    is_inherited(key_towards(connection, cm::kResponder), connection.partition))) {
            revoke(tables_, index, Change::Kind::revoked, &next_);
        }
    } else if (index < tables_.flows.end_slot() && tables_.flows.is_live(index)) {
        const flow::Entry& entry = tables_.flows[index];
        const auto verdict = verdict_under(next_, tables_, index);
        // A connection goes by its own record. A learned entry would only be learned again.
        if (entry.kind != Kind::connection && entry.kind != Kind::learned &&
            (!verdict || is_inherited(entry.key(), entry.partition)))
            return tables_.remove_flow(index);
        if (verdict && *verdict == entry.cached && !entry.is_blocked())
            tables_.flows.extend_verdict(index, next_.generation);
    }
}

bool Reload::is_inherited(const flow::Key& key, std::uint16_t partition) const {
    // Another member may lag, and so take the next tenant's own connection for the former's.
    return is_master(tables_.role) &&
           changes_tenant(tables_.rules->policy(), next_.policy(), key, partition);
}

void Reload::adopt() {
    tables_.log.unsubscribe(changes_);
    tables_.adopt(next_);
    position_ = 0;
}

bool Reload::finish() {
    for (const RecordId end = position_ + kSlice; position_ < end; ++position_) {
        const std::uint32_t index = index_of_record(position_);
        if (is_record_of_flow(position_)) {
            if (index < tables_.flows.end_slot() && tables_.flows.is_live(index)) renew(index);
        } else if (index < tables_.connections.end_id() &&
                   tables_.connections[index].state != State::free) {
            tables_.identify_again(index);
        }
    }
    return position_ >= end_record_id(tables_);
}

void Reload::renew(Slot slot) {
    const flow::Entry& entry = tables_.flows[slot];
    if (entry.generation.load(std::memory_order_relaxed) != next_.generation &&
        !entry.is_blocked()) {
        const auto verdict = verdict_under(next_, tables_, slot);
        if (!verdict) return tables_.remove_flow(slot);
        tables_.flows.renew_verdict(slot, *verdict, next_.generation);
    }
    if (entry.kind != Kind::connection) tables_.identify_flow_again(slot);
}

}  // namespace rocegate::conntrack
