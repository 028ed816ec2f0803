#include "gen/signalling/connection_manager.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace rocegate::gen {

namespace {

/// About 134 ms. Soft-RoCE, which also answers from software, declares the same.
constexpr std::uint8_t kAckDelayExponent = 15;

/// The exponent of the shortest CM timeout that is at least this long. 0 would mean no timeout.
std::uint8_t exponent_for(Duration timeout) {
    std::uint8_t exponent = 1;
    while (cm_timeout(exponent) < timeout) ++exponent;
    return exponent;
}

}  // namespace

void ConnectionManager::note_refusal(const wire::Frame& frame, const wire::CmMessage& message) {
    counts_.refusal = text_of_refusal(frame, message);
    if (!counts_.refusal.empty()) return;
    counts_.refusal = message.reason == wire::kRejectNoListener
                          ? "nothing listens on that port"
                          : fmt::format("reason {}", message.reason);
}

wire::CmMessage usual_message(wire::CmKind kind, const wire::IpAddress& sender) {
    return {.kind = kind,
            .guid = {be64toh(sender.high() ^ sender.low()) | std::uint64_t{2} << 56U},
            .qkey = kQkey,
            .remote_timeout = 20,
            .local_timeout = 20,
            .ack_timeout = 14,
            .retries = 15};
}

wire::CmMessage message_for(const Flows& flows, std::uint32_t index, Side sender,
                            wire::CmKind kind) {
    const Flow& flow = flows[index];
    const Pair& pair = flows.hosts_of(flow).pair;
    const wire::Qpn own = flow.qp_fields[other(sender)].qpn;
    const wire::Qpn peers = flow.qp_fields[sender].qpn;
    wire::CmMessage message = usual_message(kind, pair.paths[sender].source);
    message.transaction =
        flows.profile().seed << 48U ^ std::uint64_t{flow.incarnation} << 24U ^ index;
    message.sender_id = number(own);
    message.receiver_id = message.is_request() ? 0 : number(peers);
    message.qpn = kind == wire::CmKind::dreq ? peers : own;
    message.service = wire::rdma_cm_service(pair.service, flow.is_datagram());
    // It is the first PSN that the sender expects to receive.
    message.psn = (flow.first_psns[other(sender)] + flow.psns_used) & kPsnMask;
    message.mtu_code = static_cast<std::uint8_t>(std::countr_zero(flow.mtu / 128U));
    message.responder_resources = message.initiator_depth = flow.read_depth;
    // A Linux peer sets up its own QP with these.
    const rc::Settings& transport = flows.profile().transport;
    message.ack_timeout = exponent_for(transport.timeout);
    message.transport_retries =
        static_cast<std::uint8_t>(std::min<std::uint32_t>(transport.retries, wire::kMostQpRetries));
    message.rnr_retries = transport.rnr_retries;
    message.ack_delay = kAckDelayExponent;
    return message;
}

}  // namespace rocegate::gen
