#include "gen/signalling/peer_cm.hpp"

#include "wire/refusal.hpp"

namespace rocegate::gen {

using wire::CmKind;

namespace {

constexpr std::size_t kMostAwaited = 64;
constexpr std::size_t kMostAnswers = 4096;
constexpr std::uint8_t kLongestCmExponent = 20;  // RDMA-CM's, which is 4.3 s
constexpr unsigned kDreqRetries = 1;             // a program need not answer until it is done

constexpr std::uint16_t kRejectNoQp = 1;
constexpr std::uint16_t kRejectTransport = 9;
constexpr std::uint16_t kRejectMtu = 26;

wire::Path unmarked_path_of(const wire::Frame& frame) {
    wire::Path path = wire::Path::of(frame);
    if (path.link.tag_count > 0) path.link.tags[0].set(path.link.tags[0].get() & ~0xf000U);
    return path;
}

/// Linux's passive end takes its class from the REQ. A priority needs a link that has tags.
TrafficClass class_asked_by(const wire::CmMessage& request, const wire::Link& link) {
    return {.dscp = static_cast<std::uint8_t>(request.traffic_class >> 2U),
            .pcp = static_cast<std::uint8_t>(link.tag_count > 0 ? request.service_level & 7U : 0)};
}

}  // namespace

PeerCm::PeerCm(Flows& flows)
    : flows_(flows),
      own_(flows.profile().role == Role::client ? kClient : kServer),
      classes_(flows.profile(), flows.plan().ports),
      connections_(flows.size()),
      free_flows_(flows.profile().interfaces.size()) {
    for (const Pair& pair : flows.plan().pairs)
        addresses_.emplace(pair.ports[own_], pair.paths[own_].source);
    for (std::uint32_t index = 0; index < flows.size(); ++index) {
        if (own_ == kClient) {
            queued_.emplace_back(index, State::req_sent);
        } else {
            free_flows_[flows.hosts_of(flows[index]).pair.ports[kServer]].push_back(index);
        }
    }
}

void PeerCm::disconnect(std::uint32_t flow, bool /*reconnect*/) {
    Connection& connection = connections_[flow];
    // The run is over, so a REP is sent once more at most, however long its REQ has allowed.
    connection.timeout = kTimeoutExponent;
    connection.retries = 0;
    if (connection.state == State::rep_sent) awaited_[flow] = {};
    if (connection.state != State::established) return;
    flows_[flow].is_up = false;
    queued_.emplace_back(flow, State::dreq_sent);
}

void PeerCm::cancel_queued() {
    std::erase_if(queued_, [](const auto& each) { return each.second == State::req_sent; });
}

ControlFrame PeerCm::frame_for(std::uint32_t index, CmKind kind) const {
    const Connection& connection = connections_[index];
    wire::CmMessage message = message_for(flows_, index, own_, kind);
    message.receiver_id = connection.peer_id;
    if (own_ == kServer) message.transaction = connection.transaction;
    if (kind == CmKind::dreq) message.transaction ^= std::uint64_t{1} << 47U;
    message.remote_timeout = message.local_timeout = kTimeoutExponent;
    message.retries = kCmRetries;
    message.initiator_depth = connection.initiator_depth;
    const Flow& flow = flows_[index];
    return {build_cm(flows_.path_of(flow, own_, kData), message, wire::kOwnRequestData),
            flows_.hosts_of(flow).pair.ports[own_]};
}

std::optional<ControlFrame> PeerCm::next(Time now) {
    if (!answers_.empty()) {
        ControlFrame control = std::move(answers_.front());
        answers_.pop_front();
        return control;
    }
    for (; !queued_.empty() && awaited_.size() < kMostAwaited; queued_.pop_front()) {
        const auto [index, state] = queued_.front();
        if (state == State::dreq_sent && connections_[index].state != State::established) continue;
        connections_[index].state = state;
        awaited_[index] = {};
    }
    for (auto& [index, timer] : awaited_) {
        if (timer.due > now) continue;
        const Connection& connection = connections_[index];
        const State state = connection.state;
        if (timer.tries > (state == State::dreq_sent ? kDreqRetries : connection.retries)) {
            give_up(index);
            break;
        }
        counts_.repeated += timer.tries++ > 0 ? 1 : 0;
        timer.due = now + cm_timeout(connection.timeout);
        if (state == State::dreq_sent) return frame_for(index, CmKind::dreq);
        return frame_for(index, state == State::req_sent ? CmKind::req : CmKind::rep);
    }
    return std::nullopt;
}

void PeerCm::give_up(std::uint32_t index) {
    if (connections_[index].state != State::dreq_sent) {
        ++counts_.timed_out;
        counts_.unanswered = own_ == kClient ? "REQ" : "REP";
        // If no handshake has ever completed, the queued ones would time out too.
        if (counts_.completed == 0) counts_.timed_out += std::exchange(queued_, {}).size();
    }
    close(index);
}

void PeerCm::close(std::uint32_t index) {
    Flow& flow = flows_[index];
    flow.is_up = false;
    connections_[index].state = State::closed;
    awaited_.erase(index);
    if (own_ == kClient) return;
    const Pair& pair = flows_.hosts_of(flow).pair;
    accepted_.erase({pair.paths[kClient].source, connections_[index].peer_id});
    free_flows_[pair.ports[kServer]].push_back(index);
}

void PeerCm::establish(std::uint32_t index) {
    connections_[index].state = State::established;
    awaited_.erase(index);
    flows_[index].is_up = true;
    ++counts_.completed;
}

/// Queues a REJ or a DREP, which is built from the received message alone.
void PeerCm::answer(std::uint8_t port, const wire::Frame& frame, const wire::CmMessage& message,
                    CmKind kind, std::uint16_t reason) {
    const wire::CmMessage reply{.kind = kind,
                                .transaction = message.transaction,
                                .sender_id = message.receiver_id,
                                .receiver_id = message.sender_id,
                                .reason = reason};
    const wire::Path path =
        marked(unmarked_path_of(frame).reversed(), flows_.plan().classes.front()[kData]);
    answers_.push_back({build_cm(path, reply), port});
}

void PeerCm::on_request(std::uint8_t port, const wire::Frame& frame,
                        const wire::CmMessage& request) {
    const auto refuse = [&](std::uint16_t reason) {
        answer(port, frame, request, CmKind::rej, reason);
    };
    if (own_ == kClient || wire::port_of_service(request.service) !=
                               flows_.profile().service.value_or(kDefaultService))
        return refuse(wire::kRejectNoListener);
    if (request.transport != wire::CmTransport::rc) return refuse(kRejectTransport);
    if (request.mtu() < 256 || request.mtu() > flows_.profile().mtu) return refuse(kRejectMtu);
    const PeerKey key(frame.source(), request.sender_id);
    if (accepted_.contains(key)) return;  // its REP has a timer of its own
    if (free_flows_[port].empty()) return refuse(kRejectNoQp);

    const std::uint32_t index = accepted_[key] = free_flows_[port].front();
    free_flows_[port].pop_front();
    const wire::Path path = unmarked_path_of(frame);
    const Pair pair{.paths = {path, path.reversed()},
                    .ports = {port, port},
                    .is_foreign = request.application != wire::Application::rocegate};
    flows_.set_hosts(index,
                     {pair, classes_.next(path.source, port, class_asked_by(request, path.link))});
    flows_.renew(index);
    Flow& flow = flows_[index];
    flows_.set_peer_qpn(flow, kServer, request.qpn);
    flow.first_psns[kServer] = request.psn;
    flow.mtu = static_cast<std::uint16_t>(request.mtu());
    // As in Linux's cm_req_handler, each end's responder is sized by the other's initiator.
    flow.read_depth = std::min(request.initiator_depth, Flows::kReadDepth);
    flow.is_up = true;  // data may come before the RTU
    connections_[index] = {
        .state = State::rep_sent,
        .peer_id = request.sender_id,
        .transaction = request.transaction,
        .timeout = std::clamp(request.local_timeout, kTimeoutExponent, kLongestCmExponent),
        .retries = request.retries,
        .initiator_depth = std::min(request.responder_resources, Flows::kReadDepth)};
    awaited_[index] = {};
}

void PeerCm::on_reply(std::uint32_t index, const wire::CmMessage& reply) {
    Connection& connection = connections_[index];
    if (connection.state == State::req_sent) {
        Flow& flow = flows_[index];
        connection.peer_id = reply.sender_id;
        flows_.set_peer_qpn(flow, kClient, reply.qpn);
        flow.first_psns[kClient] = reply.psn;
        flow.read_depth = std::min(reply.responder_resources, Flows::kReadDepth);
        flow.rnr_retries = std::min(reply.rnr_retries, flow.rnr_retries);
        establish(index);
    }
    // A repeated REP means that the RTU was lost.
    if (own_ == kClient && connection.state == State::established)
        answers_.push_back(frame_for(index, CmKind::rtu));
}

void PeerCm::on_arrival(std::uint8_t port, const wire::Frame& frame) {
    const auto message = frame.qpn() == wire::Qpn::cm ? parse_cm(frame) : std::nullopt;
    if (!message || answers_.size() >= kMostAnswers ||
        !addresses_.contains({port, frame.destination()}))
        return;
    if (message->kind == CmKind::req) return on_request(port, frame, *message);
    if (message->kind == CmKind::dreq) answer(port, frame, *message, CmKind::drep);

    const std::uint32_t index = flows_.owner_of(wire::Qpn{message->receiver_id}).first;
    if (index >= flows_.size()) return;
    const Flow& flow = flows_[index];
    const State state = connections_[index].state;
    if (state == State::closed || number(flow.qp_fields[other(own_)].qpn) != message->receiver_id ||
        flows_.hosts_of(flow).pair.paths[own_].destination != frame.source())
        return;
    if (message->kind == CmKind::rep) {
        on_reply(index, *message);
    } else if (message->kind == CmKind::rej) {
        note_refusal(frame, *message);
        ++counts_.refused;
        close(index);
    } else if (message->kind == CmKind::dreq && state != State::req_sent) {
        counts_.completed += state == State::rep_sent ? 1 : 0;  // its RTU was lost
        ++counts_.closed;
        close(index);
    } else if (message->kind == CmKind::drep && state == State::dreq_sent) {
        close(index);
    } else if (message->kind == CmKind::rtu && state == State::rep_sent) {
        establish(index);
    } else if (message->kind == CmKind::mra && awaited_.contains(index)) {
        awaited_[index].due += cm_timeout(connections_[index].timeout);
    }
}

}  // namespace rocegate::gen
