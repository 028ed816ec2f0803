#include "gen/frames/messages.hpp"

#include "base/error.hpp"
#include "gen/frames/payload.hpp"
#include "wire/psn.hpp"

namespace rocegate::gen {

namespace {

constexpr std::uint32_t kAtomicBytes = 8;

bool has_reth(std::uint8_t opcode) {
    return (wire::kOpcodes[opcode].operation & (wire::kWrite | wire::kRead)) != 0 &&
           wire::begins_message(opcode);
}

}  // namespace

wire::Deth usual_deth() {
    wire::Deth deth{};
    deth.qkey.set(kQkey);
    deth.source_qp.set(0x20);
    return deth;
}

Messages::Messages(const Profile& profile) : profile_(profile) {
    for (const Verb verb : profile.verbs) {
        for (const std::uint32_t size : profile.sizes) all_.push_back(make(verb, size));
    }
}

const std::vector<const Message*>& Messages::for_qp(bool datagram, wire::OperationSet allowed) {
    const auto [list, is_new] = lists_.try_emplace({datagram, allowed});
    for (std::size_t i = 0; is_new && i < all_.size(); ++i) {
        if (all_[i].is_datagram == datagram && (all_[i].operation & allowed) != 0)
            list->second.push_back(&all_[i]);
    }
    return list->second;
}

const PayloadTemplate* Messages::find(const wire::Frame& frame) const {
    const std::uint8_t opcode = frame.bth().opcode;
    const auto found = templates_.find(
        {opcode, frame.payload().size(),
         has_reth(opcode) ? wire::view<wire::Reth>(frame.extension()).length.get() : 0});
    return found == templates_.end() ? nullptr : &found->second;
}

const PayloadTemplate* Messages::template_for(std::uint8_t opcode, std::uint32_t payload_bytes,
                                              std::uint32_t message_bytes, bool ack_request) {
    const Key key(opcode, payload_bytes, has_reth(opcode) ? message_bytes : 0);
    if (const auto known = templates_.find(key); known != templates_.end()) return &known->second;

    std::array<std::uint8_t, sizeof(wire::AtomicEth)> extension{};
    const wire::OpcodeInfo& info = wire::kOpcodes[opcode];
    if (wire::is_datagram(opcode)) {
        wire::edit<wire::Deth>(extension.data()) = usual_deth();
    } else if (info.operation == wire::kResponse) {
        wire::edit<wire::Aeth>(extension.data()).syndrome = wire::Aeth::kAck;
    } else if (info.operation == wire::kAtomic) {
        auto& atomic = wire::edit<wire::AtomicEth>(extension.data());
        atomic.address.set(profile_.remote_address);
        atomic.rkey.set(profile_.rkey);
        atomic.operand.set(opcode == IBV_OPCODE_RC_FETCH_ADD ? 1 : 2);
    } else if (has_reth(opcode)) {
        auto& reth = wire::edit<wire::Reth>(extension.data());
        reth.address.set(profile_.remote_address);
        reth.rkey.set(profile_.rkey);
        reth.length.set(message_bytes);
    }
    if (has_immediate(opcode))
        wire::edit<wire::Be32>(&extension[info.extension_bytes - 4]).set(kImmediate);
    Payload payload;
    const wire::Packet packet{.opcode = opcode,
                              .ack_request = ack_request,
                              .extension = extension,
                              .payload = payload.of(opcode, payload_bytes)};
    return &templates_.try_emplace(key, packet).first->second;
}

void Messages::add_segments(Message& message, Side sender, const Opcodes& opcodes,
                            std::uint32_t size) {
    const std::uint32_t mtu = profile_.mtu;
    const bool is_acknowledged = sender == kClient && profile_.acks;
    message.psns = wire::psns_for(size, mtu);
    for (std::uint32_t i = 0; i < message.psns; ++i) {
        const bool last = i + 1 == message.psns;
        message.steps.push_back({template_for(opcodes.at(i == 0, last), last ? size - i * mtu : mtu,
                                              size, last && is_acknowledged),
                                 sender, kData, i});
    }
    if (is_acknowledged) {
        message.steps.push_back({template_for(IBV_OPCODE_RC_ACKNOWLEDGE, 0, 0, false), kServer,
                                 kAck, message.psns - 1});
    }
}

Message Messages::make(Verb verb, std::uint32_t size) {
    Message message{.operation = wire::kSend, .psns = 1, .bytes = size};
    const auto add = [&](std::uint8_t opcode, Side sender, FrameClass kind, bool ack_request) {
        const std::uint32_t payload = wire::is_datagram(opcode) ? size : 0;
        message.steps.push_back(
            {template_for(opcode, payload, size, ack_request), sender, kind, 0});
    };
    Opcodes sends{IBV_OPCODE_RC_SEND_FIRST, IBV_OPCODE_RC_SEND_MIDDLE, IBV_OPCODE_RC_SEND_LAST,
                  IBV_OPCODE_RC_SEND_ONLY};
    Opcodes writes{IBV_OPCODE_RC_RDMA_WRITE_FIRST, IBV_OPCODE_RC_RDMA_WRITE_MIDDLE,
                   IBV_OPCODE_RC_RDMA_WRITE_LAST, IBV_OPCODE_RC_RDMA_WRITE_ONLY};
    switch (verb) {
    case Verb::send_imm:
        sends.last = IBV_OPCODE_RC_SEND_LAST_WITH_IMMEDIATE;
        sends.only = IBV_OPCODE_RC_SEND_ONLY_WITH_IMMEDIATE;
        [[fallthrough]];
    case Verb::send: add_segments(message, kClient, sends, size); break;
    case Verb::write_imm:
        writes.last = IBV_OPCODE_RC_RDMA_WRITE_LAST_WITH_IMMEDIATE;
        writes.only = IBV_OPCODE_RC_RDMA_WRITE_ONLY_WITH_IMMEDIATE;
        [[fallthrough]];
    case Verb::write:
        message.operation = wire::kWrite;
        add_segments(message, kClient, writes, size);
        break;
    case Verb::read:
        message.operation = wire::kRead;
        add(IBV_OPCODE_RC_RDMA_READ_REQUEST, kClient, kData, true);
        add_segments(message, kServer, kReadResponses, size);
        break;
    case Verb::fetch_add:
    case Verb::cmp_swap:
        message.operation = wire::kAtomic;
        message.bytes = kAtomicBytes;
        add(verb == Verb::fetch_add ? IBV_OPCODE_RC_FETCH_ADD : IBV_OPCODE_RC_COMPARE_SWAP, kClient,
            kData, true);
        add(IBV_OPCODE_RC_ATOMIC_ACKNOWLEDGE, kServer, kAck, false);
        break;
    case Verb::ud:
        if (size > profile_.mtu)
            throw InputError("a datagram of {} bytes does not fit the MTU of {}", size,
                             profile_.mtu);
        message.is_datagram = true;
        add(IBV_OPCODE_UD_SEND_ONLY, kClient, kData, false);
        break;
    case Verb::cnp:
        message = {wire::kCongestion};
        add(wire::kOpcodeCnp, kServer, kCnp, false);
        break;
    }
    return message;
}

}  // namespace rocegate::gen
