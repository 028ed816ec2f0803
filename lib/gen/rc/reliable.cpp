#include "gen/rc/reliable.hpp"

namespace rocegate::gen::rc {

namespace {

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

}  // namespace

Reliable::Reliable(const Flows& flows, Ends& ends, const std::vector<double>& line_rates,
                   Tally& tally, PortMask own_ports)
    : flows_(flows),
      settings_(flows.profile().transport),
      ends_(ends),
      tally_(tally),
      own_ports_(own_ports),
      responding_side_(flows.profile().role == Role::client ? kClient : kServer),
      timing_stride_(timing_stride_for(flows.profile())),
      middle_response_({.opcode = kReadResponses.middle,
                        .payload = payload_.of(kReadResponses.middle, flows.profile().mtu)}) {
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
        end.cnps = ends_.receiving[flow].cnps = 0;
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

void Reliable::limit_messages(std::uint32_t flow, std::uint64_t count) {
    ends_.sending[flow].limit = count;
    post(flow);
}

void Reliable::post(std::uint32_t flow) {
    SendingEnd& end = ends_.sending[flow];
    end.requester.post_up_to(std::min(end.goal, end.limit));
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
    if (!std::exchange(ends_.sending[flow].is_scheduled, true)) requesters_.add(flow);
}

/// Visits all requesters in turn, a few at a time, which costs less than a timer for each.
void Reliable::run_timers(Time now) {
    requesters_.wake(now);
    backlogs_.wake(now);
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

unsigned Reliable::write(std::span<const Buffer> buffers, unsigned allowance,
                         FrameDescriptor* frames, Time now) {
    run_timers(now);
    unsigned count = 0;
    while (count < buffers.size()) {
        if (!answers_.empty()) {
            frames[count] = write_answer(answers_.front(), buffers[count]);
            answers_.pop_front();
        } else if (backlogs_.has_ready()) {
            frames[count] = write_backlog(buffers[count], now);
        } else if (count < allowance && requesters_.has_ready()) {
            frames[count] = write_request(buffers[count], now);
        } else {
            break;
        }
        count += frames[count].size != 0 ? 1 : 0;
    }
    return count;
}

/// Gives the first ready flow its turn. The size is 0 if it has nothing to send.
FrameDescriptor Reliable::write_request(Buffer out, Time now) {
    const std::uint32_t index = requesters_.current();
    const Flow& flow = flows_[index];
    SendingEnd& end = ends_.sending[index];
    if (end.dcqcn.next_send() > now) {
        requesters_.defer_current(end.dcqcn.next_send());
        return {};
    }
    const auto request = flow.is_up.load(std::memory_order_relaxed)
                             ? end.requester.next(context_for(index, now))
                             : std::nullopt;
    if (!request) {
        requesters_.remove_current();
        end.is_scheduled = false;
        return {};
    }
    requesters_.on_sent();

    const Message& message = request->message;
    const Flows::Hosts& hosts = flows_.hosts_of(flow);
    const FrameDescriptor descriptor =
        message.needs_response() && request->segment > 0
            ? write_rest_of_read(out.data, flow, *request)
            : message.steps[request->segment].payload_template->write(
                  hosts.headers[kClient][kData], flow.qp_fields[kClient],
                  request->psn | (request->wants_ack ? PayloadTemplate::kAckRequest : 0), out,
                  hosts.pair.ports[kClient]);
    end.dcqcn.on_send(dcqcn_[descriptor.port], descriptor.size, now);
    return descriptor;
}

FrameDescriptor Reliable::write_rest_of_read(std::uint8_t* out, const Flow& flow,
                                             const Requester::Request& request) const {
    const std::uint32_t done = request.segment * flow.mtu;
    const wire::Reth reth{wire::big_endian(flows_.profile().remote_address + done),
                          wire::big_endian(flows_.profile().rkey),
                          wire::big_endian(request.message.bytes - done)};
    const wire::Frame frame = build(flows_.path_of(flow, kClient, kData),
                                    {.opcode = IBV_OPCODE_RC_RDMA_READ_REQUEST,
                                     .qpn = flow.qp_fields[kClient].qpn,
                                     .psn = request.psn,
                                     .ack_request = true,
                                     .extension = wire::bytes_of(reth)},
                                    out);
    return {std::uint32_t{frame.ip_offset} + frame.ip_length,
            flows_.hosts_of(flow).pair.ports[kClient]};
}

bool Reliable::receive(std::uint32_t flow, Side sender, const wire::Frame& frame, Time now) {
    const Flow& own = flows_[flow];
    if (!own.is_up || own.qp_fields[sender].qpn != frame.qpn())
        return true;  // the frame belongs to a connection that has ended
    if (!flows_.hosts_of(own).pair.is_foreign && !payload_.is_in(frame)) {
        ++tally_.arrivals.altered;
        return false;
    }
    if ((frame.operation() & (wire::kResponse | wire::kCongestion)) == 0) {
        if (sender != responding_side_) on_request(flow, frame, now);
        return true;
    }
    if (frame.operation() == wire::kCongestion) {
        on_cnp(flow, other(sender), now);
        return true;
    }
    if (sender != kServer || ends_.sending.empty()) return true;
    Requester& requester = ends_.sending[flow].requester;
    const std::uint32_t psn = frame.bth().psn.get();
    if (wire::is_acknowledge(frame.bth().opcode)) {
        requester.on_acknowledge(context_for(flow, now), psn, *frame.extension());
    } else {
        requester.on_response(context_for(flow, now), psn);
        if (frame.ecn() == wire::kCongestionExperienced &&
            frame.bth().opcode != IBV_OPCODE_RC_ATOMIC_ACKNOWLEDGE)
            on_mark(flow, kClient, now);
    }
    note_progress(flow);
    return true;
}

/// Whichever end receives marked data tells its sender, which for a READ is the responder.
void Reliable::on_mark(std::uint32_t flow, Side receiver, Time now) {
    const Duration interval = settings_.dcqcn.cnp_interval;
    const bool is_due = receiver == responding_side_
                            ? ends_.receiving[flow].responder.should_notify(interval, now)
                            : ends_.sending[flow].notifier.should_notify(interval, now);
    if (!is_due) return;
    answers_.push_front({flow, receiver, {Reply::Kind::cnp}});
    ++tally_.transport.cnps_sent;
}

/// The QP of a client that has a peer is both a requester and a responder, and both slow down.
void Reliable::on_cnp(std::uint32_t flow, Side receiver, Time now) {
    const bool requests = receiver == kClient && !ends_.sending.empty();
    const bool responds = receiver == responding_side_;
    if (!requests && !responds) return;
    ++tally_.transport.cnps_received;
    ++(requests ? ends_.sending[flow].cnps : ends_.receiving[flow].cnps);
    if (!settings_.dcqcn.is_on) return;
    const DcqcnSettings& settings = dcqcn_[port_of(flow, receiver)];
    if (requests) ends_.sending[flow].dcqcn.on_cnp(settings, now);
    if (responds) ends_.receiving[flow].dcqcn.on_cnp(settings, now);
}

std::uint64_t Reliable::bytes_of(std::uint32_t flow) const {
    if (!ends_.sending.empty()) return is_own(flow) ? ends_.sending[flow].requester.bytes() : 0;
    // Another thread may be replacing a server flow's pair, so the port is read from the plan. A
    // flow never moves to another port.
    const auto& waiting = flows_.plan().pairs;
    const bool is_here = own_ports_[waiting[flow % waiting.size()].ports[kServer]];
    return is_here ? ends_.receiving[flow].responder.bytes() : 0;
}

void Reliable::add_to(QpTally& tally, std::uint32_t flow) const {
    if (!is_own(flow)) return;
    tally.cnps += ends_.receiving[flow].cnps;
    if (ends_.sending.empty()) {
        tally.bytes += bytes_of(flow);
        tally.messages += ends_.receiving[flow].responder.delivered();
        return;
    }
    ends_.sending[flow].requester.add_to(tally);
    tally.cnps += ends_.sending[flow].cnps;
}

}  // namespace rocegate::gen::rc
