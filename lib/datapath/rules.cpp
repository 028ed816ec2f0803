#include "datapath/rules.hpp"

#include "wire/cm_message.hpp"

namespace rocegate::datapath {

using policy::Access;
using policy::kNoEndpoint;
using policy::Partition;
using wire::Frame;
using wire::Qpn;

namespace {

// The results in here lack their sender, which classify_roce() adds.

Result result_of(const Access& access, PuntReason punt = PuntReason::none) {
    return Result::of(access, kNoEndpoint, punt);
}

Result refused(const Access& access, Verdict verdict) {
    return {verdict, PuntReason::none, access.key};
}

bool allows_operation(const Access& access, const Frame& frame) {
    return (access.partition->allowed & frame.operation()) != 0;
}

/// A host might hand anything but a datagram for the multicast QP to one of its unicast QPs.
Result classify_multicast(const Frame& frame, const Access& access) {
    if (frame.qpn() == Qpn::cm) return refused(access, Verdict::cm_invalid);
    const bool allowed = frame.qpn() == Qpn::multicast && wire::is_datagram(frame.bth().opcode) &&
                         allows_operation(access, frame);
    return allowed ? result_of(access) : refused(access, Verdict::denied);
}

[[gnu::noinline]] Result classify_cm(const Frame& frame, const EndpointPair& pair) {
    if (wire::is_other_mad(frame)) return result_of(pair.shared);
    const auto message = wire::parse_cm(frame);
    if (!pair.shared) {
        // These may belong to a connection that the gateway is ending, as the policy forbids it
        // now.
        if (message && (message->kind == wire::CmKind::drep || message->kind == wire::CmKind::rep))
            return result_of(pair.shared, PuntReason::cm_message);
        const bool deserves_answer = message && message->is_request() && pair.sender != kNoEndpoint;
        return result_of(pair.shared, deserves_answer ? PuntReason::refuse : PuntReason::none);
    }
    if (!message || !agrees_with_frame(*message, frame))
        return refused(pair.shared, Verdict::cm_invalid);
    return result_of(pair.shared, PuntReason::cm_message);
}

bool lacks_way_back(const flow::Table& table, const Packet& datagram) {
    const flow::Key back = way_back_of(datagram);
    if (!is_ordinary(back.qpn)) return false;
    const flow::Slot slot = table.find(back);
    return slot == flow::kNoSlot || table[slot].kind == flow::Kind::learned;
}

flow::Claim claim_of(const flow::Table& table, flow::Slot holder) {
    return holder == flow::kNoSlot ? flow::Claim::none : table[holder].claim_in_force();
}

/// A machine has one space of QP numbers, whichever of its addresses and networks a frame goes to.
/// Returns the entry with the strongest claim, which is `holder` unless an alias has a stronger.
[[gnu::noinline]] flow::Slot holder_among_aliases(const policy::Policy& policy,
                                                  const flow::Table& table, const flow::Key& key,
                                                  flow::Slot holder, bool may_learn) {
    constexpr std::size_t kMostForAReason = 64;
    const auto aliases = policy.aliases_of({key.destination, key.network});
    // A frame that is dropped in any case is not worth a long search.
    if (!may_learn && aliases.size() > kMostForAReason) return holder;
    for (const wire::ScopedAddress& alias : aliases) {
        if (claim_of(table, holder) == flow::Claim::peer) break;
        const flow::Slot other =
            table.first_on_target({key.source, alias.address, key.qpn, alias.network});
        if (claim_of(table, other) > claim_of(table, holder)) holder = other;
    }
    return holder;
}

/// How a new sender may use an idle QP, which stays in the partition with this number.
[[gnu::noinline]] Access access_to_idle_qp(const Ruleset& rules, std::uint16_t number,
                                           const Frame& frame, const EndpointPair& pair) {
    const Access mismatch{Verdict::qp_mismatch, pair.shared.key, pair.shared.partition};
    const Partition* partition = rules.policy().partition(number);
    if (partition == nullptr) return mismatch;
    const Access access =
        access_through(rules.policy(), *partition, pair.sender, pair.receiver, frame.pkey());
    if (!access) return mismatch;
    if (rules.learns(*partition)) return access;
    return pair.learning ? mismatch : pair.learning;
}

/// Empty if the entry does not apply, because it is left over from an older policy or QP.
[[gnu::noinline]] std::optional<Result> classify_by_entry(const Ruleset& rules,
                                                          const flow::Table& table, flow::Slot slot,
                                                          const Packet& packet,
                                                          const EndpointPair& pair) {
    const flow::Entry& entry = table[slot];
    const Frame& frame = packet.frame;
    const policy::Policy& policy = rules.policy();
    // A CNP passes on membership alone; its QP only says which partition to count it in.
    const bool is_cnp = frame.operation() == wire::kCongestion;
    if (frame.pkey().is_chosen() && frame.pkey().partition() != entry.partition) {
        return is_cnp ? result_of(pair.shared) : refused(pair.shared, Verdict::qp_mismatch);
    }
    const Partition* partition = policy.partition(entry.partition);
    if (partition == nullptr || (entry.kind == flow::Kind::learned && !rules.learns(*partition)))
        return std::nullopt;
    const Access access =
        partition == pair.shared.partition
            ? pair.shared
            : access_through(policy, *partition, pair.sender, pair.receiver, frame.pkey());
    if (!access) return std::nullopt;
    if (is_cnp) return result_of(access);
    if (entry.is_blocked()) return refused(access, Verdict::unknown_qp);

    const bool resolved = entry.kind == flow::Kind::resolved;
    if (resolved &&
        (!wire::is_datagram(frame.bth().opcode) || frame.deth().qkey.get() != table.qkey(slot))) {
        if (entry.claim_in_force() != flow::Claim::peer) return std::nullopt;
        return refused(access, Verdict::qp_mismatch);
    }
    if (!allows_operation(access, frame)) return refused(access, Verdict::denied);
    if (!pair.is_probe) entry.mark_used();
    if (resolved && lacks_way_back(table, packet)) return result_of(access, PuntReason::way_back);
    return result_of(access, entry.has_yielded() ? PuntReason::reclaim : PuntReason::none);
}

/// Classifies a unicast frame between members that is not a CM message.
inline Result classify_data(const Ruleset& rules, const flow::Table& table, const Packet& packet,
                            const EndpointPair& pair) {
    const policy::Policy& policy = rules.policy();
    const Frame& frame = packet.frame;
    const flow::Key key = packet.key();
    if (const flow::Slot slot = table.find(key, packet.hash); slot != flow::kNoSlot) {
        if (const auto result = classify_by_entry(rules, table, slot, packet, pair)) return *result;
    }
    if (packet.operation == wire::kCongestion) return result_of(pair.shared);
    flow::Slot holder = table.first_on_target(key);
    if (policy.has_hosts())
        holder = holder_among_aliases(policy, table, key, holder, bool{pair.learning});
    const flow::Claim claim = claim_of(table, holder);
    if (claim == flow::Claim::peer) {
        // The claim may be this very QP's, made since the lookup above.
        const auto own = table[holder].has(key)
                             ? classify_by_entry(rules, table, holder, packet, pair)
                             : std::nullopt;
        return own.value_or(refused(pair.shared, Verdict::qp_mismatch));
    }
    const Access learning = claim == flow::Claim::partition
                                ? access_to_idle_qp(rules, table[holder].partition, frame, pair)
                                : pair.learning;
    if (!learning) return result_of(learning);
    return allows_operation(learning, frame) ? result_of(learning, PuntReason::learn)
                                             : refused(learning, Verdict::denied);
}

}  // namespace

EndpointPair identify(const Ruleset& rules, const Frame& frame, wire::NetworkId network,
                      std::optional<Ingress> ingress) {
    if (is_unlisted(network)) return {{Verdict::unknown_tunnel}};
    if (network == wire::NetworkId::forged) return {{Verdict::spoofed_source}};
    if (network == wire::NetworkId::misdirected) return {{Verdict::unknown_destination}};
    const policy::Policy& policy = rules.policy();
    const wire::IpAddress destination = frame.destination();
    const wire::PKey key = frame.is_roce() ? frame.partition_key() : wire::kDefaultPKey;
    // An IPv4-mapped address in an IPv6 header would take an IPv4 endpoint's rights.
    const auto is_disguised = [&](const wire::IpAddress& address) {
        return frame.ipv6 && address.is_v4();
    };

    const policy::EndpointId sender =
        is_disguised(frame.source()) ? kNoEndpoint : policy.endpoint_at(frame.source(), network);
    if (sender == kNoEndpoint) return {{Verdict::unknown_source}};
    if (ingress && !rules.may_send_from(sender, *ingress)) return {{Verdict::spoofed_source}};
    EndpointPair pair{
        {Verdict::unknown_destination}, {}, sender, kNoEndpoint, destination.is_multicast()};
    if (is_disguised(destination)) return pair;
    if (pair.is_to_group) {
        pair.shared = access_to_group(policy, sender, destination, key);
        return pair;
    }
    pair.receiver = policy.endpoint_at(destination, network);
    if (pair.receiver == kNoEndpoint) return pair;
    pair.learning = pair.shared = choose_partition(policy, sender, pair.receiver, key);
    const auto learns = [](const Partition& partition) { return partition.learns; };
    if (pair.shared && !learns(*pair.shared.partition)) {
        pair.learning =
            choose_partition(policy, sender, pair.receiver, key, learns, Verdict::unknown_qp);
        if (!pair.learning && rules.assumes_handshakes) pair.learning = pair.shared;
    }
    return pair;
}

Result classify_roce(const Ruleset& rules, const flow::Table& table, const Packet& packet,
                     const EndpointPair& pair) {
    Result result;
    if (pair.is_to_group && pair.shared) {
        result = classify_multicast(packet.frame, pair.shared);
    } else if (packet.qpn() == Qpn::cm && packet.operation != wire::kCongestion &&
               !pair.is_to_group) {
        result = classify_cm(packet.frame, pair);
    } else {
        result = pair.shared ? classify_data(rules, table, packet, pair) : result_of(pair.shared);
    }
    // With no ICRC to vouch for its headers, a trimmed frame makes no entry.
    if (result.punt == PuntReason::learn && packet.frame.is_trimmed())
        result.punt = PuntReason::none;
    result.sender = pair.sender;
    return result;
}

}  // namespace rocegate::datapath
