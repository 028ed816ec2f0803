#include "cm/tracker.hpp"

namespace rocegate::cm {

using wire::CmKind;
using wire::CmMessage;

namespace {

bool has_deadline(State state) {
    return state != State::free && state != State::established;
}

/// Linux finds the connection of such a REJ by the sender's GUID and ID alone.
bool is_cancellation(const CmMessage& message) {
    return message.kind == CmKind::rej && message.reason == wire::kRejectTimeout;
}

Connection connection_for(const Envelope& envelope, const CmMessage& request) {
    return {
        .ends = {End{envelope.path.source, request.guid, request.sender_id, request.qpn,
                     envelope.sender},
                 End{.address = envelope.path.destination, .endpoint = envelope.receiver}},
        .transaction = request.transaction,
        .service = request.service,
        .link = envelope.path.link,
        .port = envelope.port,
        .partition = envelope.partition,
        .request_key = envelope.key,
        .transport = request.transport,
        .remote_timeout = request.remote_timeout,
        .local_timeout = request.local_timeout,
        .ack_timeout = request.ack_timeout,
        .retries = request.retries,
    };
}

bool is_same_request(const Connection& a, const Connection& b) {
    const auto identity = [](const Connection& c) {
        const End& requester = c.ends[kRequester];
        return std::tie(requester.guid, requester.qpn, c.ends[kResponder].address, c.transaction,
                        c.service, c.partition);
    };
    return identity(a) == identity(b);
}

}  // namespace

Tracker::Tracker(std::size_t capacity, Observer& observer)
    : capacity_(capacity), observer_(observer), connections_(capacity) {}

Outcome Tracker::on_message(const Envelope& envelope, const CmMessage& message, Time now,
                            Verdict refusal) {
    if (message.kind == CmKind::req || message.kind == CmKind::rep) {
        directory_.prefetch(
            {envelope.path.source, message.guid, message.sender_id, message.qpn, envelope.sender},
            envelope.receiver);
    }
    if (borrows_identity(envelope, message)) return {Verdict::cm_invalid};
    if (message.is_request()) {
        return refusal == Verdict::forward ? on_request(envelope, message, now) : Outcome{refusal};
    }
    const std::optional<EndRef> own = find_own(envelope, message);
    if (names_foreign_id(envelope, message, own)) return {Verdict::cm_invalid};
    if (own) return on_answer(*own, envelope, message, now);
    if (message.kind == CmKind::rep || message.kind == CmKind::sidr_rep) ++strays_.replies;
    if (message.kind == CmKind::rtu) ++strays_.confirmations;
    // Late retries, and connections older than the gateway, must be able to finish.
    return {};
}

/// Linux ends a connection when a REQ or a REP repeats its GUID and QP number, or a cancellation
/// its GUID and ID, whoever sends them.
bool Tracker::borrows_identity(const Envelope& envelope, const CmMessage& message) const {
    const bool opens = message.kind == CmKind::req || message.kind == CmKind::rep;
    if (envelope.owns_guid || !(opens || is_cancellation(message))) return false;
    const auto is_foreign = [&](auto number) {
        const auto holder = directory_.by_guid(envelope.receiver, message.guid, number);
        return holder && end(*holder).endpoint != envelope.sender &&
               connections_[holder->connection].state != State::timewait;
    };
    return is_foreign(message.sender_id) ||
           (opens && (is_foreign(message.qpn) ||
                      (is_ordinary(message.xrc_qpn) && is_foreign(message.xrc_qpn))));
}

/// The sender's end of the connection between these two addresses that the message names.
std::optional<EndRef> Tracker::find_own(const Envelope& envelope, const CmMessage& message) const {
    const wire::Path& path = envelope.path;
    const auto receiver = directory_.by_address(path.destination, message.receiver_id);
    if (receiver && peer(*receiver).address == path.source) {
        return EndRef{receiver->connection, other(receiver->role)};
    }
    if (message.kind != CmKind::rej) return std::nullopt;
    // A requester that gives up does not know the responder's ID.
    const auto sender = directory_.by_address(path.source, message.sender_id);
    if (!sender || peer(*sender).address != path.destination) return std::nullopt;
    const bool unanswered = connections_[sender->connection].state == State::requested;
    return unanswered || is_cancellation(message) ? sender : std::nullopt;
}

/// Linux finds a connection by its IDs, and looks at neither address.
bool Tracker::names_foreign_id(const Envelope& envelope, const CmMessage& message,
                               const std::optional<EndRef>& own) const {
    if (is_cancellation(message)) return false;
    const bool receiver_is_known =
        own && (own->role == kResponder || has_qps(connections_[own->connection].state));
    if (receiver_is_known) return false;
    if (directory_.by_address(envelope.path.destination, message.receiver_id)) return true;
    const auto alias = directory_.by_endpoint(envelope.receiver, message.receiver_id);
    if (alias && peer(*alias).endpoint != envelope.sender) return true;
    return message.kind == CmKind::rej && message.receiver_id != 0 &&
           directory_.unanswered(envelope.receiver, message.sender_id) > (own ? 1 : 0);
}

Outcome Tracker::on_request(const Envelope& envelope, const CmMessage& message, Time now) {
    const Connection fresh = connection_for(envelope, message);
    const auto known = directory_.by_address(envelope.path.source, message.sender_id);
    if (known && known->role == kRequester) {
        const Connection& earlier = connections_[known->connection];
        if (earlier.state != State::timewait && is_same_request(earlier, fresh)) {
            return {Verdict::forward, earlier.partition};
        }
    }
    if (!observer_.admit(fresh) || size() == capacity_) return {Verdict::quota};
    if (known) retire_holder(envelope.path.source, message.sender_id, now);

    const ConnectionId id = allocate(fresh);
    move(id, cm::on_request(fresh, message.kind, now));
    // A REQ that repeats a live QP number is refused as stale, so it displaces nothing yet.
    directory_.add({id, kRequester}, false);
    return {Verdict::forward, fresh.partition};
}

ConnectionId Tracker::allocate(const Connection& connection) {
    if (free_.empty()) free_.push_back(used_++);
    const ConnectionId id = free_.back();
    free_.pop_back();
    connections_[id] = connection;
    connections_[id].state = State::free;
    return id;
}

Outcome Tracker::on_answer(EndRef sender, const Envelope& envelope, const CmMessage& message,
                           Time now) {
    const ConnectionId id = sender.connection;
    const Connection& connection = connections_[id];
    const std::uint16_t partition = connection.partition;
    if (envelope.key.is_chosen() && envelope.key.partition() != partition) {
        return {Verdict::qp_mismatch, partition};
    }
    const Step step = cm::on_message(connection, sender.role, message, now);
    if (step.takes_reply && message.kind == CmKind::rep) {
        take_reply(id, envelope, message, now);
    } else if (step.takes_reply && message.reason == wire::kSidrSuccess &&
               is_ordinary(message.qpn) && !observer_.resolve(connection, message)) {
        return {Verdict::quota, partition};
    }
    move(id, step);
    return {Verdict::forward, partition};
}

void Tracker::take_reply(ConnectionId id, const Envelope& envelope, const CmMessage& reply,
                         Time now) {
    Connection& connection = connections_[id];
    if (has_qps(connection.state)) {
        directory_.remove({id, kResponder});
        observer_.close(connection);
    }
    End& responder = connection.ends[kResponder];
    // A host that connects to itself could name its own request's ID.
    const auto holder = directory_.by_address(responder.address, reply.sender_id);
    if (holder && holder->connection != id) retire_holder(responder.address, reply.sender_id, now);
    responder.guid = reply.guid;
    responder.id = reply.sender_id;
    responder.qpn = replied_qpn(connection.transport, reply);
    observer_.open(id, connection, envelope.key);
    directory_.add({id, kRequester}, true);
    directory_.add({id, kResponder}, true);
}

/// A host that uses a communication ID again has forgotten the connection that had it.
void Tracker::retire_holder(const wire::IpAddress& address, std::uint32_t id, Time now) {
    const auto holder = directory_.by_address(address, id);
    if (!holder) return;
    directory_.remove(*holder);
    move(holder->connection, on_end(connections_[holder->connection], now));
}

void Tracker::move(ConnectionId id, const Step& step) {
    Connection& connection = connections_[id];
    const State before = connection.state;
    if (step.state == before && step.deadline == connection.deadline) return;

    observer_.touched(id);
    if (has_deadline(before)) deadlines_.erase({connection.deadline, id});
    if (has_deadline(step.state)) deadlines_.emplace(step.deadline, id);
    connection.deadline = step.deadline;
    if (step.state == before) return;

    if (before == State::requested) directory_.count_unanswered(connection, -1);
    if (step.state == State::requested) directory_.count_unanswered(connection, +1);
    if (step.state == State::free) {
        directory_.remove({id, kRequester});
        if (has_qps(before)) {
            directory_.remove({id, kResponder});
            observer_.close(connection);
        }
        free_.push_back(id);
    }
    connection.state = step.state;
    observer_.changed(connection, before);
}

void Tracker::advance(Time now) {
    while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
        const auto [due, id] = *deadlines_.begin();
        const Connection& connection = connections_[id];
        const bool carried = has_qps(connection.state) && observer_.has_carried_data(connection);
        move(id, on_deadline(connection, carried, due));
    }
}

void Tracker::forget(ConnectionId id) {
    move(id, {State::free});
}

void Tracker::prefetch(const Connection& saved) const {
    for (const Role role : {kRequester, kResponder})
        directory_.prefetch(saved.ends[role], saved.ends[other(role)].endpoint);
}

void Tracker::forget_namesakes(const Connection& saved) {
    for (const End& each : std::span(saved.ends).first(has_qps(saved.state) ? 2 : 1)) {
        if (const auto holder = directory_.by_address(each.address, each.id))
            forget(holder->connection);
    }
}

ConnectionId Tracker::restore(const Connection& saved, wire::PKey reply_key) {
    const ConnectionId id = allocate(saved);
    const bool is_open = has_qps(saved.state);
    if (is_open) observer_.open(id, connections_[id], reply_key);
    move(id, {saved.state, saved.deadline});
    directory_.add({id, kRequester}, is_open);
    if (is_open) directory_.add({id, kResponder}, true);
    return id;
}

void Tracker::renumber(absl::FunctionRef<void(Connection&)> update) {
    directory_.clear();
    for (ConnectionId id = 0; id < used_; ++id) {
        Connection& connection = connections_[id];
        if (connection.state == State::free) continue;
        update(connection);
        if (connection.state == State::requested) directory_.count_unanswered(connection, +1);
        // One in timewait may have lost its ID to a newer connection, and needs no more messages.
        if (connection.state == State::timewait) continue;
        directory_.add({id, kRequester}, has_qps(connection.state));
        if (has_qps(connection.state)) directory_.add({id, kResponder}, true);
    }
}

}  // namespace rocegate::cm
