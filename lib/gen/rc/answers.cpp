// The part of the RC engine that takes requests, and queues and writes the answers to them.

#include "gen/rc/reliable.hpp"
#include "wire/icrc.hpp"

namespace rocegate::gen::rc {

namespace {

constexpr std::size_t kMostAnswers = 65536;
constexpr std::size_t kLongestBacklog = 256;  // of one QP

wire::Aeth aeth_of(const Reply& reply) {
    wire::Aeth aeth{reply.syndrome};
    aeth.msn.set(reply.msn);
    return aeth;
}

bool is_plain_ack(const Reply& reply) {
    return reply.kind == Reply::Kind::acknowledge && reply.syndrome == wire::Aeth::kAck;
}

/// An ACK replaces the one just before it, since it acknowledges those packets too.
template <typename Queue>
void append(Queue& queue, const Answer& answer) {
    if (!queue.empty() && queue.back().flow == answer.flow && is_plain_ack(queue.back().reply) &&
        is_plain_ack(answer.reply))
        queue.pop_back();
    queue.push_back(answer);
}

}  // namespace

/// A READ for data that has already left means that the requester has gone back. It will ask again
/// for all that follows, so what still waits would only use up the rate.
void Reliable::add_to_backlog(const Answer& answer) {
    ReceivingEnd& end = ends_.receiving[answer.flow];
    const auto is_read = [](const Answer& each) { return each.reply.kind == Reply::Kind::read; };
    const auto oldest = std::ranges::find_if(end.backlog, is_read);
    if (is_read(answer) && oldest != end.backlog.end() &&
        wire::psn_distance(oldest->reply.psn + oldest->segment, answer.reply.psn) < 0)
        end.backlog.clear();
    append(end.backlog, answer);
    if (!std::exchange(end.is_scheduled, true)) backlogs_.add(answer.flow);
}

void Reliable::on_request(std::uint32_t flow, const wire::Frame& frame, Time now) {
    const Flow& own = flows_[flow];
    ReceivingEnd& end = ends_.receiving[flow];
    if (std::exchange(end.incarnation, own.incarnation) != own.incarnation) {
        end.responder.start(own.first_psns[other(responding_side_)]);
        end.backlog.clear();
        end.dcqcn = {};
    }
    if (answers_.size() >= kMostAnswers ||
        (end.is_scheduled && end.backlog.size() >= kLongestBacklog))
        return;  // the requester will send it again
    if (frame.ecn() == wire::kCongestionExperienced) on_mark(flow, responding_side_, now);
    if (const auto reply = end.responder.on_request(frame, own.mtu, tally_.transport)) {
        const Answer answer{flow, responding_side_, *reply};
        const bool needs_pacing = reply->kind == Reply::Kind::read &&
                                  (reply->read_bytes > own.mtu || end.dcqcn.is_limited());
        if (end.is_scheduled || needs_pacing) {
            add_to_backlog(answer);
        } else {
            append(answers_, answer);
        }
    }
}

/// The template's AETH is zero, and lies just before the ICRC. So the real AETH's CRC is XORed in.
FrameDescriptor Reliable::write_acknowledgement(const Answer& answer, Buffer out) const {
    const Flow& flow = flows_[answer.flow];
    const Flows::Hosts& hosts = flows_.hosts_of(flow);
    const FrameDescriptor descriptor =
        acknowledgement_.write(hosts.headers[answer.sender][kAck], flow.qp_fields[answer.sender],
                               answer.reply.psn, out, hosts.pair.ports[answer.sender]);
    const wire::Aeth aeth = aeth_of(answer.reply);
    std::uint8_t* icrc = out.data + descriptor.size - sizeof(std::uint32_t);
    wire::edit<wire::Aeth>(icrc - sizeof aeth) = aeth;
    wire::store_raw(icrc, wire::load_raw<std::uint32_t>(icrc) ^
                              htole32(wire::crc_register(0, wire::bytes_of(aeth))));
    return descriptor;
}

FrameDescriptor Reliable::write_answer(const Answer& answer, Buffer out) {
    const Reply& reply = answer.reply;
    if (reply.kind == Reply::Kind::acknowledge) return write_acknowledgement(answer, out);
    const Flow& flow = flows_[answer.flow];
    const std::uint32_t left = reply.read_bytes - answer.segment * flow.mtu;
    // A middle response has no AETH, so a template can write it.
    if (answer.segment > 0 && left > flow.mtu && flow.mtu == flows_.profile().mtu) {
        const Flows::Hosts& hosts = flows_.hosts_of(flow);
        return middle_response_.write(
            hosts.headers[answer.sender][kData], flow.qp_fields[answer.sender],
            (reply.psn + answer.segment) & kPsnMask, out, hosts.pair.ports[answer.sender]);
    }
    const wire::Aeth aeth = aeth_of(reply);
    wire::Packet packet{.opcode = IBV_OPCODE_RC_ATOMIC_ACKNOWLEDGE,
                        .qpn = flow.qp_fields[answer.sender].qpn,
                        .psn = (reply.psn + answer.segment) & kPsnMask,
                        .extension = wire::bytes_of(aeth)};
    FrameClass kind = kAck;
    if (reply.kind == Reply::Kind::read) {
        kind = kData;
        packet.opcode = kReadResponses.at(answer.segment == 0, left <= flow.mtu);
        packet.payload = payload_.of(packet.opcode, std::min<std::uint32_t>(left, flow.mtu));
    } else if (reply.kind == Reply::Kind::cnp) {
        kind = kCnp;
        packet = {.opcode = wire::kOpcodeCnp, .qpn = packet.qpn};
    }
    const wire::Frame frame = build(flows_.path_of(flow, answer.sender, kind), packet, out.data);
    return {std::uint32_t{frame.ip_offset} + frame.ip_length, port_of(answer.flow, answer.sender)};
}

/// Gives the next responder with a backlog its turn. The size is 0 if it may not send now.
FrameDescriptor Reliable::write_backlog(Buffer out, Time now) {
    const Flow& flow = flows_[backlogs_.current()];
    ReceivingEnd& end = ends_.receiving[backlogs_.current()];
    if (!flow.is_up.load(std::memory_order_relaxed) || end.incarnation != flow.incarnation)
        end.backlog.clear();
    if (!end.backlog.empty() && end.dcqcn.next_send() > now) {
        backlogs_.defer_current(end.dcqcn.next_send());
        return {};
    }
    FrameDescriptor descriptor;
    if (!end.backlog.empty()) {
        Answer& answer = end.backlog.front();
        descriptor = write_answer(answer, out);
        end.dcqcn.on_send(dcqcn_[descriptor.port], descriptor.size, now);
        if (++answer.segment * flow.mtu >= answer.reply.read_bytes)
            end.backlog.erase(end.backlog.begin());
    }
    end.is_scheduled = !end.backlog.empty();
    if (end.is_scheduled) {
        backlogs_.on_sent();
    } else {
        backlogs_.remove_current();
    }
    return descriptor;
}

}  // namespace rocegate::gen::rc
