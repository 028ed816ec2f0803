#include "conntrack/eviction.hpp"

#include "conntrack/merge.hpp"
#include "conntrack/snapshot.hpp"
#include "conntrack/teardown.hpp"

namespace rocegate::conntrack {

using flow::Kind;
using flow::kNoSlot;
using flow::Slot;
using Shortage = QuotaUsage::Shortage;

namespace {

enum class Victims : std::uint8_t { datagram_flows, connections_too };

Slot find_victim(Tables& tables, QuotaOwner owner, Shortage shortage, Victims victims) {
    for (;;) {
        const Slot slot = tables.idle_flows.first(owner, shortage);
        if (slot == kNoSlot || (victims == Victims::datagram_flows && tables.connection_of(slot)))
            return kNoSlot;
        if (!tables.flows[slot].used.get() && !tables.flows[tables.reverse_of(slot)].used.get())
            return slot;
        tables.set_idle(slot, false);
    }
}

void evict(Tables& tables, Slot slot) {
    ++tables.statistics.evictions;
    if (const auto id = tables.connection_of(slot))
        return revoke(tables, *id, Change::Kind::evicted);
    cm::Connection ends = saved_form_of(tables, record_of_flow(slot)).connection;
    tables.identify(ends);
    tables.report(Change::Kind::evicted, ends, ends.state);
    tables.remove_flow(slot);
}

bool make_room(Tables& tables, QuotaOwner owner, std::uint32_t entries, Victims victims) {
    for (;;) {
        const Shortage shortage = tables.quotas.shortage(owner, entries);
        if (shortage == Shortage::none) return true;
        const Slot victim = find_victim(tables, owner, shortage, victims);
        if (victim == kNoSlot) return false;
        evict(tables, victim);
    }
}

/// The flag of whoever has no room for the owner to learn another QP, or null if there is room.
Relaxed<bool>* flag_of_shortage(Tables& tables, QuotaOwner owner) {
    const Shortage shortage = tables.quotas.shortage(owner, 1);
    datapath::Ruleset& rules = *tables.rules;
    const policy::EndpointId endpoint = rules.identities().endpoint_with(owner.endpoint);
    if (shortage == Shortage::none || endpoint == policy::kNoEndpoint ||
        find_victim(tables, owner, shortage, Victims::datagram_flows) != kNoSlot) {
        return nullptr;
    }
    if (shortage == Shortage::partition) return &rules.partition_is_full[owner.partition];
    return &rules.is_full[shortage == Shortage::endpoint ? owner.endpoint
                                                         : rules.identities().tenant_of(endpoint)];
}

/// Tells the workers to refuse new QPs themselves, since they do not wait for an answer.
void raise_flag(Tables& tables, QuotaOwner owner, Relaxed<bool>* flag) {
    if (flag == nullptr || flag->get()) return;
    flag->set(true);
    tables.full_owners.emplace_back(owner, flag);
}

/// Renews an entry that is asked for once more, because replacing it would lose frames.
bool renew_if_same(Tables& tables, const NewFlow& fresh) {
    const Slot slot = flow::claims_its_qp(fresh.kind) ? tables.flows.find(fresh.key) : kNoSlot;
    if (slot == kNoSlot) return false;
    const flow::Entry& entry = tables.flows[slot];
    if (entry.kind != fresh.kind || entry.partition != fresh.owner.partition ||
        (entry.kind == flow::Kind::resolved && tables.flows.qkey(slot) != fresh.qkey)) {
        return false;
    }
    entry.mark_used();
    tables.clear_target(fresh.key, fresh.kind);
    tables.set_claim(slot, flow::Claim::peer);
    tables.touch_flow(slot);
    return true;
}

}  // namespace

bool admit_request(Tables& tables, cm::Connection& request) {
    const QuotaOwner owner = owner_of(request);
    if (!tables.quotas.take_handshake_token(owner, tables.now)) return false;
    const Shortage shortage = tables.quotas.shortage(owner, kEntriesPerConnection);
    request.is_quota_deferred = shortage != Shortage::none;
    // Requests whose quota is deferred must leave the connection table's other places to the rest.
    return !request.is_quota_deferred ||
           (tables.quotas.may_defer(owner, tables.connections.capacity()) &&
            find_victim(tables, owner, shortage, Victims::connections_too) != kNoSlot);
}

bool make_room_for_connection(Tables& tables, cm::Connection& connection) {
    if (!connection.is_quota_deferred) return true;
    const QuotaOwner owner = owner_of(connection);
    if (!make_room(tables, owner, kEntriesPerConnection, Victims::connections_too)) return false;
    tables.quotas.add_qps(owner, kEntriesPerConnection);
    connection.is_quota_deferred = false;
    return true;
}

bool admit_flow(Tables& tables, const NewFlow& fresh) {
    if (renew_if_same(tables, fresh)) return true;
    // A server answers whichever QPs a client names. The policy permits those frames, so they pass
    // without an entry, and the server keeps room for its other clients.
    if (tables.quotas.has_client_used_its_share(fresh.owner, fresh.client)) return true;
    const Victims victims =
        fresh.kind == Kind::resolved ? Victims::connections_too : Victims::datagram_flows;
    const bool has_room = make_room(tables, fresh.owner, 1, victims);
    if (has_room) note_birth(tables, tables.record_of(tables.add_flow(fresh)));
    raise_flag(tables, fresh.owner, flag_of_shortage(tables, fresh.owner));
    return has_room;
}

void evict_learned(Tables& tables, std::size_t entries, Slot& next) {
    constexpr Slot kMostVisited = 1U << 16U;
    for (Slot left = std::min(tables.flows.end_slot(), kMostVisited);
         left > 0 && !tables.quotas.fits_table(static_cast<std::uint32_t>(entries)); --left) {
        if (++next >= tables.flows.end_slot()) next = 0;
        if (!tables.flows.is_live(next) || tables.flows[next].kind != Kind::learned) continue;
        const QuotaOwner owner = tables.owner_of_flow(next);
        if (tables.rules->policy().partition(owner.partition) == nullptr ||
            tables.quotas.shortage(owner, 1) != Shortage::none) {
            ++tables.statistics.evictions;
            tables.remove_flow(next);
        }
    }
}

void review_full_owners(Tables& tables) {
    for (const auto& [owner, raised] : std::exchange(tables.full_owners, {})) {
        Relaxed<bool>* flag = flag_of_shortage(tables, owner);
        if (flag == raised) {
            tables.full_owners.emplace_back(owner, raised);
        } else {
            raise_flag(tables, owner, flag);
            raised->set(false);
        }
    }
}

}  // namespace rocegate::conntrack
