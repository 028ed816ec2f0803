#include "conntrack/tables.hpp"

#include "conntrack/merge.hpp"
#include "conntrack/snapshot.hpp"

namespace rocegate::conntrack {

using cm::kRequester;
using cm::kResponder;
using cm::State;
using flow::Claim;
using flow::Kind;
using flow::kNoSlot;
using flow::Slot;

namespace {

int entries_charged(const cm::Connection& connection, State state) {
    const bool is_live = state != State::free && state != State::revoked;
    return is_live && !connection.is_quota_deferred ? kEntriesPerConnection : 0;
}

}  // namespace

Tables::Tables(flow::Table& flow_table, datapath::Ruleset& ruleset,
               const datapath::Forwarder* forwarding)
    : flows(flow_table),
      rules(&ruleset),
      forwarder(forwarding),
      flow_states(flows.capacity()),
      connections(flows.capacity() / kEntriesPerConnection + 1),
      quotas(ruleset, flows.capacity()) {}

void Tables::join_group() {
    const auto most = std::max(connections.most_ids(), flows.capacity());
    replication = std::make_unique<ReplicationState>(static_cast<RecordId>(2 * most));
}

void Tables::note_if_ended(const cm::Connection& connection, State after) {
    if (is_restoring || !is_open(connection.state) || is_open(after)) return;
    // Another member may have seen the RTU for which this one has waited in vain.
    if (after == State::timewait && connection.state == State::replied &&
        now >= connection.deadline) {
        return;
    }
    // Any member can see the hosts end a connection. What else a member removes is its own copy.
    if (!is_master(role) && !has_qps(after)) return;
    note_end(*this, RecordName::of(SavedConnection::Kind::connection, connection),
             after == State::revoked ? Tombstone::Cause::gateway : Tombstone::Cause::hosts);
}

void Tables::transition(ConnectionId id, const cm::Step& step) {
    cm::Connection& connection = connections[id];
    const State before = connection.state;
    const State after = step.state;
    if (after == before && step.deadline == connection.deadline) return;
    log.touch(record_of_connection(id));
    if (replication) note_if_ended(connection, after);
    // The entries' marks of use are saved in the connection, since the entries may go.
    const bool has_replied = knows_responder(connection);
    connection.may_be_established = after == State::established || may_be_established(connection);
    const bool is_forgotten = after == State::timewait || after == State::free;
    const bool is_orphaned = is_forgotten && after != before &&
                             (has_replied || connection.may_be_established) &&
                             !connection.responder_has_closed && is_master(role);
    if (is_orphaned) add_orphan(tenant_of(id), orphan_of(connection));
    connections.set_step(id, step, after == State::revoked ? tenant_of(id) : datapath::kNoTenant);
    if (after == before) return;

    if (has_qps(before) && !has_qps(after)) close_flows(connection);
    if (has_qps(after) && is_ending(after)) {
        for (const cm::End& end : connection.ends) {
            flows.set_claim(end.entry, Claim::none);
            set_idle(end.entry, false);
        }
    }
    if (const int change = entries_charged(connection, after) - entries_charged(connection, before))
        quotas.add_qps(owner_of(connection), change);
    if (const int change = int{is_half_open(after)} - int{is_half_open(before)})
        quotas.add_half_open(owner_of(connection), change);
    if (is_master(role) && !is_restoring) report(Change::Kind::moved, connection, before);
}

void Tables::report(Change::Kind kind, const cm::Connection& connection, State before,
                    std::string_view part) const {
    log.report({kind, connection, before, quotas.tenant_of(connection.endpoint), part});
}

void Tables::add_orphan(datapath::TenantKey requester, const Orphans::Orphan& orphan) {
    orphans.add(requester, orphan, now + rules->policy().model().guid_guard_time);
}

void Tables::open_flows(ConnectionId id, wire::PKey reply_key,
                        std::optional<datapath::Ingress> reply_ingress) {
    cm::Connection& connection = connections[id];
    auto& [requester, responder] = connection.ends;
    const flow::Key forth = key_towards(connection, kResponder);
    const flow::Key back = key_towards(connection, kRequester);
    if (!is_restoring) {
        prefetch_flow(forth);
        prefetch_flow(back);
    }
    // Both first, since on one host the second could otherwise remove the first.
    clear_target(forth, Kind::connection);
    clear_target(back, Kind::connection);
    const datapath::Ingress ingress(connection.link.source, connection.link.vlan(),
                                    connection.port);
    responder.entry = insert(
        {forth, Kind::connection, owner_of(connection), connection.request_key, ingress}, id);
    // A QP that is connected to itself has only one direction.
    requester.entry =
        requester.address == responder.address && requester.qpn == responder.qpn
            ? responder.entry
            : insert({back, Kind::connection, owner_of(connection), reply_key, reply_ingress}, id);
}

void Tables::close_flows(const cm::Connection& connection) {
    for (const cm::End& end : connection.ends) {
        if (flows.is_live(end.entry)) erase(end.entry);
    }
}

Slot Tables::add_flow(const NewFlow& fresh) {
    if (flow::claims_its_qp(fresh.kind)) clear_target(fresh.key, fresh.kind);
    if (const Slot old = flows.find(fresh.key); old != kNoSlot) remove_flow(old);
    const Slot slot = insert(fresh, fresh.owner.endpoint);
    charge_flow(slot, +1);
    return slot;
}

Slot Tables::insert(const NewFlow& fresh, std::uint32_t connection_or_endpoint) {
    const std::uint16_t partition = fresh.owner.partition;
    const auto cached =
        rules->verdict_for(fresh.key, fresh.kind, partition, fresh.wire_key, fresh.ingress);
    const Slot slot = flows.insert({fresh.key, fresh.kind, partition, fresh.qkey,
                                    flow::claims_its_qp(fresh.kind) ? Claim::peer : Claim::none,
                                    cached.value_or(flow::CachedVerdict{}), rules->generation});
    flow_states[slot] = {connection_or_endpoint, whole_seconds(now), fresh.client,
                         fresh.service_port, false};
    touch_flow(slot);
    return slot;
}

std::span<const wire::ScopedAddress> Tables::aliases_to_search(
    const wire::ScopedAddress& target) const {
    // Hosts often have both families and use one, and a search costs several cache misses.
    const std::size_t of_other_family =
        target.address.is_v4() ? flows.ipv6_size() : flows.size() - flows.ipv6_size();
    if (of_other_family == 0 && !rules->policy().has_named_hosts()) return {};
    return rules->policy().aliases_of(target);
}

void Tables::visit_targets(const flow::Key& key,
                           absl::FunctionRef<void(const flow::Key&)> visit) const {
    visit(key);
    for (const auto& [alias, network] : aliases_to_search({key.destination, key.network}))
        visit({key.source, alias, key.qpn, network});
}

void Tables::prefetch_flow(const flow::Key& key) const {
    flows.by_key().prefetch(flows.hash(key));
    visit_targets(key, [&](const flow::Key& target) { flows.prefetch_target(target); });
}

void Tables::clear_target(const flow::Key& key, Kind claimant) {
    visit_targets(key, [&](const flow::Key& target) { clear_one_target(target, claimant); });
}

void Tables::clear_one_target(const flow::Key& key, Kind claimant) {
    const Slot first = flows.first_on_target(key);
    if (first == kNoSlot) return;
    // Only datagram QPs have several peers. A claim that stands has cleared the target already,
    // and has kept learners away since.
    const bool allows_other_peers = claimant != Kind::connection;
    if (allows_other_peers && flows[first].kind == claimant &&
        flows[first].claim.get() == Claim::peer)
        return;
    std::vector<Slot> others;
    for (const Claim claim : {Claim::none, Claim::lapsed, Claim::partition, Claim::peer})
        flows.list_on_target(key, claim, others);
    for (const Slot slot : others) {
        const Kind kind = flows[slot].kind;
        const bool is_stale =
            !allows_other_peers || kind == Kind::learned || kind == Kind::connection;
        if (is_stale && flows.is_live(slot)) remove_flow(slot);
    }
}

void Tables::set_claim(Slot slot, Claim claim) {
    std::vector<Slot> others;
    if (claim > flows[slot].claim.get()) {
        visit_targets(flows[slot].key(), [&](const flow::Key& target) {
            const Slot first = flows.first_on_target(target);
            // Another peer's claim on a datagram QP has kept learners away.
            if (first != kNoSlot && flows[first].claim.get() != Claim::peer)
                flows.list_on_target(target, Claim::none, others);
        });
    }
    flows.set_claim(slot, claim);
    for (const Slot other : others) {
        if (flows[other].kind == Kind::learned) remove_flow(other);
    }
}

void Tables::remove_flow(Slot slot) {
    if (const auto id = connection_of(slot)) return transition(*id, {State::free});
    if (replication && is_master(role) && !is_restoring && flows[slot].kind != Kind::learned)
        note_end(*this, name_of_record(*this, record_of_flow(slot)), Tombstone::Cause::gateway);
    charge_flow(slot, -1);
    erase(slot);
}

void Tables::erase(Slot slot) {
    touch_flow(slot);
    set_idle(slot, false);
    flows.erase(slot);
}

void Tables::set_idle(Slot slot, bool is_idle) {
    if (std::exchange(flow_states[slot].is_idle, is_idle) != is_idle)
        idle_flows.set(owner_of_flow(slot), slot, connection_of(slot).has_value(), is_idle);
}

RecordId Tables::record_of(Slot slot) const {
    if (const auto id = connection_of(slot)) return record_of_connection(*id);
    return flows[slot].kind != Kind::learned ? record_of_flow(slot) : kNoRecord;
}

void Tables::touch_flow(Slot slot) {
    if (const RecordId id = record_of(slot); id != kNoRecord) log.touch(id);
}

std::optional<ConnectionId> Tables::connection_of(Slot slot) const {
    if (flows[slot].kind != Kind::connection) return std::nullopt;
    return flow_states[slot].connection_or_endpoint;
}

QuotaOwner Tables::owner_of_flow(Slot slot) const {
    const auto id = connection_of(slot);
    return id ? owner_of(connections[*id])
              : QuotaOwner{flow_states[slot].connection_or_endpoint, flows[slot].partition};
}

datapath::TenantKey Tables::tenant_of(ConnectionId id) const {
    if (connections[id].state == State::revoked) return connections.teardown_timers().tenant_of(id);
    return rules->identities().tenant_key(connections[id].endpoint);
}

Slot Tables::reverse_of(Slot slot) const {
    const auto id = connection_of(slot);
    if (!id) return slot;
    const auto& [requester, responder] = connections[*id].ends;
    return requester.entry == slot ? responder.entry : requester.entry;
}

bool Tables::may_be_established(const cm::Connection& connection) const {
    return connection.may_be_established ||
           (has_qps(connection.state) &&
            (shares_traffic(role) || flows[connection.ends[kRequester].entry].used.get() ||
             flows[connection.ends[kResponder].entry].used.get()));
}

void Tables::charge(const cm::Connection& connection, int times) {
    if (const int entries = entries_charged(connection, connection.state))
        quotas.add_qps(owner_of(connection), times * entries);
    if (is_half_open(connection.state)) quotas.add_half_open(owner_of(connection), times);
}

void Tables::charge_flow(Slot slot, int times) {
    const QuotaOwner owner = owner_of_flow(slot);
    quotas.add_qps(owner, times);
    if (const datapath::Identity client = flow_states[slot].client; client != policy::kNoEndpoint)
        quotas.add_qps_towards(owner.endpoint, client, times);
}

void Tables::adopt(datapath::Ruleset& next) {
    rules = &next;
    for (const QuotaUsage::Move move : quotas.adopt(next)) idle_flows.follow(move);
    full_owners.clear();
}

void Tables::identify_again(ConnectionId id) {
    cm::Connection& connection = connections[id];
    cm::Connection next = connection;
    identify(next);
    const auto identities = [](const cm::Connection& each) {
        return std::tie(each.network, each.endpoint, each.ends[kRequester].host,
                        each.ends[kResponder].host);
    };
    if (identities(next) == identities(connection)) return;
    std::vector<Slot> idle;
    for (const cm::End& end : connection.ends) {
        if (!has_qps(connection.state) || !flow_states[end.entry].is_idle) continue;
        set_idle(idle.emplace_back(end.entry), false);
    }
    charge(connection, -1);
    connections.replace(id, next);
    charge(connection, +1);
    for (const Slot slot : idle) set_idle(slot, true);
}

void Tables::identify_flow_again(Slot slot) {
    const flow::Entry& entry = flows[slot];
    const datapath::Identity owner = rules->identity_at(
        entry.kind == Kind::way_back ? entry.destination : entry.source, entry.qp.network());
    FlowState& state = flow_states[slot];
    if (state.connection_or_endpoint == owner) return;
    const bool is_idle = state.is_idle;
    set_idle(slot, false);
    charge_flow(slot, -1);
    state.connection_or_endpoint = owner;
    charge_flow(slot, +1);
    set_idle(slot, is_idle);
}

void Tables::identify(cm::Connection& connection) const {
    const policy::Policy& policy = rules->policy();
    // The DREPs of a revoked connection arrive in the network that has its VLAN or VNI now.
    if (connection.state == State::revoked)
        connection.network = policy.networks().of(connection.link.vlan(), connection.vni);
    for (const cm::Role end : {kRequester, kResponder}) {
        const policy::EndpointId endpoint =
            policy.endpoint_at(connection.ends[end].address, connection.network);
        connection.ends[end].host = rules->identities().of_host(endpoint);
        if (end == kRequester) connection.endpoint = rules->identities().of(endpoint);
    }
}

}  // namespace rocegate::conntrack
