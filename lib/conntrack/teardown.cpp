#include "conntrack/teardown.hpp"

#include "conntrack/guards.hpp"

namespace rocegate::conntrack {

using namespace std::chrono_literals;
using cm::Connection;
using cm::kRequester;
using cm::kResponder;
using cm::State;

namespace {

/// The connection's last frames may still be in a queue, and a DREQ must not overtake its RTU.
constexpr Duration kQueueDelay = 10ms;
/// A requester that has its REP but has not yet sent its RTU ignores a DREQ.
constexpr Duration kRtuDelay = 100ms;
/// A responder that is still accepting mishandles a cancellation: the NFS server leaks resources.
/// So the gateway waits for its REP, and cancels only if none comes.
constexpr Duration kRepDelay = 500ms;

void give_up(Tables& tables, ConnectionId id) {
    ++tables.statistics.unanswered_disconnects;
    tables.report(Change::Kind::dreq_unanswered, tables.connections[id], State::revoked);
    tables.transition(id, {State::free});
}

/// The tenant that an end is leaving, or else the requester's, or else the responder's.
std::string_view part_that_loses(const Connection& connection, const policy::Policy& before,
                                 const policy::Policy& after) {
    if (before.model().parts.empty()) return {};
    std::string_view first;
    for (const cm::End& end : connection.ends) {
        const std::string_view part =
            before.tenant_of(before.endpoint_at(end.address, connection.network));
        if (!part.empty() &&
            part != after.tenant_of(after.endpoint_at(end.address, connection.network)))
            return part;
        if (first.empty()) first = part;
    }
    return first;
}

void stop_awaiting(Tables& tables, EndRef end) {
    Connection& connection = tables.connections[end.connection];
    connection.teardown.awaits[end.role] = false;
    connection.responder_has_closed |= end.role == kResponder;
    tables.log.touch(record_of_connection(end.connection));
    if (!connection.teardown.awaits[other(end.role)])
        tables.transition(end.connection, {State::free});
}

wire::PKey key_of(const Tables& tables, const Connection& connection) {
    return datapath::Ruleset::key_for_own_frames(connection.request_key,
                                                 tables.rules->trunks.any());
}

/// Frames for the requester go back the way that its REQ came, and the others follow the REQ.
OutgoingFrame towards(const Tables& tables, const Connection& connection, cm::Role role,
                      cm::FrameBytes frame = {}) {
    if (role == kRequester) return {connection.port, std::move(frame)};
    const auto peer = tables.forwarder->peer_of(connection.port);
    return {peer.value_or(connection.port), std::move(frame),
            peer ? datapath::Source::reply : datapath::Source::relay};
}

/// The endpoint that frames for the responder are addressed to, which may be its tunnel's end.
policy::EndpointId endpoint_of_responder(const Tables& tables, ConnectionId id) {
    const Connection& connection = tables.connections[id];
    const policy::Policy& policy = tables.rules->policy();
    const auto tunnel = tables.connections.tunnel_of(id);
    if (!tunnel) return policy.endpoint_at(connection.ends[kResponder].address, connection.network);
    return policy.endpoint_at(tunnel->path.destination,
                              tables.rules->network_of_vlan(tunnel->path.link.vlan()));
}

/// The port that its REP came by is first. There was no REP if the connection was restored.
datapath::FormerBindings bindings_of_responder(const Tables& tables, ConnectionId id) {
    const policy::EndpointId endpoint = endpoint_of_responder(tables, id);
    const PortMask bound = tables.rules->bound_ports(endpoint);
    const PortIndex seen = tables.connections[id].responder_port;
    datapath::FormerBindings bindings;
    if (seen != kNoPort && (bound.none() || bound[seen])) bindings.add_port(seen);
    for (PortIndex port = next_port(bound); port < kMaxPorts; port = next_port(bound, ++port))
        bindings.add_port(port);
    if (endpoint == policy::kNoEndpoint) return bindings;
    for (const std::uint16_t vlan : tables.rules->policy().endpoint(endpoint).vlans)
        bindings.add_vlan(vlan);
    return bindings;
}

/// A bridge would flood a frame for a responder that has left the policy, and so show it to other
/// tenants. Such a frame goes only to the port where the responder was, or to each where it may
/// have been.
void send(const Tables& tables, EndRef end, const cm::FrameBytes& frame,
          std::vector<OutgoingFrame>& frames) {
    const Connection& connection = tables.connections[end.connection];
    const auto& former = tables.connections.former_bindings_of_responder(end.connection);
    // A REQ is tracked before its way out is checked, so the paired port may never have had it.
    const auto peer = tables.forwarder->peer_of(connection.port);
    if (end.role == kResponder && peer && !knows_responder(connection) && !former.ports().empty() &&
        std::ranges::count(former.ports(), *peer) == 0)
        return;
    if (end.role == kRequester || !tables.forwarder->floods() ||
        endpoint_of_responder(tables, end.connection) != policy::kNoEndpoint) {
        frames.push_back(towards(tables, connection, end.role, frame));
        if (end.role == kResponder) frames.back().receiver = former;
        return;
    }
    for (const PortIndex port : former.ports()) {
        frames.push_back({port, frame});
        if (port == connection.responder_port) return;
    }
}

/// Between paired ports, a message must come by the port and VLAN that the DREQ takes. Its MAC may
/// differ, as it does behind VRRP, unless the policy binds the sender to another. Elsewhere a host
/// may be behind any port, and only its bindings tell.
bool comes_from(const Tables& tables, EndRef end, const CmReceived& event) {
    const auto [id, role] = end;
    const Connection& connection = tables.connections[id];
    if (connection.port >= tables.forwarder->port_count()) return false;
    const bool is_spoofed = event.refusal == Verdict::spoofed_source;
    if (!tables.forwarder->peer_of(connection.port)) return !is_spoofed;
    const auto tunnel = tables.connections.tunnel_of(id);
    const wire::Link& sent = tunnel ? tunnel->path.link : connection.link;
    const wire::Link& came = event.tunnel ? event.tunnel->path.link : event.path.link;
    const wire::Mac& mac = role == kRequester ? sent.source : sent.destination;
    return event.ingress.port() == towards(tables, connection, role).port &&
           came.vlan() == sent.vlan() && (came.source == mac || !is_spoofed);
}

void send_round(Tables& tables, ConnectionId id, std::vector<OutgoingFrame>& frames) {
    Connection& connection = tables.connections[id];
    cm::Teardown& teardown = connection.teardown;
    const auto& [requester, responder] = connection.ends;
    const bool awaits_rep = !knows_responder(connection) && teardown.rounds == 0;
    const auto tunnel = tables.connections.tunnel_of(id);
    // The responder may have had an RTU by another way, or for an earlier use of the same ID.
    if (!knows_responder(connection) &&
        cancels_established(tables, tables.tenant_of(id), responder.host, requester.guid,
                            requester.id))
        teardown.awaits[kResponder] = false;
    for (const cm::Role role : {kRequester, kResponder}) {
        if (!teardown.awaits[role] || (role == kResponder && awaits_rep)) continue;
        for (cm::FrameBytes& frame : build_teardown(connection, role, key_of(tables, connection))) {
            if (tunnel) frame = wrap(role == kRequester ? tunnel->reversed() : *tunnel, frame);
            send(tables, {id, role}, frame, frames);
        }
        // Only a DREQ is answered, so a REJ is sent once.
        teardown.awaits[role] =
            role == kRequester ? has_qps(teardown.from) : knows_responder(connection);
    }
    ++teardown.rounds;
    // A policy without VNIs looks into no tunnel, so the answers would not be seen.
    const bool is_deaf = tunnel && !awaits_rep && !tables.rules->policy().networks().has_vnis();
    if (is_deaf || (!teardown.awaits[kRequester] && !teardown.awaits[kResponder]))
        return tables.transition(id, {State::free});
    tables.transition(
        id, {State::revoked, tables.now + (awaits_rep ? kRepDelay : dreq_timeout(connection))});
}

}  // namespace

void make_room_for_teardown(Tables& tables) {
    const auto& timers = tables.connections.teardown_timers();
    if (timers.size() == tables.connections.capacity()) give_up(tables, timers.first_of_longest());
}

void begin_teardown(Tables& tables, ConnectionId id, const datapath::Ruleset& rules) {
    Connection& connection = tables.connections[id];
    const State state = connection.state;
    if (state == State::timewait || !tells_hosts(tables, rules))
        return tables.transition(id, {State::free});
    make_room_for_teardown(tables);
    // The bindings may be about to go.
    tables.connections.former_bindings_of_responder(id) = bindings_of_responder(tables, id);
    connection.teardown = {
        state,
        {true, has_qps(state) || (state == State::requested && !connection.may_be_established)}};
    const bool awaits_rtu = state == State::replied &&
                            (shares_traffic(tables.role) || !tables.may_be_established(connection));
    connection.may_be_established |= has_qps(state);  // from now on its data is not watched
    tables.transition(id, {State::revoked, tables.now + (awaits_rtu ? kRtuDelay : kQueueDelay)});
}

void revoke(Tables& tables, ConnectionId id, Change::Kind cause, const datapath::Ruleset* rules) {
    const Connection& connection = tables.connections[id];
    const datapath::Ruleset& next = rules != nullptr ? *rules : *tables.rules;
    if (connection.state != State::timewait)
        tables.report(cause, connection, connection.state,
                      part_that_loses(connection, tables.rules->policy(), next.policy()));
    begin_teardown(tables, id, next);
}

bool consume_drep(Tables& tables, const CmReceived& event) {
    const wire::CmMessage& drep = event.message;
    if (drep.kind != wire::CmKind::drep || tables.connections.teardown_timers().empty())
        return false;
    const auto end = tables.connections.directory().by_address(event.source(), drep.sender_id);
    if (!end) return false;
    const Connection& connection = tables.connections[end->connection];
    const cm::End& peer = tables.connections.peer(*end);
    if (connection.state != State::revoked || !knows_responder(connection) ||
        peer.address != event.path.destination || peer.id != drep.receiver_id ||
        !comes_from(tables, *end, event)) {
        return false;
    }
    stop_awaiting(tables, *end);
    return true;
}

void note_late_rep(Tables& tables, const CmReceived& event) {
    const wire::CmMessage& rep = event.message;
    if (rep.kind != wire::CmKind::rep || tables.connections.teardown_timers().empty()) return;
    const auto end =
        tables.connections.directory().by_address(event.destination(), rep.receiver_id);
    if (!end || end->role != kRequester) return;
    Connection& connection = tables.connections[end->connection];
    cm::End& responder = connection.ends[kResponder];
    const wire::Qpn qpn = cm::replied_qpn(connection.transport, rep);
    if (connection.state != State::revoked || connection.teardown.from != State::requested ||
        knows_responder(connection) || responder.address != event.path.source ||
        !is_ordinary(qpn) || !comes_from(tables, {end->connection, kResponder}, event)) {
        return;
    }
    responder = {responder.address, rep.guid, rep.sender_id, qpn, responder.host};
    connection.teardown.awaits[kResponder] = true;
    connection.teardown.rounds = 0;
    tables.connections.directory().add(end->connection);
    tables.log.touch(record_of_connection(end->connection));
    tables.transition(end->connection, {State::revoked, tables.now});
}

void abandon_end(Tables& tables, EndRef end) {
    const Connection& connection = tables.connections[end.connection];
    if (end.role == kRequester && connection.may_be_established && !connection.responder_has_closed)
        tables.add_orphan(tables.tenant_of(end.connection), orphan_of(connection));
    tables.connections.directory().remove(end);
    // A REJ that has yet to be sent would hit the new handshake.
    if (!knows_responder(connection)) return tables.transition(end.connection, {State::free});
    stop_awaiting(tables, end);
}

void TeardownSender::send_due(Tables& tables, std::vector<OutgoingFrame>& frames) {
    constexpr Duration kGap = Duration(1s) / kFramesPerSecond;
    busy_until_ = std::max(busy_until_, tables.now - kLongestBurst * kGap);
    while (next_send(tables) <= tables.now) {
        const ConnectionId id = tables.connections.teardown_timers().take_turn(tables.now);
        const Connection& connection = tables.connections[id];
        const std::size_t sent = frames.size();
        const std::uint8_t attempt = connection.teardown.rounds;
        // A restored connection may name a port that this run lacks.
        if ((knows_responder(connection) && connection.teardown.rounds > connection.retries) ||
            connection.port >= tables.forwarder->port_count()) {
            give_up(tables, id);
        } else {
            send_round(tables, id, frames);
        }
        for (OutgoingFrame& frame : std::span(frames).subspan(sent)) frame.attempt = attempt;
        busy_until_ += static_cast<int>(frames.size() - sent) * kGap;
    }
}

Time TeardownSender::next_send(const Tables& tables) const {
    const auto& timers = tables.connections.teardown_timers();
    if (timers.empty() || !is_master(tables.role)) return Time::max();
    return std::max(timers.next_due(), busy_until_ + Duration(1));
}

}  // namespace rocegate::conntrack
