#include "gen/rc/requester.hpp"

#include "wire/psn.hpp"

namespace rocegate::gen::rc {

namespace {

constexpr Duration kTick{64};  // 32 bits of these last over four minutes
constexpr const char* kNoReceiveBuffer = "the peer has posted no receive buffer";

std::uint32_t ticks_of(Time time) {
    return static_cast<std::uint32_t>(time.time_since_epoch() / kTick);
}

bool is_before(std::uint32_t one, std::uint32_t other) {
    return static_cast<std::int32_t>(one - other) < 0;
}

/// The wait that an RNR NAK asks for (IBTA table 45).
Duration rnr_wait(unsigned code) {
    constexpr Duration kUnit = std::chrono::microseconds(10);
    if (code <= 1) return code == 0 ? kUnit * 65536 : kUnit;
    return kUnit * ((2 + code % 2) << (code / 2 - 1));
}

const char* cause_of(std::uint8_t syndrome) {
    switch (syndrome) {
    case wire::Aeth::kInvalidRequest: return "the peer found a request invalid, or too long";
    case wire::Aeth::kAccessError:
        return "the peer refused access; see --rkey and --remote-address";
    default: return "the peer could not carry out a request";
    }
}

}  // namespace

void Requester::start(std::uint32_t psn) {
    acknowledged_ = next_psn_ = awaited_ = highest_ = psn;
    oldest_ = next_ = {0, psn};
}

std::optional<Requester::Request> Requester::next(const Context& context) {
    const std::uint32_t window = context.settings.window;
    if (has_failed() || awaits_receiver_ || next_.number == posted_ ||
        next_psn_ - acknowledged_ >= window)
        return std::nullopt;
    const Message& message = context.queue[next_.number];
    if (message.needs_response() && next_.number - oldest_.number >= context.read_depth) {
        if (context.read_depth == 0) fail(context, "the peer's REP allows no READs or atomics");
        return std::nullopt;
    }

    if (next_.number == begun_ && begun_++ % context.timing_stride == 0)
        start_ticks_[next_.number / context.timing_stride % kTimedMessages] = ticks_of(context.now);
    ++frames_;
    if (next_psn_ != highest_) {
        ++retransmitted_;
        ++context.tally.transport.retransmitted;
    }
    const std::uint32_t psn = next_psn_;
    const std::uint32_t segment = psn - next_.first_psn;
    next_psn_ += message.needs_response() ? message.psns - segment : 1;
    if (is_before(highest_, next_psn_)) highest_ = next_psn_;
    const bool is_last = next_psn_ - next_.first_psn == message.psns;
    if (is_last) next_ = {next_.number + 1, next_psn_};

    // A long message sets AckReq every half window, so that an ACK is due before the window fills.
    const bool wants_ack = is_last || next_psn_ - awaited_ >= (window + 1) / 2;
    if (wants_ack) {
        if (awaited_ == acknowledged_) deadline_ = context.now + context.settings.timeout;
        awaited_ = next_psn_;
    }
    return Request{message, segment, psn & wire::kPsnMask, wants_ack};
}

std::optional<std::uint32_t> Requester::outstanding(std::uint32_t psn) const {
    const std::uint32_t ahead = (psn - acknowledged_) & wire::kPsnMask;
    if (has_failed() || ahead >= highest_ - acknowledged_) return std::nullopt;
    return acknowledged_ + ahead;
}

void Requester::advance(const Context& context, const Message& oldest, std::uint32_t psns) {
    acknowledged_ += psns;
    retries_ = rnr_retries_ = 0;
    is_recovering_ = awaits_receiver_ = false;
    deadline_ = context.now + context.settings.timeout;
    if (acknowledged_ - oldest_.first_psn == oldest.psns) {
        if (oldest_.number % context.timing_stride == 0) {
            const auto start =
                start_ticks_[oldest_.number / context.timing_stride % kTimedMessages];
            context.tally.completion_times.add(kTick * (ticks_of(context.now) - start));
        }
        oldest_ = {oldest_.number + 1, acknowledged_};
        ++messages_;
        bytes_.add(oldest.bytes);
        ++context.tally.transport.completed;
        context.tally.transport.completed_bytes += oldest.bytes;
    }
    if (is_before(awaited_, acknowledged_)) awaited_ = acknowledged_;
    // An ACK for the original packets may arrive during a retransmission, which then skips them.
    if (is_before(next_psn_, acknowledged_)) std::tie(next_psn_, next_) = {acknowledged_, oldest_};
}

/// Acknowledges every PSN before `end`. Returns false if it stops at a READ or an atomic whose
/// response is still missing.
bool Requester::acknowledge(const Context& context, std::uint32_t end) {
    while (acknowledged_ != end) {
        const Message& oldest = context.queue[oldest_.number];
        if (oldest.needs_response()) return false;
        advance(context, oldest,
                std::min(end - acknowledged_, oldest_.first_psn + oldest.psns - acknowledged_));
    }
    return true;
}

void Requester::rewind() {
    next_psn_ = awaited_ = acknowledged_;
    next_ = oldest_;
    is_recovering_ = true;
}

/// RNR NAKs have their own count. Each shows that the path works, so the other count starts again.
void Requester::on_rnr_nak(const Context& context, std::uint8_t syndrome) {
    if (std::exchange(awaits_receiver_, true)) return;
    rewind();
    retries_ = 0;
    deadline_ = context.now + rnr_wait(syndrome & 0x1fU);
    if (context.rnr_retries != kEndlessRnrRetries && rnr_retries_++ >= context.rnr_retries)
        fail(context, kNoReceiveBuffer);
}

void Requester::stop_waiting(const Context& context) {
    if (awaits_receiver_) fail(context, kNoReceiveBuffer);
}

bool Requester::go_back(const Context& context, const char* cause_of_failure) {
    rewind();
    if (retries_++ >= context.settings.retries) fail(context, cause_of_failure);
    return !has_failed();
}

/// Goes back when a later answer shows that a response was lost. The answers behind that one show
/// the same loss, so it goes back only once.
void Requester::recover(const Context& context) {
    if (!is_recovering_) go_back(context, "responses were lost at every retry");
}

void Requester::on_acknowledge(const Context& context, std::uint32_t psn, std::uint8_t syndrome) {
    const wire::Aeth aeth{syndrome};
    Transport& counts = context.tally.transport;
    if (aeth.is_nak()) ++(aeth.is_rnr_nak() ? counts.rnr_naks : counts.naks);
    const auto full = outstanding(psn);
    if (!full) return;
    const bool is_complete = acknowledge(context, *full + (aeth.is_nak() ? 0 : 1));
    if (!aeth.is_nak()) {
        if (!is_complete) recover(context);
    } else if (syndrome == wire::Aeth::kSequenceError) {
        // Soft-RoCE sends one for the packets that followed a request which it was not ready for.
        if (!awaits_receiver_) go_back(context, "packets were lost at every retry");
    } else if (aeth.is_rnr_nak()) {
        on_rnr_nak(context, syndrome);
    } else {
        fail(context, cause_of(syndrome));
    }
}

void Requester::on_response(const Context& context, std::uint32_t psn) {
    const auto full = outstanding(psn);
    if (!full) return;
    if (!acknowledge(context, *full)) return recover(context);
    const Message& oldest = context.queue[oldest_.number];
    if (oldest.needs_response()) advance(context, oldest, 1);
}

bool Requester::run_timer(const Context& context) {
    if (has_failed() || context.now < deadline_) return false;
    if (std::exchange(awaits_receiver_, false)) return true;
    if (awaited_ == acknowledged_) return false;
    ++context.tally.transport.timeouts;
    return go_back(context, "no answer came at any retry");
}

void Requester::fail(const Context& context, const char* cause) {
    if (has_failed()) return;
    context.tally.failure = failure_ = cause;
    ++context.tally.transport.failed;
}

void Requester::add_to(QpTally& tally) const {
    tally.frames += frames_;
    tally.bytes += bytes();
    tally.messages += messages_;
    tally.retransmitted += retransmitted_;
    if (has_failed()) tally.failure = failure_;
}

void Requester::reset_counts() {
    frames_ = messages_ = retransmitted_ = 0;
    bytes_.set(0);
}

}  // namespace rocegate::gen::rc
