#include "control/slow_path.hpp"

#include "conntrack/guards.hpp"
#include "conntrack/handshake.hpp"

namespace rocegate::control {

using conntrack::NewFlow;
using datapath::EndpointPair;
using datapath::Packet;
using datapath::PuntReason;
using datapath::Result;

namespace {

/// Describes a CM message for connection tracking. For a request this chooses the partition: the
/// first that is open to the two endpoints and offers the service.
conntrack::CmReceived cm_event_for(const datapath::Ruleset& rules, const Packet& packet,
                                   const EndpointPair& pair) {
    const policy::Policy& policy = rules.policy();
    const wire::Frame& frame = packet.frame;
    conntrack::CmReceived event{.message = *wire::parse_cm(frame),
                                .path = wire::Path::of(frame),
                                .ingress = packet.ingress,
                                .key = frame.pkey(),
                                .sender = rules.identities().of(pair.sender),
                                .refusal = pair.shared.verdict,
                                .network = packet.network(),
                                .tunnel = wire::Tunnel::around(frame)};
    if (!pair.shared) return event;

    const auto offers = [&](const policy::Partition& partition) {
        return offers_service(partition, wire::port_of_service(event.message.service));
    };
    const policy::Access access = !event.message.is_request() || offers(*pair.shared.partition)
                                      ? pair.shared
                                      : choose_partition(policy, pair.sender, pair.receiver,
                                                         frame.pkey(), offers, Verdict::denied);
    event.sending_host = rules.identities().of_host(pair.sender);
    event.receiving_host = rules.identities().of_host(pair.receiver);
    event.partition = access.partition->number;
    event.refusal = access.verdict;
    event.may_learn = static_cast<bool>(pair.learning);
    event.owns_guid = policy.owns_guid(pair.sender, event.message.guid);
    event.steals_guid =
        conntrack::other_owner_of_guid(policy, pair.sender, event.message) != policy::kNoEndpoint;
    return event;
}

/// The receiver's tenant if the sender is a server of the base and the receiver is its client: a
/// limited member, or an endpoint of a part. Otherwise kNoEndpoint.
datapath::Identity client_of(const datapath::Ruleset& rules, const EndpointPair& pair,
                             std::uint16_t partition) {
    const policy::Policy& policy = rules.policy();
    const bool is_client =
        policy.endpoint(pair.sender).tenant() == policy::kInBase &&
        (policy.endpoint(pair.receiver).tenant() != policy::kInBase ||
         policy.membership(pair.receiver, *policy.partition(partition)) == policy::kLimited);
    return is_client ? rules.identities().tenant_of(pair.receiver) : policy::kNoEndpoint;
}

bool is_opening(const wire::CmMessage& message) {
    return message.is_request() || conntrack::connects_hosts(message);
}

std::optional<wire::CmMessage> cm_message_in(const Packet& packet, PuntReason reason) {
    const bool has_one = reason == PuntReason::cm_message || reason == PuntReason::refuse;
    return has_one ? parse_cm(packet.frame) : std::nullopt;
}

}  // namespace

bool SlowPath::Classified::changes_records() const {
    return result.punt == PuntReason::cm_message || result.punt == PuntReason::way_back;
}

bool SlowPath::Classified::opens_connection() const {
    const auto message = cm_message_in(packet, result.punt);
    return message && is_opening(*message);
}

bool SlowPath::Classified::closes_connection() const {
    const auto message = cm_message_in(packet, result.punt);
    return message && (message->kind == wire::CmKind::dreq || message->kind == wire::CmKind::drep);
}

SlowPath::Classified SlowPath::classify(const Packet& packet) {
    const EndpointPair& pair = endpoints_.get(rules(), packet);
    return {packet, pair, classify_roce(rules(), tables_.flows, packet, pair)};
}

SlowPath::Classified SlowPath::classify_remote(Packet& packet, Verdict refusal) const {
    packet.hash = tables_.flows.hash(packet.key());
    const EndpointPair pair = refusal != Verdict::forward
                                  ? EndpointPair{{refusal}}
                                  : identify(rules(), packet.frame, packet.network(), std::nullopt);
    return {packet, pair, classify_roce(rules(), tables_.flows, packet, pair)};
}

conntrack::Actions SlowPath::track(const Classified& frame, bool may_open) {
    const auto& [packet, pair, result] = frame;
    const conntrack::QuotaOwner owner{rules().identities().of(pair.sender), result.key.partition()};
    conntrack::Actions actions{result.verdict};
    switch (result.punt) {
    case PuntReason::none:
    case PuntReason::refuse: break;
    case PuntReason::cm_message: {
        const conntrack::CmReceived event = cm_event_for(rules(), packet, pair);
        if (!may_open && event.refusal == Verdict::forward && is_opening(event.message))
            return {Verdict::cut_off};
        actions = conntrack_.handle(event);
        if (actions.partition == 0) actions.partition = event.partition;
        break;
    }
    case PuntReason::learn:
        actions = conntrack_.handle(NewFlow{.key = packet.key(),
                                            .owner = owner,
                                            .wire_key = packet.frame.pkey(),
                                            .ingress = packet.ingress,
                                            .client = client_of(rules(), pair, owner.partition)});
        if (actions.verdict == Verdict::forward && !pair.learning.partition->learns)
            ++tables_.statistics.assumed_qps;
        break;
    case PuntReason::reclaim:
        conntrack_.handle(conntrack::FlowResumed{tables_.flows.find(packet.key(), packet.hash)});
        break;
    case PuntReason::way_back:
        actions = conntrack_.handle(NewFlow{datapath::way_back_of(packet), flow::Kind::way_back,
                                            owner, packet.frame.pkey()});
        break;
    }
    return actions;
}

Result SlowPath::conclude(const Classified& frame, const conntrack::Actions& actions) {
    Result result = frame.result;
    // The master's yes cannot lift this member's own no.
    if (actions.verdict != Verdict::forward) result.verdict = actions.verdict;
    // A later message belongs to its connection's partition, which need not be the first.
    const policy::Partition* partition = rules().policy().partition(actions.partition);
    if (frame.pair.shared && partition != nullptr && partition != frame.pair.shared.partition)
        result.key =
            strongest_key(*partition, rules().policy().membership(result.sender, *partition));
    // A request that borrows another's identity gets no answer to learn from.
    if (!result.is_permitted() && result.verdict != Verdict::cm_invalid) {
        const auto message = cm_message_in(frame.packet, result.punt);
        if (message && message->is_request()) refuse(frame.packet, result);
    }
    result.punt = PuntReason::none;
    return result;
}

void SlowPath::refuse(const Packet& packet, const Result& result) {
    if (!tells_hosts(tables_, rules()) || outbox_.size() >= kMostInOutbox ||
        result.sender == policy::kNoEndpoint ||
        !tables_.quotas.admit_refusal(rules().identities().of(result.sender), tables_.now)) {
        return;
    }
    const PortIndex port = packet.ingress.port();
    const wire::PKey key =
        datapath::Ruleset::key_for_own_frames(packet.frame.pkey(), rules().trunks[port]);
    outbox_.push_back({port, cm::build_refusal(packet.frame, result.verdict, key)});
}

}  // namespace rocegate::control
