#include "gen/signalling/handshakes.hpp"

#include <algorithm>

#include "wire/refusal.hpp"

namespace rocegate::gen {

using wire::CmKind;

namespace {

constexpr std::size_t kWindow = 128;
constexpr unsigned kMostTries = 8;
constexpr Duration kResponseTimeout = std::chrono::milliseconds(250);

Side sender_of(std::optional<CmKind> kind) {
    return kind == CmKind::rep || kind == CmKind::drep || kind == CmKind::sidr_rep ? kServer
                                                                                   : kClient;
}

}  // namespace

Handshakes::Handshakes(Flows& flows, bool comes_back) : flows_(flows), comes_back_(comes_back) {
    for (std::uint32_t flow = 0; flows.profile().handshakes && flow < flows.size(); ++flow)
        queued_.push_back(
            {flow, flows[flow].is_datagram() ? CmKind::sidr_req : CmKind::req, false});
}

void Handshakes::disconnect(std::uint32_t flow, bool reconnect) {
    if (flows_[flow].is_datagram() || !flows_[flow].is_up.exchange(false)) return;
    queued_.push_back({flow, CmKind::dreq, reconnect});
}

void Handshakes::cancel_queued() {
    std::erase_if(queued_, [](const Task& each) { return each.opening != CmKind::dreq; });
}

ControlFrame Handshakes::frame_for(std::uint32_t index, Step step) const {
    const Flow& flow = flows_[index];
    const Side sender = sender_of(step);
    const std::uint8_t port = flows_.hosts_of(flow).pair.ports[sender];
    wire::Path path = flows_.path_of(flow, sender, kData);
    if (step)
        return {build_cm(path, message_for(flows_, index, sender, *step), wire::kOwnRequestData),
                port};
    path.udp_source_port = kLearningPort;
    return {build(path, {.opcode = IBV_OPCODE_UD_SEND_ONLY,
                         .qpn = flow.qp_fields[kClient].qpn,
                         .extension = bytes_of(usual_deth())}),
            port};
}

std::optional<ControlFrame> Handshakes::next(Time now) {
    if (now >= next_check_) repeat_overdue(now);
    for (; due_.empty() && !queued_.empty() && under_way_.size() < kWindow; queued_.pop_front()) {
        const Task& task = queued_.front();
        under_way_[task.flow] = {task.opening, task.reconnects};
        due_.push_back(task.flow);
    }
    while (!due_.empty()) {
        const std::uint32_t index = due_.front();
        due_.pop_front();
        const auto exchange = under_way_.find(index);
        if (exchange == under_way_.end()) continue;
        const Step step = exchange->second.sent;
        exchange->second.repeat_at = now + kResponseTimeout;
        ControlFrame control = frame_for(index, step);
        if (!comes_back_) advance(index, step);
        return control;
    }
    return std::nullopt;
}

void Handshakes::repeat_overdue(Time now) {
    next_check_ = now + kResponseTimeout / 4;
    for (auto each = under_way_.begin(); each != under_way_.end();) {
        const auto exchange = each++;
        if (exchange->second.repeat_at > now) continue;
        exchange->second.repeat_at = Time::max();
        if (++exchange->second.tries < kMostTries) {
            ++counts_.repeated;
            due_.push_back(exchange->first);
            continue;
        }
        const Step step = exchange->second.sent;
        counts_.unanswered = step ? name_of(*step) : "first datagram";
        under_way_.erase(exchange);
        ++counts_.timed_out;
        // If no handshake has ever completed, give up on the queued ones, which would time out too.
        if (counts_.completed == 0) counts_.timed_out += std::exchange(queued_, {}).size();
    }
}

void Handshakes::on_arrival(std::uint8_t /*port*/, const wire::Frame& frame) {
    if (frame.qpn() != wire::Qpn::cm)
        return advance(flows_.owner_of(frame.qpn()).first, kLearningFrame);
    const auto parsed = parse_cm(frame);
    if (!parsed) return;
    const wire::CmMessage& message = *parsed;
    if (message.reason != 0) note_refusal(frame, message);
    const std::uint32_t id = message.is_request() ? message.sender_id : message.receiver_id;
    const std::uint32_t index = flows_.owner_of(wire::Qpn{id}).first;
    if (index >= flows_.size()) return;
    const auto exchange = under_way_.find(index);
    const bool is_revoked =
        message.kind == CmKind::dreq && flows_[index].is_up && exchange == under_way_.end();
    if (is_revoked) counts_.refusal = "a gateway has ended the connection";
    if (message.kind == CmKind::rej || is_revoked ||
        (message.kind == CmKind::sidr_rep && message.reason != wire::kSidrSuccess)) {
        const bool was_alive = under_way_.erase(index) > 0 || flows_[index].is_up;
        counts_.refused += was_alive ? 1 : 0;
        flows_[index].is_up = false;
    } else {
        advance(index, message.kind);
    }
}

void Handshakes::advance(std::uint32_t index, Step arrived) {
    const auto exchange = under_way_.find(index);
    if (exchange == under_way_.end() || exchange->second.sent != arrived) return;
    const auto send = [&](Step step) {
        exchange->second = {step, exchange->second.reconnects};
        due_.push_back(index);
    };
    if (arrived == CmKind::req) return send(CmKind::rep);
    if (arrived == CmKind::rep) return send(CmKind::rtu);
    if (arrived == CmKind::dreq) return send(CmKind::drep);
    if (arrived == CmKind::sidr_req) return send(CmKind::sidr_rep);
    if (arrived == CmKind::sidr_rep && comes_back_) return send(kLearningFrame);
    if (arrived == CmKind::drep && exchange->second.reconnects) {
        flows_.renew(index);
        return send(CmKind::req);
    }
    under_way_.erase(exchange);
    flows_[index].is_up = arrived != CmKind::drep;
    counts_.completed += flows_[index].is_up ? 1 : 0;
}

}  // namespace rocegate::gen
