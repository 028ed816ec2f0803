#include "conntrack/snapshot.hpp"

#include <algorithm>

#include "base/prefetch.hpp"
#include "conntrack/ageing.hpp"
#include "conntrack/reload.hpp"
#include "conntrack/teardown.hpp"

namespace rocegate::conntrack {

using cm::kRequester;
using cm::kResponder;
using cm::State;
using flow::Claim;
using flow::Kind;
using flow::Slot;

namespace {

/// By SavedConnection::Kind.
constexpr std::array kFlowKinds{Kind::free, Kind::connection, Kind::pinned, Kind::resolved,
                                Kind::way_back};

SavedConnection save_flow(const Tables& tables, Slot slot) {
    const flow::Entry& entry = tables.flows[slot];
    SavedConnection saved{
        .kind = static_cast<SavedConnection::Kind>(std::ranges::find(kFlowKinds, entry.kind) -
                                                   kFlowKinds.begin()),
        .connection = {.ends = {cm::End{entry.source},
                                cm::End{.address = entry.destination, .qpn = entry.qp.qpn()}},
                       .network = entry.qp.network(),
                       .partition = entry.partition,
                       .request_key = wire::PKey(entry.cached.wire_key),
                       .is_long_idle = entry.claim.get() == Claim::lapsed},
        .qkey = entry.kind == Kind::resolved ? tables.flows.qkey(slot) : 0,
        .claims = {false, entry.claim.get() == Claim::peer},
        .idle = tables.flow_states[slot].is_idle};
    if (const std::uint16_t port = tables.flow_states[slot].service_port)
        saved.connection.service = wire::rdma_cm_service(port, true);
    return saved;
}

SavedConnection save_connection(const Tables& tables, ConnectionId id) {
    SavedConnection saved{SavedConnection::Kind::connection, tables.connections[id]};
    saved.tunnel = tables.connections.tunnel_of(id);
    cm::Connection& connection = saved.connection;
    connection.deadline = Time(std::max(connection.deadline, tables.now) - tables.now);
    if (!has_qps(connection.state)) return saved;
    const Slot back = connection.ends[kRequester].entry;
    const Slot forth = connection.ends[kResponder].entry;
    saved.reply_key = wire::PKey(tables.flows[back].cached.wire_key);
    saved.claims = {tables.flows[back].claim.get() == Claim::peer,
                    tables.flows[forth].claim.get() == Claim::peer};
    saved.idle = tables.flow_states[back].is_idle && tables.flow_states[forth].is_idle;
    return saved;
}

/// A claim that had yielded must not come back, or it would lock out the QP's present user.
void restore_age(Tables& tables, Slot slot, bool claims, const SavedConnection& saved) {
    const policy::Model& model = tables.rules->policy().model();
    if (claims_its_qp(tables.flows[slot].kind))
        tables.set_claim(slot,
                         claims ? Claim::peer : claim_while_idle(saved.connection.is_long_idle));
    tables.set_idle(slot, false);
    const bool is_idle = saved.idle && saved.kind != SavedConnection::Kind::pinned;
    if (!is_idle && !saved.connection.is_long_idle) return;
    const Duration unused =
        std::max(is_idle ? model.idle_time : Duration(),
                 saved.connection.is_long_idle ? model.guid_guard_time : Duration());
    tables.flow_states[slot].last_used = whole_seconds(tables.now - unused) - 2;
    tables.set_idle(slot, is_idle);
}

/// It reads first, so that a member that has admitted nothing takes no memory for births.
void forget_birth(Tables& tables, RecordId id) {
    if (tables.replication && tables.replication->births[id] != TableVersion{})
        tables.replication->births[id] = {};
}

/// Removes the connections that have one of this one's communication IDs.
void forget_same_ids(Tables& tables, const cm::Connection& connection) {
    for (const cm::Role role : {kRequester, kResponder}) {
        if (role == kResponder && !has_qps(connection.state)) return;
        const auto holder = tables.connections.directory().holder_of_id(connection, role);
        if (!holder) continue;
        if (tables.connections[holder->connection].state == State::revoked) {
            abandon_end(tables, *holder);
        } else {
            tables.transition(holder->connection, {State::free});
        }
    }
}

/// An earlier copy of a revoked connection would take the hosts' answers.
void forget_earlier_copy(Tables& tables, const cm::Connection& revoked) {
    for (const cm::Role role : {kRequester, kResponder}) {
        const auto holder = tables.connections.directory().holder_of_id(revoked, role);
        if (!holder || holder->role != role || !revoked.teardown.awaits[role]) continue;
        const auto handshake = [](const cm::Connection& each) {
            const auto& [requester, responder] = each.ends;
            return std::tie(requester.address, requester.id, requester.qpn, responder.address,
                            each.transaction);
        };
        const cm::Connection& copy = tables.connections[holder->connection];
        if (!is_open(copy.state) && handshake(copy) == handshake(revoked))
            tables.transition(holder->connection, {State::free});
    }
}

RecordId restore_teardown(Tables& tables, const SavedConnection& saved,
                          cm::Connection& connection) {
    if (!tells_hosts(tables, *tables.rules)) return kNoRecord;
    connection.state = State::revoked;
    tables.identify(connection);
    forget_earlier_copy(tables, connection);
    make_room_for_teardown(tables);
    const ConnectionId id = tables.connections.add(connection, saved.tunnel);
    tables.connections.former_bindings_of_responder(id) = {};
    tables.transition(id, {State::revoked, tables.now});
    tables.connections.directory().add(id);
    return record_of_connection(id);
}

void restore_ages(Tables& tables, ConnectionId id, const SavedConnection& saved) {
    const cm::Connection& connection = tables.connections[id];
    if (!has_qps(connection.state) || is_ending(connection.state)) return;
    for (const cm::Role role : {kRequester, kResponder})
        restore_age(tables, connection.ends[role].entry, saved.claims[role], saved);
}

Restored restore_connection(Tables& tables, const SavedConnection& saved,
                            cm::Connection& connection) {
    // The record may be older than an RTU or the first data.
    connection.may_be_established = connection.state != State::resolving;
    if (connection.state == State::revoked)
        return {restore_teardown(tables, saved, connection), true};

    const bool is_allowed = is_permitted(saved, *tables.rules);
    if (const RecordId same = is_allowed ? find_same(tables, saved) : kNoRecord;
        same != kNoRecord) {
        const ConnectionId id = index_of_record(same);
        tables.connections[id].is_long_idle = connection.is_long_idle;
        tables.transition(id, {connection.state, connection.deadline});
        restore_ages(tables, id, saved);
        tables.log.touch(same);
        return {same, true};
    }
    if (is_allowed) forget_same_ids(tables, connection);
    const bool has_room = tables.quotas.fits_table(kEntriesPerConnection);
    connection.is_quota_deferred =
        !has_qps(connection.state) && (connection.is_quota_deferred || !has_room);
    if (!is_allowed ||
        !(connection.is_quota_deferred ? tables.quotas.half_open() < tables.connections.capacity()
                                       : has_room)) {
        connection.teardown = {connection.state, {true, has_qps(connection.state)}};
        return {restore_teardown(tables, saved, connection), false};
    }

    const ConnectionId id = tables.connections.add(connection, saved.tunnel);
    forget_birth(tables, record_of_connection(id));
    if (has_qps(connection.state)) tables.open_flows(id, saved.reply_key, std::nullopt);
    tables.transition(id, {connection.state, connection.deadline});
    tables.connections.directory().add(id);
    restore_ages(tables, id, saved);
    return {record_of_connection(id), true};
}

Restored restore_flow(Tables& tables, const SavedConnection& saved) {
    const cm::Connection& ends = saved.connection;
    const Kind kind = flow_kind_of(saved);
    const flow::Key key = key_towards(ends, kResponder);
    if (kind == Kind::free || !is_permitted(saved, *tables.rules)) return {};
    if (const RecordId same = find_same(tables, saved); same != kNoRecord) {
        restore_age(tables, index_of_record(same), saved.claims[kResponder], saved);
        tables.log.touch(same);
        return {same, true};
    }
    if (const Slot old = tables.flows.find(key); old != flow::kNoSlot) tables.remove_flow(old);
    if (!tables.quotas.fits_table(1)) return {};
    const QuotaOwner owner{tables.rules->identity_at(
                               kind == Kind::way_back ? key.destination : key.source, key.network),
                           ends.partition};
    const Slot slot = tables.add_flow({key, kind, owner, ends.request_key, std::nullopt, saved.qkey,
                                       wire::port_of_service(ends.service).value_or(0)});
    forget_birth(tables, record_of_flow(slot));
    restore_age(tables, slot, saved.claims[kResponder], saved);
    return {record_of_flow(slot), true};
}

/// Each loop is short, so that its cache misses overlap, and fetches what the next one reads.
void identify_and_prefetch(const Tables& tables, std::span<cm::Connection> connections) {
    for (cm::Connection& each : connections) tables.identify(each);
    for (const cm::Connection& each : connections) {
        tables.quotas.prefetch(owner_of(each));
        for (const cm::End& end : each.ends)
            prefetch_line(tables.aliases_to_search({end.address, each.network}).data());
    }
    for (const cm::Connection& each : connections) {
        for (const cm::Role role : {kRequester, kResponder}) {
            tables.connections.directory().prefetch(each.ends[role], each.network,
                                                    each.ends[other(role)].host);
            tables.prefetch_flow(key_towards(each, role));
        }
    }
}

}  // namespace

Kind flow_kind_of(const SavedConnection& saved) {
    return kFlowKinds[static_cast<std::size_t>(saved.kind)];
}

RecordId end_record_id(const Tables& tables) {
    return 2 * std::max(tables.connections.end_id(), tables.flows.end_slot());
}

bool has_record(const Tables& tables, RecordId id) {
    const std::uint32_t index = index_of_record(id);
    if (is_record_of_flow(id)) {
        return index < tables.flows.end_slot() && tables.flows.is_live(index) &&
               tables.flows[index].kind != Kind::connection &&
               tables.flows[index].kind != Kind::learned;
    }
    // A timewait is over before a successor could use it.
    return index < tables.connections.end_id() && tables.connections[index].state != State::free &&
           tables.connections[index].state != State::timewait;
}

SavedConnection saved_form_of(const Tables& tables, RecordId id) {
    if (!has_record(tables, id)) return {};
    return is_record_of_flow(id) ? save_flow(tables, index_of_record(id))
                                 : save_connection(tables, index_of_record(id));
}

RecordName name_of_record(const Tables& tables, RecordId id) {
    const std::uint32_t index = index_of_record(id);
    return is_record_of_flow(id)
               ? RecordName::of(save_flow(tables, index))
               : RecordName::of(SavedConnection::Kind::connection, tables.connections[index]);
}

void forget_record(Tables& tables, RecordId id) {
    if (!has_record(tables, id)) return;
    if (is_record_of_flow(id)) {
        tables.remove_flow(index_of_record(id));
    } else {
        tables.transition(index_of_record(id), {State::free});
    }
}

RecordId find_same(const Tables& tables, const SavedConnection& saved) {
    const cm::Connection& wanted = saved.connection;
    const Kind kind = flow_kind_of(saved);
    if (kind == Kind::free || (kind == Kind::connection && !has_qps(wanted.state)))
        return kNoRecord;
    const Slot slot = tables.flows.find(key_towards(wanted, kResponder));
    if (slot == flow::kNoSlot || tables.flows[slot].kind != kind ||
        tables.flows[slot].is_blocked() || tables.flows[slot].partition != wanted.partition) {
        return kNoRecord;
    }
    const RecordId id = tables.record_of(slot);
    if (kind != Kind::connection)
        return save_flow(tables, slot).qkey == saved.qkey ? id : kNoRecord;
    const cm::Connection& present = tables.connections[index_of_record(id)];
    const auto identity = [](const cm::Connection& each) {
        const auto& [requester, responder] = each.ends;
        return std::tie(each.transaction, requester.id, requester.qpn, responder.id, responder.qpn);
    };
    return has_record(tables, id) && identity(present) == identity(wanted) ? id : kNoRecord;
}

void mark_used(Tables& tables, RecordId id) {
    if (!has_record(tables, id)) return;
    const std::uint32_t index = index_of_record(id);
    if (!is_record_of_flow(id) && !has_qps(tables.connections[index].state)) return;
    const Slot slot =
        is_record_of_flow(id) ? index : tables.connections[index].ends[kResponder].entry;
    tables.flows[slot].mark_used();
    note_use(tables, slot);
}

bool take_updates(const Tables& tables, ChangeLog::Cursor& cursor, std::vector<Update>& updates) {
    constexpr int kMostRounds = 16;  // so that a sparse table does not hold up the control core
    for (int round = 0; round < kMostRounds && updates.size() < kMostUpdatesAtOnce; ++round) {
        std::vector<RecordId> ids;
        std::vector<RecordId> unchanged;
        tables.log.take(cursor, kMostUpdatesAtOnce - updates.size(), ids, unchanged);
        std::ranges::copy_if(unchanged, std::back_inserter(ids),
                             [&](RecordId id) { return has_record(tables, id); });
        for (const RecordId id : ids) {
            const SavedConnection saved = saved_form_of(tables, id);
            if (const auto tunnel = encode_tunnel(saved))
                updates.push_back({wire::big_endian(id), *tunnel});
            updates.push_back({wire::big_endian(id), encode(saved)});
        }
        if (!cursor.is_behind()) return true;
    }
    return false;
}

void reserve(Tables& tables, std::size_t connections) {
    connections = std::min(connections, tables.connections.capacity());
    tables.connections.directory().reserve(connections);
    tables.flows.reserve(connections * kEntriesPerConnection);
}

void populate(const Tables& tables, std::size_t connections) {
    connections = std::min(connections, tables.flows.capacity() / kEntriesPerConnection);
    tables.connections.populate(connections);
    tables.flows.populate(connections * kEntriesPerConnection);
    tables.flow_states.populate(connections * kEntriesPerConnection);
}

std::vector<Restored> restore(Tables& tables, std::span<const SavedConnection> records) {
    // Each costs a dozen cache misses, which a small batch lets overlap.
    constexpr std::size_t kBatch = 16;
    std::vector<Restored> results;
    std::array<cm::Connection, kBatch> connections;
    tables.is_restoring = true;
    for (std::size_t first = 0; first < records.size(); first += kBatch) {
        const auto batch = records.subspan(first, std::min(kBatch, records.size() - first));
        for (std::size_t i = 0; i < batch.size(); ++i) {
            cm::Connection& connection = connections[i] = batch[i].connection;
            connection.deadline += tables.now.time_since_epoch();
        }
        identify_and_prefetch(tables, std::span(connections).first(batch.size()));
        for (std::size_t i = 0; i < batch.size(); ++i) {
            results.push_back(batch[i].kind == SavedConnection::Kind::connection
                                  ? restore_connection(tables, batch[i], connections[i])
                                  : restore_flow(tables, batch[i]));
        }
    }
    tables.is_restoring = false;
    return results;
}

}  // namespace rocegate::conntrack
