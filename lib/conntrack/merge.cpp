#include "conntrack/merge.hpp"

#include "base/error.hpp"
#include "conntrack/snapshot.hpp"
#include "conntrack/teardown.hpp"

namespace rocegate::conntrack {

using cm::kRequester;
using cm::kResponder;
using cm::State;

namespace {

bool is_connection(const SavedConnection& saved) {
    return saved.kind == SavedConnection::Kind::connection;
}

/// The tenant whose quota the record uses.
datapath::TenantKey tenant_of(const Tables& tables, const RecordName& name) {
    const flow::Key key = name.key();
    const bool is_way_back = name.kind == SavedConnection::Kind::way_back;
    return tables.rules->identities().tenant_key(
        tables.rules->identity_at(is_way_back ? key.destination : key.source, key.network));
}

/// Only what has flow entries is found, so a revoked connection is not.
RecordId find_named(const Tables& tables, const RecordName& name) {
    const flow::Slot slot = tables.flows.find(name.key());
    const RecordId id = slot == flow::kNoSlot ? kNoRecord : tables.record_of(slot);
    return id != kNoRecord && name_of_record(tables, id) == name ? id : kNoRecord;
}

void end_record(Tables& tables, RecordId record, bool is_known_to_hosts) {
    const std::uint32_t index = index_of_record(record);
    if (is_record_of_flow(record)) return tables.remove_flow(index);
    const cm::Connection& connection = tables.connections[index];
    if (!is_known_to_hosts) {
        return is_master(tables.role) ? revoke(tables, index, Change::Kind::revoked)
                                      : begin_teardown(tables, index, *tables.rules);
    }
    if (is_ending(connection.state)) return;
    // On a member, the master's record follows, and says how far the hosts have come.
    tables.transition(index, is_master(tables.role)
                                 ? on_end(connection, tables.now)
                                 : cm::Step{State::closing, tables.now + cm::kShortestWait});
}

/// A table may have only the REQ of a handshake whose REP passed another member.
bool is_request_of(const cm::Connection& present, const cm::Connection& offered) {
    return present.state == State::requested && present.transaction == offered.transaction;
}

/// Whether another connection of this table has one of its communication IDs.
bool has_taken_id(const Tables& tables, const cm::Connection& offered) {
    return std::ranges::any_of(std::array{kRequester, kResponder}, [&](cm::Role role) {
        const auto holder = tables.connections.directory().holder_of_id(offered, role);
        if (!holder) return false;
        const cm::Connection& present = tables.connections[holder->connection];
        return !is_request_of(present, offered) && !is_ending(present.state);
    });
}

/// Whether restoring the record would take a QP from its present user.
bool has_taken_qp(const Tables& tables, const SavedConnection& offered, cm::Role role,
                  bool outranks_learned) {
    const flow::Key key = key_towards(offered.connection, role);
    std::vector<flow::Slot> slots;
    tables.visit_targets(key, [&](const flow::Key& target) {
        using enum flow::Claim;
        for (const flow::Claim claim : {none, lapsed, partition, peer})
            tables.flows.list_on_target(target, claim, slots);
    });
    return std::ranges::any_of(slots, [&](flow::Slot slot) {
        if (const auto id = tables.connection_of(slot))
            return !is_ending(tables.connections[*id].state);
        const bool has_same_key = tables.flows[slot].has(key);
        if (tables.flows[slot].kind == flow::Kind::learned)
            return !has_same_key && !outranks_learned;
        return has_same_key || is_connection(offered);  // a datagram QP may have several peers
    });
}

bool can_keep(const Tables& tables, const Offer& offer, const SavedConnection& saved,
              const Horizon& horizon) {
    const bool may_have_lost_tombstone =
        offer.is_unversioned != 0 ||
        offer.alive_at.get() < horizon.of(tenant_of(tables, RecordName::of(saved)));
    return !may_have_lost_tombstone && !would_displace(tables, saved, offer.is_own != 0);
}

/// Goes on with a teardown that another member began, unless this one is at it already.
void take_teardown(Tables& tables, const SavedConnection& saved) {
    const auto holder = tables.connections.directory().holder_of_id(saved.connection, kRequester);
    if (!holder || (knows_responder(saved.connection) &&
                    is_request_of(tables.connections[holder->connection], saved.connection)))
        restore(tables, {&saved, 1});
}

SavedConnection as_revoked(SavedConnection saved) {
    cm::Connection& connection = saved.connection;
    connection.teardown = {std::exchange(connection.state, State::revoked), {true, true}};
    connection.deadline = {};
    return saved;
}

}  // namespace

void note_birth(Tables& tables, RecordId id) {
    if (tables.replication && is_master(tables.role) && id != kNoRecord)
        tables.replication->births[id] = tables.replication->next_version();
}

void note_end(Tables& tables, const RecordName& name, Tombstone::Cause cause) {
    if (!tables.replication) return;
    ReplicationState& state = *tables.replication;
    const TableVersion made = is_master(tables.role) ? state.next_version() : state.version;
    state.tombstones.put({name, wire::big_endian(state.tombstones.count_of(name) + 1), cause,
                          PackedVersion::of(made)},
                         tenant_of(tables, name));
}

RecordId take_tombstone(Tables& tables, Tombstone tombstone) {
    ReplicationState& state = *tables.replication;
    const std::uint32_t known = state.tombstones.count_of(tombstone.name);
    const bool is_newer = tombstone.count.get() > known;
    // A member takes on its master's order, so that both forget the same ones.
    if (!is_newer && (is_master(tables.role) || tombstone.count.get() < known)) return kNoRecord;
    const datapath::TenantKey tenant = tenant_of(tables, tombstone.name);
    const RecordId id = is_newer ? find_named(tables, tombstone.name) : kNoRecord;
    if (id != kNoRecord) {
        // Where tombstones were forgotten, this one may be for an earlier use of the name.
        const bool is_certain = !is_master(tables.role) ||
                                state.births[id] <= tombstone.made.get() ||
                                !state.tombstones.has_forgotten(tenant);
        end_record(tables, id, tombstone.cause == Tombstone::Cause::hosts && is_certain);
    }
    if (is_master(tables.role)) tombstone.made = PackedVersion::of(state.next_version());
    state.tombstones.put(tombstone, tenant);
    return id;
}

bool would_displace(const Tables& tables, const SavedConnection& saved, bool outranks_learned) {
    if (find_same(tables, saved) != kNoRecord) return false;
    if (!is_connection(saved)) return has_taken_qp(tables, saved, kResponder, outranks_learned);
    const State state = saved.connection.state;
    return (state != State::revoked && has_taken_id(tables, saved.connection)) ||
           (has_qps(state) && (has_taken_qp(tables, saved, kResponder, outranks_learned) ||
                               has_taken_qp(tables, saved, kRequester, outranks_learned)));
}

Offer offer_of(const Tables& tables, RecordId id) {
    const ReplicationState& state = *tables.replication;
    const SavedConnection saved = saved_form_of(tables, id);
    return {encode(saved),
            encode_tunnel(saved).value_or(Record{}),
            wire::big_endian(state.tombstones.count_of(RecordName::of(saved))),
            PackedVersion::of(std::max(state.births[id], state.copied_at)),
            static_cast<std::uint8_t>(state.births[id] != TableVersion{}),
            static_cast<std::uint8_t>(state.version.term == 0)};
}

void take_offer(Tables& tables, const Offer& offer, const Horizon& horizon) {
    auto saved = decode(offer.record);
    const auto tunnel = decode_tunnel(offer.tunnel);
    if (!saved || saved->kind == SavedConnection::Kind::none ||
        needs_tunnel(offer.record) != tunnel.has_value()) {
        throw InputError("an offered record is not valid");
    }
    if (tunnel) attach(*saved, tunnel->tunnel);
    const State state = saved->connection.state;
    if (is_connection(*saved) && state == State::revoked) return take_teardown(tables, *saved);
    const RecordName name = RecordName::of(*saved);
    if ((is_connection(*saved) && !is_open(state)) ||
        offer.tombstone_count.get() < tables.replication->tombstones.count_of(name)) {
        return;
    }
    if (const RecordId same = find_named(tables, name); same != kNoRecord) {
        // The other member has seen the RTU, without which this one would let it time out.
        if (is_connection(*saved) && state == State::established &&
            tables.connections[index_of_record(same)].state == State::replied) {
            tables.transition(index_of_record(same), {State::established});
        }
        return;
    }
    if (can_keep(tables, offer, *saved, horizon)) {
        const Restored restored = restore(tables, {&*saved, 1}).front();
        if (restored.is_accepted) return note_birth(tables, restored.id);
    } else if (is_connection(*saved)) {
        restore(tables, std::array{as_revoked(*saved)});
    }
    note_end(tables, name, Tombstone::Cause::gateway);
    tables.identify(saved->connection);
    tables.report(Change::Kind::revoked, saved->connection, state);
}

}  // namespace rocegate::conntrack
