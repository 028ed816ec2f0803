#include "conntrack/handshake.hpp"

#include "conntrack/eviction.hpp"
#include "conntrack/guards.hpp"
#include "conntrack/merge.hpp"
#include "conntrack/teardown.hpp"

namespace rocegate::conntrack {

using cm::Connection;
using cm::kRequester;
using cm::kResponder;
using cm::State;
using wire::CmKind;
using wire::CmMessage;

namespace {

Connection connection_for(const CmReceived& event) {
    const CmMessage& request = event.message;
    return {
        .ends = {cm::End{event.path.source, request.guid, request.sender_id, request.qpn,
                         event.sending_host},
                 cm::End{.address = event.path.destination,
                         .qpn = request.xrc_qpn,
                         .host = event.receiving_host}},
        .transaction = request.transaction,
        .service = request.service,
        .network = event.network,
        .endpoint = event.sender,
        .link = event.path.link,
        .port = event.ingress.port(),
        .partition = event.partition,
        .request_key = event.key,
        .transport = request.transport,
        .application = request.application,
        .remote_timeout = request.remote_timeout,
        .local_timeout = request.local_timeout,
        .ack_timeout = request.ack_timeout,
        .retries = request.retries,
    };
}

bool is_retry_of(const Connection& earlier, const Connection& fresh) {
    const auto identity = [](const Connection& each) {
        const cm::End& requester = each.ends[kRequester];
        return std::tie(requester.guid, requester.qpn, each.ends[kResponder].address,
                        each.transaction, each.service, each.partition);
    };
    return earlier.state < State::timewait && identity(earlier) == identity(fresh);
}

/// A host that uses a communication ID again has forgotten the connection that had it.
void retire_holder(Tables& tables, const wire::ScopedAddress& address, std::uint32_t id) {
    const auto holder = tables.connections.directory().by_address(address, id);
    if (!holder) return;
    const Connection& connection = tables.connections[holder->connection];
    if (connection.state == State::revoked) return abandon_end(tables, *holder);
    tables.connections.directory().remove(*holder);
    tables.transition(holder->connection, on_end(connection, tables.now));
}

/// Handles a REQ or a SIDR_REQ.
Actions track_request(Tables& tables, const CmReceived& event) {
    Connection fresh = connection_for(event);
    Directory& directory = tables.connections.directory();
    const auto known = directory.by_address(event.source(), event.message.sender_id);
    if (known && known->role == kRequester &&
        is_retry_of(tables.connections[known->connection], fresh)) {
        return {Verdict::forward, fresh.partition};
    }
    if (!admit_request(tables, fresh)) return {Verdict::quota};
    if (known) retire_holder(tables, event.source(), event.message.sender_id);

    const ConnectionId id = tables.connections.add(fresh, event.tunnel);
    tables.transition(id, cm::on_request(fresh, event.message.kind, tables.now));
    directory.add(id);
    return {Verdict::forward, fresh.partition};
}

/// Opens both directions before the REP is forwarded, since data may precede the RTU.
Verdict accept_rep(Tables& tables, ConnectionId id, const CmReceived& event, const cm::Step& step) {
    Connection& connection = tables.connections[id];
    Directory& directory = tables.connections.directory();
    const CmMessage& rep = event.message;
    // A restored connection is assumed to be established, but a new REP proves that it is not.
    connection.may_be_established = false;
    if (!make_room_for_connection(tables, connection)) {
        begin_teardown(tables, id, *tables.rules);
        return Verdict::quota;
    }
    if (has_qps(connection.state)) {
        directory.remove({id, kResponder});
        tables.close_flows(connection);
    }
    cm::End& responder = connection.ends[kResponder];
    // A host that connects to itself could name its own request's ID.
    const auto holder = directory.by_address(event.source(), rep.sender_id);
    if (holder && holder->connection != id) retire_holder(tables, event.source(), rep.sender_id);
    responder.guid = rep.guid;
    responder.id = rep.sender_id;
    responder.qpn = cm::replied_qpn(connection.transport, rep);
    tables.open_flows(id, event.key, event.ingress);
    tables.transition(id, step);
    directory.add(id);
    note_birth(tables, record_of_connection(id));
    return Verdict::forward;
}

/// Ends the lookup, and opens the QP that a successful SIDR_REP names.
Verdict accept_sidr_rep(Tables& tables, ConnectionId id, const CmReceived& event) {
    const Connection lookup = tables.connections[id];
    const CmMessage& reply = event.message;
    tables.transition(id, {State::free});
    if (reply.reason != wire::kSidrSuccess || !is_ordinary(reply.qpn)) return Verdict::forward;
    const flow::Key key{lookup.ends[kRequester].address, lookup.ends[kResponder].address, reply.qpn,
                        lookup.network};
    // libfabric asks by SIDR to share an XRC QP that is connected already, which must stay so.
    if (reply.qpn == lookup.ends[kResponder].qpn) {
        const bool carries_data = event.may_learn || tables.flows.find(key) != flow::kNoSlot;
        return carries_data ? Verdict::forward : Verdict::unknown_qp;
    }
    const NewFlow resolved{key,
                           flow::Kind::resolved,
                           owner_of(lookup),
                           lookup.request_key,
                           std::nullopt,
                           reply.qkey,
                           wire::port_of_service(lookup.service).value_or(0)};
    return admit_flow(tables, resolved) ? Verdict::forward : Verdict::quota;
}

/// Handles a later message of a tracked connection.
Actions track_later_message(Tables& tables, EndRef sender, const CmReceived& event) {
    const ConnectionId id = sender.connection;
    Connection& connection = tables.connections[id];
    const CmMessage& message = event.message;
    if (connection.state == State::revoked)
        return {connects_hosts(message) ? Verdict::unknown_qp : Verdict::forward};
    const std::uint16_t partition = connection.partition;
    if (event.key.is_chosen() && event.key.partition() != partition)
        return {Verdict::qp_mismatch, partition};

    const cm::Step step = cm::on_message(connection, sender.role, message, tables.now);
    if (step.takes_reply) {
        connection.responder_port = event.ingress.port();
        const Verdict verdict = message.kind == CmKind::rep ? accept_rep(tables, id, event, step)
                                                            : accept_sidr_rep(tables, id, event);
        return {verdict, partition, verdict == Verdict::forward && connects_hosts(message)};
    }
    const bool is_from_requester = sender.role == kRequester;
    // A REJ may wait in a queue after it has been permitted. No data or RTU must overtake it.
    if (is_from_requester && message.kind == CmKind::rej && connection.state == State::replied &&
        step.state == State::timewait) {
        for (const cm::End& end : connection.ends) tables.flows.block(end.entry);
    }
    if (is_from_requester && message.kind == CmKind::rtu && has_qps(connection.state)) {
        if (tables.flows[connection.ends[kResponder].entry].is_blocked())
            return {Verdict::cm_invalid, partition};
        connection.may_be_established = true;  // even if it is too late to change the state here
    }
    connection.responder_has_closed |=
        sender.role == kResponder && step.state != connection.state && is_ending(step.state);
    tables.transition(id, step);
    return {Verdict::forward, partition};
}

/// Late retries, and connections older than the gateway, must be able to finish.
Actions pass_untracked(Tables& tables, const CmReceived& event) {
    const CmMessage& message = event.message;
    if (message.kind == CmKind::rep || message.kind == CmKind::sidr_rep)
        ++tables.statistics.replies_without_request;
    if (message.kind == CmKind::rtu) {
        ++tables.statistics.rtus_without_reply;
        tables.add_orphan(tables.rules->identities().tenant_key(event.sender),
                          {message.sender_id, message.receiver_id, std::nullopt});
    }
    // Such a reply is dropped, since the hosts would connect and then lose all their data. The
    // requester repeats its request, and that one is tracked.
    return {connects_hosts(message) && !event.may_learn ? Verdict::unknown_qp : Verdict::forward};
}

}  // namespace

bool connects_hosts(const CmMessage& message) {
    return message.kind == CmKind::rep ||
           (message.kind == CmKind::sidr_rep && message.reason == wire::kSidrSuccess);
}

Actions track_message(Tables& tables, const CmReceived& event) {
    const CmMessage& message = event.message;
    // The identity is checked before a denied service, so that an impostor gets no REJ to learn
    // from.
    if (event.refusal != Verdict::forward && event.refusal != Verdict::denied)
        return {event.refusal};
    if (message.kind == CmKind::req || message.kind == CmKind::rep) {
        tables.connections.directory().prefetch(
            {event.path.source, message.guid, message.sender_id, message.qpn, event.sending_host},
            event.network, event.receiving_host);
    }
    if (borrows_identity(tables, event)) return {Verdict::cm_invalid};
    if (event.refusal != Verdict::forward) return {event.refusal};
    if (message.is_request()) return track_request(tables, event);

    const std::optional<EndRef> own = find_senders_end(tables, event);
    if (names_foreign_id(tables, event, own) || rejects_established(tables, event))
        return {Verdict::cm_invalid};
    return own ? track_later_message(tables, *own, event) : pass_untracked(tables, event);
}

void run_handshake_timers(Tables& tables) {
    const auto& timers = tables.connections.handshake_timers();
    while (!timers.empty() && timers.begin()->first <= tables.now) {
        const auto [due, id] = *timers.begin();
        const Connection& connection = tables.connections[id];
        tables.transition(id, on_deadline(connection, tables.may_be_established(connection), due));
    }
}

}  // namespace rocegate::conntrack
