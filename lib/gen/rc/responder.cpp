#include "gen/rc/responder.hpp"

#include <utility>

#include "wire/psn.hpp"

namespace rocegate::gen::rc {

namespace {

std::uint32_t read_length(const wire::Frame& frame) {
    if (frame.operation() != wire::kRead) return 0;
    return wire::view<wire::Reth>(frame.extension()).length.get();
}

}  // namespace

void Responder::start(std::uint32_t psn) {
    expected_ = psn;
    under_way_.reset();
    has_sent_nak_ = false;
    delivered_ = message_bytes_ = 0;
}

Reply Responder::reply(std::uint32_t psn, std::uint8_t syndrome) const {
    return {Reply::Kind::acknowledge, syndrome, psn & wire::kPsnMask,
            static_cast<std::uint32_t>(delivered_ & wire::kPsnMask)};
}

std::optional<Reply> Responder::answer(const wire::Frame& frame,
                                       std::uint32_t psn_to_acknowledge) const {
    if ((frame.operation() & (wire::kRead | wire::kAtomic)) == 0) {
        if ((frame.bth().ack_request & wire::Bth::kAckRequest) == 0) return std::nullopt;
        return reply(psn_to_acknowledge);
    }
    Reply response = reply(frame.bth().psn.get());
    response.kind = frame.operation() == wire::kRead ? Reply::Kind::read : Reply::Kind::atomic;
    response.read_bytes = read_length(frame);
    return response;
}

bool Responder::is_valid(const wire::Frame& frame, std::uint32_t mtu) const {
    constexpr wire::OperationSet kKnown = wire::kSend | wire::kWrite | wire::kRead | wire::kAtomic;
    const std::uint8_t opcode = frame.bth().opcode;
    const std::size_t size = frame.payload().size();
    return opcode < IBV_OPCODE_UC && (frame.operation() & kKnown) != 0 &&
           (wire::begins_message(opcode) ? !under_way_ : under_way_ == frame.operation()) &&
           (wire::ends_message(opcode) ? size <= mtu : size == mtu);
}

std::optional<Reply> Responder::on_request(const wire::Frame& frame, std::uint32_t mtu,
                                           Transport& counts) {
    constexpr std::uint32_t kAtomicBytes = 8;
    const std::uint32_t psn = frame.bth().psn.get();
    const std::int32_t ahead = wire::psn_distance(expected_, psn);
    if (ahead > 0) {
        if (std::exchange(has_sent_nak_, true)) return std::nullopt;
        return reply(expected_, wire::Aeth::kSequenceError);
    }
    if (read_length(frame) > kMaxMessageBytes || (ahead == 0 && !is_valid(frame, mtu)))
        return reply(psn, wire::Aeth::kInvalidRequest);
    if (ahead < 0) return answer(frame, expected_ - 1);

    has_sent_nak_ = false;
    expected_ += wire::psns_for(read_length(frame), mtu);
    message_bytes_ += static_cast<std::uint32_t>(frame.payload().size()) + read_length(frame) +
                      (frame.operation() == wire::kAtomic ? kAtomicBytes : 0);
    under_way_ = frame.operation();
    if (wire::ends_message(frame.bth().opcode)) {
        under_way_.reset();
        ++delivered_;
        ++counts.delivered;
        bytes_.add(message_bytes_);
        counts.delivered_bytes += std::exchange(message_bytes_, 0);
    }
    return answer(frame, psn);
}

}  // namespace rocegate::gen::rc
