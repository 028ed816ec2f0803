#include "control/referrals.hpp"

#include <algorithm>

namespace rocegate::control {

using datapath::PuntedPacket;

namespace {

/// By their numbers in the protocol.
constexpr std::array kSharedVerdicts{Verdict::forward,
                                     Verdict::cut_off,
                                     Verdict::drep,
                                     Verdict::unknown_tunnel,
                                     Verdict::unknown_source,
                                     Verdict::spoofed_source,
                                     Verdict::unknown_destination,
                                     Verdict::bad_pkey,
                                     Verdict::no_partition,
                                     Verdict::limited_pair,
                                     Verdict::cm_invalid,
                                     Verdict::qp_mismatch,
                                     Verdict::unknown_qp,
                                     Verdict::denied,
                                     Verdict::quota};

}  // namespace

SharedVerdict::SharedVerdict(Verdict verdict)
    : number_(static_cast<std::uint8_t>(std::ranges::find(kSharedVerdicts, verdict) -
                                        kSharedVerdicts.begin())) {}

Verdict SharedVerdict::get() const {
    return number_ < kSharedVerdicts.size() ? kSharedVerdicts[number_] : Verdict::cut_off;
}

std::optional<datapath::Packet> Referral::packet(std::vector<std::uint8_t>& buffer) const {
    // The parser checks a datagram's whole length, though the rules read only its headers.
    buffer.assign(head.begin(), head.end());
    buffer.resize(size.get());
    const auto inner =
        link_offset == 0 ? wire::InnerSpan{0, buffer.size()} : wire::find_inner_frame(buffer);
    datapath::Packet packet{.size = size.get()};
    wire::Frame& frame = packet.frame;
    wire::parse(std::span(buffer).first(inner.end).subspan(inner.begin), frame);
    if (inner.begin != link_offset || !frame.is_roce()) return std::nullopt;
    wire::place_inside(frame, inner.begin);
    packet.qp = {frame.qpn(), wire::NetworkId{network.get()}};
    packet.ingress = datapath::Ingress::of(frame, port);
    packet.operation = frame.operation();
    return packet;
}

void Referrals::add(PuntedPacket& punted, Verdict refusal, Time now) {
    waiting_.push_back({&punted, refusal, now + kLongestWait});
    has_unsent_ = true;
    bell_.ring();
}

std::vector<Referral> Referrals::take_unsent(std::size_t most) {
    std::vector<Referral> referrals;
    next_unsent_ = std::max(next_unsent_, oldest_);
    for (; next_unsent_ - oldest_ < waiting_.size() && referrals.size() < most; ++next_unsent_) {
        const Waiting& waiting = waiting_[next_unsent_ - oldest_];
        const datapath::Packet& packet = waiting.punted->packet;
        referrals.push_back(
            {wire::big_endian(next_unsent_), wire::big_endian(number(packet.network())),
             static_cast<std::uint8_t>(packet.ingress.port()), packet.frame.link_offset,
             SharedVerdict(waiting.refusal),
             wire::big_endian(static_cast<std::uint16_t>(packet.size)), waiting.punted->head});
    }
    has_unsent_ = next_unsent_ - oldest_ < waiting_.size();
    return referrals;
}

void Referrals::send_all_again() {
    next_unsent_ = oldest_;
    has_unsent_ = !waiting_.empty();
}

PuntedPacket* Referrals::pop_answered(std::uint64_t number) {
    return !waiting_.empty() && number == oldest_ ? pop() : nullptr;
}

PuntedPacket* Referrals::pop_due(Time now) {
    return !waiting_.empty() && waiting_.front().deadline <= now ? pop() : nullptr;
}

PuntedPacket* Referrals::pop() {
    PuntedPacket* punted = waiting_.front().punted;
    waiting_.pop_front();
    ++oldest_;
    return punted;
}

}  // namespace rocegate::control
