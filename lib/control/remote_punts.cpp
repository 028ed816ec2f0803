#include "control/remote_punts.hpp"

#include <algorithm>

namespace rocegate::control {

using datapath::PuntedPacket;

RemotePunt RemotePunt::of(std::uint64_t number, const PuntedPacket& punted, Verdict refusal) {
    const datapath::Packet& packet = punted.packet;
    return {wire::big_endian(number),
            wire::big_endian(wire::number(packet.network())),
            static_cast<std::uint8_t>(packet.ingress.port()),
            packet.frame.link_offset,
            PackedVerdict::of(refusal),
            wire::big_endian(static_cast<std::uint16_t>(packet.size)),
            punted.head};
}

std::optional<datapath::Packet> RemotePunt::packet(std::vector<std::uint8_t>& buffer) const {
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

void RemotePunts::add(PuntedPacket& punted, Verdict refusal, Time now) {
    waiting_.push_back({&punted, refusal, now + kTimeout});
}

std::vector<RemotePunt> RemotePunts::take_unsent(std::size_t most) {
    std::vector<RemotePunt> punts;
    next_unsent_ = std::max(next_unsent_, oldest_);
    for (; next_unsent_ - oldest_ < waiting_.size() && punts.size() < most; ++next_unsent_) {
        const Waiting& waiting = waiting_[next_unsent_ - oldest_];
        punts.push_back(RemotePunt::of(next_unsent_, *waiting.punted, waiting.refusal));
    }
    return punts;
}

PuntedPacket* RemotePunts::pop_answered(std::uint64_t number) {
    return !waiting_.empty() && number == oldest_ ? pop() : nullptr;
}

PuntedPacket* RemotePunts::pop_due(Time now) {
    return !waiting_.empty() && waiting_.front().deadline <= now ? pop() : nullptr;
}

PuntedPacket* RemotePunts::pop() {
    PuntedPacket* punted = waiting_.front().punted;
    waiting_.pop_front();
    ++oldest_;
    return punted;
}

void LateTeardowns::add(const PuntedPacket& punted, datapath::TenantKey tenant) {
    const auto share = shares_.find(tenant);
    if ((share == shares_.end() ? 0 : share->second) >= kCapacity - messages_.size()) return;
    ++shares_[tenant];
    messages_.emplace_back(RemotePunt::of(next_number_++, punted, Verdict::forward), tenant);
}

std::vector<RemotePunt> LateTeardowns::take_unsent(std::size_t most) {
    std::vector<RemotePunt> punts;
    while (has_unsent() && punts.size() < most) punts.push_back(messages_[sent_++].first);
    return punts;
}

void LateTeardowns::note_answer(std::uint64_t number) {
    for (; sent_ > 0 && messages_.front().first.number.get() <= number; --sent_) {
        if (--shares_[messages_.front().second] == 0) shares_.erase(messages_.front().second);
        messages_.pop_front();
    }
}

}  // namespace rocegate::control
