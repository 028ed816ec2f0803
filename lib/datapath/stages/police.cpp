#include "datapath/stages/police.hpp"

#include <rte_mbuf.h>

#include "datapath/mbuf.hpp"
#include "wire/cm_message.hpp"
#include "wire/link_protocol.hpp"

namespace rocegate::datapath {

namespace {

enum class Fare : std::uint8_t {
    full,
    in_order,  // free, but it may not overtake frames of its QP
    exempt,
};

/// Holding back acknowledgements or congestion notices would only bring more traffic. But an
/// acknowledgement that overtakes READ responses tells the requester that they are lost.
Fare fare_of(const Ruleset& rules, const Packet& packet) {
    const wire::Frame& frame = packet.frame;
    if (frame.kind == wire::Frame::Kind::not_ip) return Fare::exempt;
    if (!frame.is_roce()) {
        if (packet.result.key.partition() != 0) return Fare::full;
        // Unless all IP passes, this is link control or a routing protocol.
        const bool is_data = rules.policy().model().other == policy::Other::forward &&
                             !is_link_control(frame, packet.size);
        return is_data ? Fare::full : Fare::exempt;
    }
    if (frame.qpn() == wire::Qpn::cm) return wire::is_other_mad(frame) ? Fare::full : Fare::exempt;
    if (packet.operation == wire::kCongestion) return Fare::exempt;
    const std::uint8_t opcode = frame.bth().opcode;
    return wire::is_acknowledge(opcode) || opcode == IBV_OPCODE_RC_ATOMIC_ACKNOWLEDGE
               ? Fare::in_order
               : Fare::full;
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
            burst.slots[index].result.key.partition()};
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
    FrameSet limited;
    for (std::size_t i = 0; i < burst.size; ++i) {
        const Result& result = burst.slots[i].result;
        if (!result.is_permitted()) continue;
        const bool has_rate = !rates.empty() && (rates.limits_partition(result.key.partition()) ||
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
        Packet& packet = burst.slots[i];
        const Shaper::Outcome outcome = offer(burst, i);
        if (outcome == Shaper::Outcome::dropped) refuse(burst, packet);
        if (outcome != Shaper::Outcome::delayed) continue;
        counters_.partitions[packet.result.key.partition()].delayed.add();
        delayed.insert(i);
    }
    if (delayed.empty()) return;
    std::size_t index = 0;
    burst.remove_if([&](const Packet&, rte_mbuf*) { return delayed.contains(index++); });
}

inline Shaper::Outcome PoliceStage::offer(Burst& burst, std::size_t index) {
    Packet& packet = burst.slots[index];
    const Fare fare = fare_of(*burst.rules, packet);
    if (fare == Fare::exempt || (fare == Fare::in_order && !shaper_.holds(qp_of(burst, index))))
        return Shaper::Outcome::passed;
    const Time now = clock_.now();
    ShapedFrame frame{.mbuf = burst.mbufs[index],
                      .chain = chain_of(burst, index),
                      .deadline = now + Shaper::kLongestDelay,
                      .cost = fare == Fare::full ? packet.size : 0,
                      .qp = qp_of(burst, index),
                      .mbufs = burst.mbufs[index]->nb_segs,
                      .port = burst.port,
                      .rx_queue = burst.rx_queue};
    const Shaper::Outcome outcome = shaper_.offer(*burst.rules, frame, now);
    packet.wants_ecn_mark = frame.wants_mark;
    return outcome;
}

void PoliceStage::refuse(Burst& burst, Packet& packet) {
    burst.refuse(packet, Verdict::over_rate);
    counters_.partitions[packet.result.key.partition()].over_rate.add();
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
        // Under another tenant it would be billed to that one, and may have been overtaken.
        if (packet.result.is_permitted() && (frame.is_dropped || chain_of(burst, i) != frame.chain))
            refuse(burst, packet);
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
