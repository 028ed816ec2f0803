#include "gen/rc/reliable.hpp"

#include "wire/icrc.hpp"

namespace rocegate::gen::rc {

namespace {

constexpr unsigned kFramesInTurn = 4;
constexpr std::size_t kMostAnswers = 65536;
constexpr std::size_t kTimersAtOnce = 64;
/// RNR retries may be endless, but a run that has been stopped must end.
constexpr Duration kRnrWaitAfterStop = std::chrono::seconds(3);

std::uint32_t timing_stride_for(const Profile& profile) {
    const bool has_atomics = std::ranges::any_of(
        profile.verbs, [](Verb each) { return each == Verb::fetch_add || each == Verb::cmp_swap; });
    const std::uint32_t shortest =
        has_atomics ? 1 : wire::psns_for(std::ranges::min(profile.sizes), profile.mtu);
    return (profile.transport.window / shortest + 2) / Requester::kTimedMessages + 1;
}

wire::Aeth aeth_of(const Reply& reply) {
    wire::Aeth aeth{reply.syndrome};
    aeth.msn.set(reply.msn);
    return aeth;
}

}  // namespace

Reliable::Reliable(const Flows& flows, Ends& ends, const std::vector<double>& line_rates,
                   Tally& tally)
    : flows_(flows),
      settings_(flows.profile().transport),
      ends_(ends),
      tally_(tally),
      responding_side_(flows.profile().role == Role::client ? kClient : kServer),
      timing_stride_(timing_stride_for(flows.profile())) {
    for (const double rate : line_rates) dcqcn_.emplace_back(settings_.dcqcn).line_rate = rate;
    for (std::uint32_t flow = 0; flow < ends.sending.size(); ++flow) {
        if (is_own(flow)) own_.push_back(flow);
    }
}

Requester::Context Reliable::context_for(std::uint32_t flow, Time now) {
    const SendQueue queue{*flows_[flow].messages,
                          flows_.profile().seed + (std::uint64_t{flow} << 40U)};
    return {queue,  settings_, flows_[flow].read_depth, timing_stride_,
            tally_, now,       flows_[flow].rnr_retries};
}

void Reliable::begin(const Quota& quota, Time now) {
    is_stopped_ = false;
    last_running_ = now;
    for (const std::uint32_t flow : own_) {
        SendingEnd& end = ends_.sending[flow];
        end.requester.reset_counts();
        end.cnps = 0;
        if (end.requester.has_failed()) ++tally_.transport.failed;  // in an earlier trial
        if (!flows_[flow].is_up) end.requester.fail(context_for(flow, now), "it is not connected");
        if (end.requester.has_failed()) continue;
        if (!std::exchange(end.is_started, true))
            end.requester.start(flows_[flow].first_psns[kClient]);
        end.goal = quota.messages ? end.requester.begun() + quota.of_flow(flow, flows_.size())
                                  : UINT64_MAX;
        end.dcqcn.start_at(now + quota.stagger * flow);
        unfinished_ += std::exchange(end.is_done, false) ? 1 : 0;
        post(flow);
    }
}

void Reliable::stop() {
    is_stopped_ = true;
    for (const std::uint32_t flow : own_) {
        ends_.sending[flow].goal = ends_.sending[flow].requester.begun();
        post(flow);
    }
}

/// In a ring, a host passes on each message only when it has had the one before from its left.
void Reliable::post(std::uint32_t flow) {
    SendingEnd& end = ends_.sending[flow];
    std::uint64_t posted = end.goal;
    if (flows_.profile().pattern == Pattern::ring) {
        const std::size_t hosts = flows_.hosts().size();
        const std::size_t left = flow % hosts == 0 ? flow + hosts - 1 : flow - 1;
        posted = std::min(posted, ends_.receiving[left].responder.delivered() + 1);
    }
    end.requester.post_up_to(posted);
    note_progress(flow);
}

void Reliable::note_progress(std::uint32_t flow) {
    SendingEnd& end = ends_.sending[flow];
    if (end.is_done) return;
    end.is_done = end.requester.has_failed() || end.requester.completed() >= end.goal;
    if (end.is_done) {
        --unfinished_;
    } else {
        schedule(flow);
    }
}

void Reliable::schedule(std::uint32_t flow) {
    if (!std::exchange(ends_.sending[flow].is_scheduled, true)) ready_.push_back(flow);
}

/// Visits all requesters in turn, a few at a time, which costs less than a timer for each.
void Reliable::run_timers(Time now) {
    for (; !paced_.empty() && paced_.top().first <= now; paced_.pop())
        ready_.push_back(paced_.top().second);
    if (now < next_timer_round_) return;
    if (!is_stopped_) last_running_ = now;
    const std::size_t last = std::min(own_.size(), timer_cursor_ + kTimersAtOnce);
    for (; timer_cursor_ < last; ++timer_cursor_) {
        const std::uint32_t flow = own_[timer_cursor_];
        SendingEnd& end = ends_.sending[flow];
        if (end.is_done) continue;
        const Requester::Context context = context_for(flow, now);
        if (!flows_[flow].is_up) end.requester.fail(context, "the connection was ended");
        if (now - last_running_ > kRnrWaitAfterStop) end.requester.stop_waiting(context);
        if (end.requester.run_timer(context) || end.requester.has_failed()) note_progress(flow);
    }
    if (timer_cursor_ < own_.size()) return;
    timer_cursor_ = 0;
    next_timer_round_ = now + settings_.timeout / 16;
}

unsigned Reliable::write(std::span<const Buffer> buffers, unsigned allowance, Emitted* frames,
                         Time now) {
    run_timers(now);
    unsigned count = 0;
    while (count < buffers.size() &&
           (!answers_.empty() || (count < allowance && !ready_.empty()))) {
        frames[count] =
            answers_.empty() ? write_request(buffers[count], now) : write_answer(buffers[count]);
        count += frames[count].size != 0 ? 1 : 0;
    }
    return count;
}

/// Gives the first ready flow its turn. The size is 0 if it has nothing to send.
Emitted Reliable::write_request(Buffer out, Time now) {
    const std::uint32_t index = ready_.front();
    const Flow& flow = flows_[index];
    SendingEnd& end = ends_.sending[index];
    const bool must_wait = end.dcqcn.next_send() > now;
    const auto request = must_wait || !flow.is_up.load(std::memory_order_relaxed)
                             ? std::nullopt
                             : end.requester.next(context_for(index, now));
    if (!request || ++sent_in_turn_ == kFramesInTurn) {
        ready_.pop_front();
        sent_in_turn_ = 0;
        if (must_wait) paced_.emplace(end.dcqcn.next_send(), index);
        if (request) ready_.push_back(index);
        end.is_scheduled = must_wait || request;
    }
    if (!request) return {};

    const Message& message = request->message;
    const Flows::Hosts& hosts = flows_.hosts_of(flow);
    const Emitted emitted = message.needs_response() && request->segment > 0
                                ? write_rest_of_read(out.data, flow, *request)
                                : message.steps[request->segment].body->write(
                                      hosts.heads[kClient][kData], flow.labels[kClient],
                                      request->psn | (request->wants_ack ? Body::kAckRequest : 0),
                                      out, hosts.pair.ports[kClient]);
    // A READ is paced by the data that it asks for.
    const std::uint32_t asked =
        message.needs_response() ? message.bytes - request->segment * flow.mtu : 0;
    end.dcqcn.on_send(dcqcn_[emitted.port], emitted.size + asked, now);
    return emitted;
}

Emitted Reliable::write_rest_of_read(std::uint8_t* out, const Flow& flow,
                                     const Requester::Request& request) const {
    const std::uint32_t done = request.segment * flow.mtu;
    const wire::Reth reth{wire::big_endian(flows_.profile().remote_address + done),
                          wire::big_endian(flows_.profile().rkey),
                          wire::big_endian(request.message.bytes - done)};
    const wire::Frame frame = build(flows_.path_of(flow, kClient, kData),
                                    {.opcode = IBV_OPCODE_RC_RDMA_READ_REQUEST,
                                     .qpn = flow.labels[kClient].qpn,
                                     .psn = request.psn,
                                     .ack_request = true,
                                     .extension = wire::bytes_of(reth)},
                                    out);
    return {std::uint32_t{frame.ip_offset} + frame.ip_length,
            flows_.hosts_of(flow).pair.ports[kClient]};
}

/// The AETH lies just before the ICRC, so its share of that is simply added.
Emitted Reliable::write_acknowledgement(Buffer out) {
    const auto [index, reply, segment] = answers_.front();
    answers_.pop_front();
    const Flow& flow = flows_[index];
    const Emitted emitted = acknowledgement_.write(
        flows_.hosts_of(flow).heads[responding_side_][kAck], flow.labels[responding_side_],
        reply.psn, out, port_of(index, responding_side_));
    const wire::Aeth aeth = aeth_of(reply);
    std::uint8_t* icrc = out.data + emitted.size - sizeof(std::uint32_t);
    wire::edit<wire::Aeth>(icrc - sizeof aeth) = aeth;
    wire::store_raw(icrc, wire::load_raw<std::uint32_t>(icrc) ^
                              htole32(wire::crc_register(0, wire::bytes_of(aeth))));
    return emitted;
}

Emitted Reliable::write_answer(Buffer out) {
    Answer& answer = answers_.front();
    const Reply& reply = answer.reply;
    if (reply.kind == Reply::Kind::acknowledge) return write_acknowledgement(out);
    const Flow& flow = flows_[answer.flow];
    const wire::Aeth aeth = aeth_of(reply);
    wire::Packet packet{.opcode = IBV_OPCODE_RC_ATOMIC_ACKNOWLEDGE,
                        .qpn = flow.labels[responding_side_].qpn,
                        .psn = (reply.psn + answer.segment) & kPsnMask,
                        .extension = wire::bytes_of(aeth)};
    FrameClass kind = kAck;
    const std::uint32_t left = reply.read_bytes - answer.segment * flow.mtu;
    if (reply.kind == Reply::Kind::read) {
        kind = kData;
        packet.opcode = kReadResponses.at(answer.segment == 0, left <= flow.mtu);
        packet.payload = payload_.of(packet.opcode, std::min<std::uint32_t>(left, flow.mtu));
    } else if (reply.kind == Reply::Kind::cnp) {
        kind = kCnp;
        packet = {.opcode = wire::kOpcodeCnp, .qpn = packet.qpn};
    }
    const wire::Frame frame = build(flows_.path_of(flow, responding_side_, kind), packet, out.data);
    const Emitted emitted{std::uint32_t{frame.ip_offset} + frame.ip_length,
                          port_of(answer.flow, responding_side_)};
    ++answer.segment;
    if (left <= flow.mtu) answers_.pop_front();
    return emitted;
}

bool Reliable::receive(std::uint32_t flow, Side sender, const wire::Frame& frame, Time now) {
    const Flow& own = flows_[flow];
    if (!own.is_up || own.labels[sender].qpn != frame.qpn()) return true;  // of an ended connection
    if (!flows_.hosts_of(own).pair.is_foreign && !payload_.is_in(frame)) {
        ++tally_.arrivals.altered;
        return false;
    }
    if ((frame.operation() & (wire::kResponse | wire::kCongestion)) == 0) {
        if (sender != responding_side_) on_request(flow, frame, now);
        return true;
    }
    if (sender != kServer || ends_.sending.empty()) return true;
    Requester& requester = ends_.sending[flow].requester;
    const std::uint32_t psn = frame.bth().psn.get();
    if (frame.operation() == wire::kCongestion) {
        ++tally_.transport.cnps_received;
        ++ends_.sending[flow].cnps;
        on_congestion(flow, now);
    } else if (wire::is_acknowledge(frame.bth().opcode)) {
        requester.on_acknowledge(context_for(flow, now), psn, *frame.extension());
    } else {
        requester.on_response(context_for(flow, now), psn);
        // The requester paces its READs, so it takes the marks on their responses as CNPs.
        if (frame.ecn() == wire::kCongestionExperienced && wire::ends_message(frame.bth().opcode))
            on_congestion(flow, now);
    }
    note_progress(flow);
    return true;
}

void Reliable::on_congestion(std::uint32_t flow, Time now) {
    if (settings_.dcqcn.is_on)
        ends_.sending[flow].dcqcn.on_cnp(dcqcn_[port_of(flow, kClient)], now);
}

void Reliable::on_request(std::uint32_t flow, const wire::Frame& frame, Time now) {
    if (answers_.size() >= kMostAnswers) return;  // the requester will send it again
    const Flow& own = flows_[flow];
    ReceivingEnd& end = ends_.receiving[flow];
    if (std::exchange(end.incarnation, own.incarnation) != own.incarnation)
        end.responder.start(own.first_psns[other(responding_side_)]);
    if (frame.ecn() == wire::kCongestionExperienced &&
        end.responder.should_notify(settings_.dcqcn.cnp_interval, now)) {
        answers_.push_front({flow, {Reply::Kind::cnp}});
        ++tally_.transport.cnps_sent;
    }
    const auto is_ack = [](const Reply& each) {
        return each.kind == Reply::Kind::acknowledge && each.syndrome == wire::Aeth::kAck;
    };
    if (const auto reply = end.responder.on_request(frame, own.mtu, tally_.transport)) {
        // One ACK stands for those before it.
        if (!answers_.empty() && answers_.back().flow == flow && is_ack(answers_.back().reply) &&
            is_ack(*reply))
            answers_.pop_back();
        answers_.push_back({flow, *reply});
    }
    if (flows_.profile().pattern != Pattern::ring) return;
    const auto hosts = static_cast<std::uint32_t>(flows_.hosts().size());
    post((flow + 1) % hosts == 0 ? flow + 1 - hosts : flow + 1);
}

std::uint64_t Reliable::bytes_of(std::uint32_t flow) const {
    if (!ends_.sending.empty()) return is_own(flow) ? ends_.sending[flow].requester.bytes() : 0;
    // A server's flows have their pairs rewritten, but never move to another port.
    const auto& waiting = flows_.plan().pairs;
    const bool is_here = *dcqcn_[waiting[flow % waiting.size()].ports[kServer]].line_rate > 0;
    return is_here ? ends_.receiving[flow].responder.bytes() : 0;
}

void Reliable::add_to(QpTally& tally, std::uint32_t flow) const {
    if (!is_own(flow)) return;
    if (ends_.sending.empty()) {
        tally.bytes += bytes_of(flow);
        tally.messages += ends_.receiving[flow].responder.delivered();
        return;
    }
    ends_.sending[flow].requester.add_to(tally);
    tally.cnps += ends_.sending[flow].cnps;
}

}  // namespace rocegate::gen::rc
