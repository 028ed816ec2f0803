#include "datapath/judge.hpp"

#include "wire/cm_message.hpp"
#include "wire/group_frame.hpp"
#include "wire/parser.hpp"

namespace rocegate::datapath {

using policy::Access;
using policy::kNoEndpoint;
using policy::Partition;
using wire::Frame;
using wire::Qpn;

namespace {

Judgement refused(const Access& access, Verdict verdict) {
    return {{verdict, access.key, access.partition}};
}

bool allows_operation(const Access& access, const Frame& frame) {
    return (access.partition->allowed & frame.operation()) != 0;
}

/// A host might hand anything but a datagram for the multicast QP to one of its unicast QPs.
Judgement judge_multicast(const Frame& frame, const Access& access) {
    if (frame.qpn() == Qpn::cm) return refused(access, Verdict::cm_invalid);
    const bool allowed = frame.qpn() == Qpn::multicast && wire::is_datagram(frame.bth().opcode) &&
                         allows_operation(access, frame);
    return allowed ? Judgement{access} : refused(access, Verdict::denied);
}

[[gnu::noinline]] Judgement judge_cm(const Frame& frame, const Parties& parties) {
    const auto message = wire::parse_cm(frame);
    if (!parties.shared) {
        const bool deserves_answer =
            message && message->is_request() && parties.sender != kNoEndpoint;
        return {parties.shared, deserves_answer ? Errand::refuse : Errand::none};
    }
    if (!message || !agrees_with_frame(*message, frame))
        return refused(parties.shared, Verdict::cm_invalid);
    return {parties.shared, Errand::track};
}

bool lacks_way_back(const qp::Table& table, const Frame& datagram) {
    const qp::Key back = way_back_of(datagram);
    if (!is_ordinary(back.qpn)) return false;
    const qp::Slot slot = table.find(back);
    return slot == qp::kNoSlot || table[slot].kind == qp::Kind::learned;
}

/// Empty if the entry has no say, being left over from an older policy or QP.
[[gnu::noinline]] std::optional<Judgement> judge_by_entry(const policy::Policy& policy,
                                                          const qp::Table& table,
                                                          const qp::Entry& entry,
                                                          const Frame& frame,
                                                          const Parties& parties) {
    // A CNP passes on membership alone; its QP only says which partition to count it in.
    const bool is_cnp = frame.operation() == wire::kCongestion;
    if (frame.pkey().is_chosen() && frame.pkey().partition() != entry.partition) {
        return is_cnp ? Judgement{parties.shared} : refused(parties.shared, Verdict::qp_mismatch);
    }
    const Partition* partition = policy.partition(entry.partition);
    if (partition == nullptr || (entry.kind == qp::Kind::learned && !partition->learns))
        return std::nullopt;
    const Access access =
        partition == parties.shared.partition
            ? parties.shared
            : access_through(policy, *partition, parties.sender, parties.receiver, frame.pkey());
    if (!access) return std::nullopt;
    if (is_cnp) return Judgement{access};

    const bool resolved = entry.kind == qp::Kind::resolved;
    if (resolved &&
        (!wire::is_datagram(frame.bth().opcode) || frame.deth().qkey.get() != entry.qkey)) {
        return entry.claims.get() ? std::optional(refused(access, Verdict::qp_mismatch))
                                  : std::nullopt;
    }
    if (!allows_operation(access, frame)) return refused(access, Verdict::denied);
    return Judgement{
        access, resolved && lacks_way_back(table, frame) ? Errand::way_back : Errand::none, &entry};
}

}  // namespace

Parties identify(const Ruleset& rules, const Frame& frame, Origin origin) {
    const policy::Policy& policy = rules.policy();
    const wire::IpAddress destination = frame.destination();
    const wire::PKey key = frame.is_roce() ? frame.pkey() : wire::kDefaultPKey;
    // An IPv4-mapped address in an IPv6 header would take an IPv4 endpoint's rights.
    const auto is_disguised = [&](const wire::IpAddress& address) {
        return frame.ipv6 && address.is_v4();
    };

    const policy::EndpointId sender =
        is_disguised(frame.source()) ? kNoEndpoint : policy.endpoint_at(frame.source());
    if (sender == kNoEndpoint) return {{Verdict::unknown_source}};
    if (!rules.may_send_from(sender, origin)) return {{Verdict::spoofed_source}};
    Parties parties{
        {Verdict::unknown_destination}, {}, sender, kNoEndpoint, destination.is_multicast()};
    if (is_disguised(destination)) return parties;
    if (parties.is_to_group) {
        parties.shared = access_to_group(policy, sender, destination, key);
        return parties;
    }
    parties.receiver = policy.endpoint_at(destination);
    if (parties.receiver == kNoEndpoint) return parties;
    parties.learning = parties.shared = choose_partition(policy, sender, parties.receiver, key);
    const auto learns = [](const Partition& partition) { return partition.learns; };
    if (parties.shared && !learns(*parties.shared.partition)) {
        parties.learning =
            choose_partition(policy, sender, parties.receiver, key, learns, Verdict::unknown_qp);
    }
    return parties;
}

Judgement judge(const Ruleset& rules, const qp::Table& table, const Frame& frame,
                const Parties& parties, std::uint64_t hash) {
    const bool is_cnp = frame.operation() == wire::kCongestion;
    if (frame.qpn() == Qpn::cm && !is_cnp && !parties.is_to_group) return judge_cm(frame, parties);
    if (!parties.shared) return {parties.shared};
    if (parties.is_to_group) return judge_multicast(frame, parties.shared);

    const qp::Key key = qp::Key::of(frame);
    if (const qp::Slot slot = table.find(key, hash); slot != qp::kNoSlot) {
        if (const auto judgement =
                judge_by_entry(rules.policy(), table, table[slot], frame, parties))
            return *judgement;
    }
    if (is_cnp) return {parties.shared};
    const qp::Slot holder = table.first_on_target(key);
    if (holder != qp::kNoSlot && table[holder].claims.get()) {
        // The claim may be this very QP's, made since the lookup above.
        const auto own = table[holder].has(key)
                             ? judge_by_entry(rules.policy(), table, table[holder], frame, parties)
                             : std::nullopt;
        return own.value_or(refused(parties.shared, Verdict::qp_mismatch));
    }
    if (!parties.learning) return {parties.learning};
    return allows_operation(parties.learning, frame) ? Judgement{parties.learning, Errand::learn}
                                                     : refused(parties.learning, Verdict::denied);
}

Access judge_other(const Ruleset& rules, const Frame& frame, std::size_t size, Origin origin) {
    if (!wire::group_payload({frame.data, size}).empty()) return {Verdict::announcement};
    const policy::Other other = rules.policy().model().other;
    if (other == policy::Other::drop) return {Verdict::not_roce};
    if (other == policy::Other::forward || frame.kind == Frame::Kind::not_ip ||
        is_link_control(frame, size))
        return {};
    return identify(rules, frame, origin).shared;
}

}  // namespace rocegate::datapath
