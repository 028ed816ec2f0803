#include "datapath/stages/police.hpp"

#include <rte_mbuf.h>

#include "datapath/mbuf.hpp"
#include "datapath/rate/metering.hpp"
#include "datapath/rules.hpp"

namespace rocegate::datapath {

namespace {

[[gnu::noinline]] std::uint16_t partition_of_ends(const Ruleset& rules, const Packet& packet) {
    if (packet.frame.kind == wire::Frame::Kind::not_ip ||
        rules.policy().model().other != policy::Other::forward)
        return 0;
    const policy::Access access =
        identify(rules, packet.frame, packet.network(), packet.ingress).shared;
    return access ? access.key.partition() : 0;
}

/// The partition whose rate applies. Under other = "forward" the rules look for none for other IP
/// than RoCE, so that only a policy with rates pays for the search.
inline std::uint16_t partition_to_limit(const Ruleset& rules, const Packet& packet) {
    const std::uint16_t number = packet.result.key.partition();
    return number != 0 || packet.frame.is_roce() ? number : partition_of_ends(rules, packet);
}

}  // namespace

PoliceStage::PoliceStage(Shared& shared, Counters& counters, RoundClock& clock)
    : holders_(shared.account_holders), shaper_(shared.meters), counters_(counters), clock_(clock) {
    released_.reserve(DelayQueues::kCapacity);
}

inline AccountHolder PoliceStage::holder_of(AccountId account) const {
    return account == kNoAccount ? LimitChain::kNobody : holders_[account];
}

inline LimitChain PoliceStage::chain_of(const Burst& burst, std::size_t index) const {
    return {holder_of(burst.charges[index].sender), holder_of(burst.charges[index].receiver),
            partition_to_limit(*burst.rules, burst.slots[index])};
}

inline QpOfEndpoints PoliceStage::qp_of(const Burst& burst, std::size_t index) const {
    const wire::Frame& frame = burst.slots[index].frame;
    return {holder_of(burst.charges[index].sender).endpoint,
            holder_of(burst.charges[index].receiver).endpoint,
            frame.is_roce() ? frame.qpn() : wire::Qpn{}};
}

/// Keeps one tenant's rate from costing the others much time.
inline FrameSet PoliceStage::find_limited(const Burst& burst) const {
    const Rates& rates = burst.rules->rates;
    const auto is_limited = [&](AccountId account) {
        return account != kNoAccount && rates.limits_endpoint(holders_[account].endpoint);
    };
    const auto is_in_limited_partition = [&](const Packet& packet) {
        return rates.limits_any_partition() &&
               rates.limits_partition(partition_to_limit(*burst.rules, packet));
    };
    FrameSet limited;
    for (std::size_t i = 0; i < burst.size; ++i) {
        if (!burst.slots[i].result.is_permitted()) continue;
        const bool has_rate = !rates.empty() && (is_in_limited_partition(burst.slots[i]) ||
                                                 is_limited(burst.charges[i].sender) ||
                                                 is_limited(burst.charges[i].receiver));
        // Frames may still be waiting for a rate that a reload has removed.
        if (has_rate || (!shaper_.is_idle() && shaper_.holds(qp_of(burst, i)))) limited.insert(i);
    }
    return limited;
}

void PoliceStage::police(Burst& burst) {
    FrameSet delayed;
    for (const std::size_t i : find_limited(burst)) {
        if (offer(burst, i) == Shaper::Outcome::delayed) delayed.insert(i);
    }
    if (delayed.empty()) return;
    std::size_t index = 0;
    burst.remove_if([&](const Packet&, rte_mbuf*) { return delayed.contains(index++); });
}

inline Shaper::Outcome PoliceStage::offer(Burst& burst, std::size_t index) {
    Packet& packet = burst.slots[index];
    const Metering metering = metering_of(*burst.rules, packet);
    if (metering == Metering::exempt ||
        (metering == Metering::in_order && !shaper_.holds(qp_of(burst, index))))
        return Shaper::Outcome::passed;
    const Time now = clock_.now();
    ShapedFrame frame{.mbuf = burst.mbufs[index],
                      .charge = burst.charges[index],
                      .chain = chain_of(burst, index),
                      .deadline = now + Shaper::kLongestDelay,
                      .cost = metering == Metering::full ? packet.size : 0,
                      .qp = qp_of(burst, index),
                      .mbufs = burst.mbufs[index]->nb_segs,
                      .port = burst.port,
                      .rx_queue = burst.rx_queue};
    const Shaper::Outcome outcome = shaper_.offer(*burst.rules, frame, now);
    packet.wants_ecn_mark = frame.wants_mark;
    if (outcome == Shaper::Outcome::dropped) refuse(burst, packet, frame);
    if (outcome == Shaper::Outcome::delayed)
        counters_.partitions[frame.chain.partition()].delayed.add();
    return outcome;
}

void PoliceStage::refuse(Burst& burst, Packet& packet, const ShapedFrame& frame) {
    burst.refuse(packet, Verdict::over_rate);
    counters_.partitions[frame.chain.partition()].over_rate.add();
}

/// Whether a frame that has waited is still between the same tenants, in the same partition. Its
/// accounts may differ all the same, since renaming a partition closes them.
bool PoliceStage::has_same_ends(const Burst& burst, std::size_t index,
                                const ShapedFrame& frame) const {
    const Charge charge = burst.charges[index];
    return holder_of(charge.sender) == holder_of(frame.charge.sender) &&
           holder_of(charge.receiver) == holder_of(frame.charge.receiver) &&
           partition_to_limit(*burst.rules, burst.slots[index]) == frame.chain.partition();
}

bool PoliceStage::resume(Burst& burst) {
    if (released_.empty()) {
        shaper_.serve(*burst.rules, clock_.now(),
                      [this](const ShapedFrame& frame) { released_.push_back(frame); });
        if (released_.empty()) return false;
    }
    const ShapedFrame& first = released_[settled_];
    burst.reset(first.port, first.port);
    burst.rx_queue = first.rx_queue;
    burst.max_frame = wire::kMaxFrameBytes;
    for (const ShapedFrame& frame : std::span(released_).subspan(settled_)) {
        if (burst.size == kBurst || frame.port != first.port || frame.rx_queue != first.rx_queue)
            break;
        burst.slots[burst.size].frame.data = head_of(frame.mbuf);
        burst.slots[burst.size].size = frame.mbuf->pkt_len;
        burst.mbufs[burst.size++] = frame.mbuf;
    }
    return true;
}

void PoliceStage::settle(Burst& burst) {
    for (std::size_t i = 0; i < burst.size; ++i) {
        const ShapedFrame& frame = released_[settled_++];
        Packet& packet = burst.slots[i];
        packet.wants_ecn_mark = frame.wants_mark;
        if (!packet.result.is_permitted()) continue;
        if (!has_same_ends(burst, i, frame)) {
            // The membership that let it in has ended. The next tenant must not get it, nor pay
            // for it if monitor mode lets it pass.
            burst.refuse(packet, Verdict::no_partition);
            packet.result.key = {};
            burst.charges[i] = frame.charge;
        } else if (frame.is_dropped) {
            refuse(burst, packet, frame);
        }
    }
    if (settled_ < released_.size()) return;
    released_.clear();
    settled_ = 0;
}

void PoliceStage::abandon(Verdict reason, std::optional<PortIndex> port) {
    shaper_.take_out(port, [&](const ShapedFrame& frame) {
        counters_.ports[frame.port].verdicts[index_of(reason)].add();
        if (reason == Verdict::over_rate)
            counters_.partitions[frame.chain.partition()].over_rate.add();
        rte_pktmbuf_free(frame.mbuf);
    });
}

}  // namespace rocegate::datapath
