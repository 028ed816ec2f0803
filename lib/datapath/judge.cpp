#include "datapath/judge.hpp"

#include "wire/cm_message.hpp"
#include "wire/parser.hpp"

namespace rocegate::datapath {

using policy::Access;
using policy::kNoEndpoint;
using policy::Partition;
using wire::Qpn;

namespace {

/// One frame's way through the rules. Each step returns whether the frame is still undecided.
class Case {
public:
    Case(const Ruleset& rules, const qp::Table& table, const wire::Frame& frame)
        : rules_(rules),
          policy_(rules.policy()),
          table_(table),
          frame_(frame),
          source_(frame.source()),
          destination_(frame.destination()) {}

    Judgement of_ip(Origin origin) {
        if (identify_sender(origin)) check_membership(wire::kDefaultPKey);
        return result_;
    }

    Judgement of_roce(Origin origin) {
        if (!identify_sender(origin)) return result_;
        const bool members = check_membership(frame_.pkey());
        if (destination_.is_multicast()) {
            if (members) check_multicast();
        } else if (frame_.qpn() == Qpn::cm && frame_.operation() != wire::kCongestion) {
            check_cm(members);
        } else if (members) {
            check_qp();
        }
        return result_;
    }

private:
    bool decide(Verdict verdict) {
        result_.verdict = verdict;
        return verdict == Verdict::forward;
    }

    bool decide(const Access& access) {
        static_cast<Access&>(result_) = access;
        return static_cast<bool>(access);
    }

    /// An IPv4-mapped address in an IPv6 header would take an IPv4 endpoint's rights.
    policy::EndpointId endpoint_at(const wire::IpAddress& address) const {
        return frame_.ipv6 && address.is_v4() ? kNoEndpoint : policy_.endpoint_at(address);
    }

    bool identify_sender(Origin origin) {
        result_.sender = endpoint_at(source_);
        if (result_.sender == kNoEndpoint) return decide(Verdict::unknown_source);
        return rules_.may_send_from(result_.sender, origin) || decide(Verdict::spoofed_source);
    }

    bool check_membership(wire::PKey key) {
        if (destination_.is_multicast() && frame_.ipv6 != destination_.is_v4()) {
            return decide(access_to_group(policy_, result_.sender, destination_, key));
        }
        result_.receiver = endpoint_at(destination_);
        if (result_.receiver == kNoEndpoint) return decide(Verdict::unknown_destination);
        return decide(choose_partition(policy_, result_.sender, result_.receiver, key));
    }

    bool check_operation() {
        return (result_.partition->allowed & frame_.operation()) != 0 || decide(Verdict::denied);
    }

    /// A host might hand anything else to one of its unicast QPs.
    void check_multicast() {
        if (frame_.qpn() == Qpn::cm) {
            decide(Verdict::cm_invalid);
        } else if (frame_.qpn() != Qpn::multicast || !wire::is_datagram(frame_.bth().opcode)) {
            decide(Verdict::denied);
        } else {
            check_operation();
        }
    }

    void check_cm(bool members) {
        const auto message = wire::parse_cm(frame_);
        const bool valid = message && agrees_with_frame(*message, frame_);
        if (!members) {
            if (message && message->is_request()) result_.errand = Errand::refuse;
        } else if (valid) {
            result_.errand = Errand::track;
        } else {
            decide(Verdict::cm_invalid);
        }
    }

    void check_qp() {
        const qp::Key key{source_, destination_, frame_.qpn()};
        const qp::Slot slot = table_.find(key);
        const Access members = result_;
        if (frame_.operation() == wire::kCongestion) {
            // It passes on membership alone; its QP only says which partition to count it in.
            if (slot != qp::kNoSlot && !decide(access_by(table_[slot]))) decide(members);
        } else if (slot == qp::kNoSlot || !check_entry(table_[slot])) {
            decide(members);
            check_new(key);
        }
    }

    Access access_by(const qp::Entry& entry) const {
        const Partition* partition = policy_.partition(entry.partition);
        if (partition == nullptr || (entry.kind == qp::Kind::learned && !partition->learns)) {
            return {Verdict::no_partition};
        }
        return access_through(policy_, *partition, result_.sender, result_.receiver, frame_.pkey());
    }

    /// Returns false if the entry has no say, being left over from an older policy or QP.
    bool check_entry(const qp::Entry& entry) {
        if (frame_.pkey().is_chosen() && frame_.pkey().partition() != entry.partition) {
            return !decide(Verdict::qp_mismatch);
        }
        if (!decide(access_by(entry))) return false;
        const bool resolved = entry.kind == qp::Kind::resolved;
        if (resolved &&
            (!wire::is_datagram(frame_.bth().opcode) || frame_.deth().qkey.get() != entry.qkey)) {
            decide(Verdict::qp_mismatch);
            return entry.claims.get();
        }
        if (!check_operation()) return true;
        result_.entry = &entry;
        if (resolved && lacks_way_back()) result_.errand = Errand::way_back;
        return true;
    }

    bool lacks_way_back() const {
        const qp::Key back = way_back_of(frame_);
        if (!is_ordinary(back.qpn)) return false;
        const qp::Slot slot = table_.find(back);
        return slot == qp::kNoSlot || table_[slot].kind == qp::Kind::learned;
    }

    void check_new(const qp::Key& key) {
        const qp::Slot holder = table_.first_on_target(key);
        if (holder != qp::kNoSlot && table_[holder].claims.get()) {
            decide(Verdict::qp_mismatch);
            return;
        }
        const auto learns = [](const Partition& partition) { return partition.learns; };
        if (!learns(*result_.partition) &&
            !decide(choose_partition(policy_, result_.sender, result_.receiver, frame_.pkey(),
                                     learns, Verdict::unknown_qp))) {
            return;
        }
        if (check_operation()) result_.errand = Errand::learn;
    }

    const Ruleset& rules_;
    const policy::Policy& policy_;
    const qp::Table& table_;
    const wire::Frame& frame_;
    wire::IpAddress source_;
    wire::IpAddress destination_;
    Judgement result_;
};

}  // namespace

Judgement judge(const Ruleset& rules, const qp::Table& table, const wire::Frame& frame,
                std::size_t size, Origin origin) {
    if (frame.is_roce()) return Case(rules, table, frame).of_roce(origin);
    const policy::Other other = rules.policy().model().other;
    if (other == policy::Other::drop) return {{Verdict::not_roce}};
    if (other == policy::Other::forward || frame.kind == wire::Frame::Kind::not_ip ||
        is_link_control(frame, size)) {
        return {};
    }
    return Case(rules, table, frame).of_ip(origin);
}

}  // namespace rocegate::datapath
