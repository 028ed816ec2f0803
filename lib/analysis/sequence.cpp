#include "analysis/sequence.hpp"

#include <utility>

namespace rocegate::analysis {

using namespace std::chrono_literals;
using wire::Digest;
using wire::psn_distance;

namespace {

/// No requester has more packets under way, so a larger jump is a new connection's first PSN.
constexpr std::int32_t kFarthest = 1 << 16;

constexpr std::uint32_t kLargestMtu = 4096;
constexpr std::uint32_t kUnknownLength = UINT32_MAX;

std::uint32_t psns_of(const Digest& request, std::uint32_t mtu) {
    return request.operation() == wire::kRead ? wire::psns_for(request.detail, mtu) : 1;
}

}  // namespace

/// 0 unless every MTU that is still possible gives a READ of this length the same PSNs.
std::uint32_t Sequence::mtu_for(std::uint32_t bytes, std::uint32_t mtu) const {
    return mtu == 0 && (bytes <= least_mtu_ || least_mtu_ == kLargestMtu) ? least_mtu_ : mtu;
}

inline void Sequence::note_size(const Digest& digest) {
    while (least_mtu_ < digest.payload_size && least_mtu_ < kLargestMtu) least_mtu_ *= 2;
}

/// If the MTU is not known, any that fits the next request is taken to be it. That request either
/// follows the READ, or asks again for the rest of it.
void Sequence::settle_read(const Digest& next, std::uint32_t mtu) {
    const std::uint32_t first = uses_.latest_read().first;
    const std::uint32_t bytes = *read_bytes_;
    const std::uint32_t least_end = progress_.next;
    const auto psns = static_cast<std::uint32_t>(psn_distance(first, next.psn()));
    mtu = mtu_for(bytes, mtu);
    if (mtu != 0 && bytes != kUnknownLength) {
        progress_.next = first + wire::psns_for(bytes, mtu);
        uses_.add_read({first, progress_.next});
        is_read_end_known_ = true;
    } else if (is_before(first, next.psn())) {
        bool follows = bytes == kUnknownLength;
        std::uint16_t fitting_mtus = 0;
        std::optional<std::uint32_t> rest_end;
        for (std::uint32_t each = least_mtu_; each <= kLargestMtu; each *= 2) {
            if (!follows && wire::psns_for(bytes, each) == psns)
                fitting_mtus |= static_cast<std::uint16_t>(each);
            if (next.operation() == wire::kRead &&
                std::uint64_t{psns} * each + next.detail == bytes)
                rest_end = first + wire::psns_for(bytes, each);
        }
        follows = follows || fitting_mtus != 0;
        if (follows && is_before(least_end, next.psn())) {
            progress_.next = next.psn();
            doubtful_ = {{least_end, next.psn()}, next.ip_id, true, fitting_mtus};
        } else if (!follows && rest_end) {
            progress_.next = *rest_end;
        }
    }
    responses_due_ = progress_.next;
    if (previous_psn_ == first) progress_.previous = progress_.next;
}

/// Programs that choose a fixed first PSN begin there again, some time after all was answered.
bool Sequence::is_ended_by(const Digest& request, std::uint32_t mtu) {
    if (!is_started_) return false;
    if (read_bytes_) settle_read(request, mtu);
    const std::int32_t ahead = psn_distance(progress_.next, request.psn());
    if (std::abs(ahead) > kFarthest) return !uses_.latest_read().contains(request.psn());
    return ahead < -1 && request.psn() == progress_.first &&
           request.time - progress_.previous_time > 1s &&
           (has_answers() ? has_acknowledged(progress_.next - 1) : ahead < -1024);
}

Sequence::Step Sequence::on_request(const Digest& request, std::uint32_t mtu, NoteSign note) {
    const std::uint32_t psn = request.psn();
    if (!std::exchange(is_started_, true)) {
        progress_.first = progress_.next = progress_.previous = psn;
        uses_.add_read({psn, psn});
    }
    note_size(request);
    mtu = mtu_for(request.detail, mtu);
    const std::uint32_t psns = psns_of(request, mtu == 0 ? kLargestMtu : mtu);
    if (!is_previous_end_known_ && is_before(progress_.previous, psn)) progress_.previous = psn;
    const bool is_new = !is_before(psn, progress_.next);
    const Step step = is_new ? on_new(request, psns, note) : on_earlier(request, mtu, note);
    if (request.wants_ack() || request.needs_response()) {
        if (step.is_repeat || !progress_.asked || !is_before(psn, *progress_.asked))
            progress_.asked = psn + 1;
        if (!timed_ && is_new) std::tie(timed_, timed_at_) = std::pair(psn, request.time);
    }
    if (request.payload_size > largest_)
        std::tie(largest_, largest_psn_) = std::pair(request.payload_size, psn);
    previous_psn_ = psn;
    has_only_last_copies_ = has_only_last_copies_ && request.has(Digest::kLacksCopy);
    if (is_new) was_previous_repeated_ = false;
    previous_ip_id_ = request.ip_id;
    is_previous_end_known_ =
        request.operation() != wire::kRead || (mtu != 0 && !request.has(Digest::kLacksExtension));
    progress_.previous = psn + psns;
    progress_.previous_time = request.time;
    return step;
}

inline Sequence::Step Sequence::on_new(const Digest& request, std::uint32_t psns, NoteSign note) {
    const std::uint32_t psn = request.psn();
    const bool is_gap = is_before(progress_.next, psn);
    if (recovery_) recovery_.get().on_new(request, progress_, note);
    if (const auto doubtful = std::exchange(doubtful_, std::nullopt))
        recovery_.get().add_unseen(*doubtful, progress_, note);
    // A mirror's first frames may be the last copies of frames that passed before the capture
    // began.
    if (is_gap)
        recovery_.get().add_unseen({{progress_.next, psn}, request.ip_id, has_only_last_copies_},
                                   progress_, note);
    progress_.next = psn + psns;
    read_bytes_.reset();
    if (request.needs_response()) responses_due_ = progress_.next;
    if (request.operation() == wire::kRead) {
        uses_.add_read({psn, progress_.next});
        is_read_end_known_ = false;
        read_bytes_ = request.has(Digest::kLacksExtension) ? kUnknownLength : request.detail;
    } else {
        uses_.add(request);
        uses_.forget_read_before(psn - kFarthest);
    }
    return {.is_gap = is_gap, .is_in_order = !is_gap};
}

Sequence::Step Sequence::on_earlier(const Digest& request, std::uint32_t mtu, NoteSign note) {
    const std::uint32_t psn = request.psn();
    const PsnRange psns{psn, psn + psns_of(request, mtu == 0 ? kLargestMtu : mtu)};
    has_late_read_ = has_late_read_ || request.needs_response();
    const PsnRange& read = uses_.latest_read();
    const bool outlasts_read =
        is_read_end_known_ && mtu != 0 && read.contains(psn) && is_before(read.end, psns.end);
    if (outlasts_read || uses_.is_reused_by(request, has_acknowledged(psn))) {
        note(Sign::psn_reused, 1);
        note(Sign::retransmitted, 1);
        if (outlasts_read && is_before(progress_.next, psns.end))
            on_new(request, psns.end - psn, note);
        return {};
    }
    Recovery& recovery = recovery_.get();
    if (mtu != 0 && request.operation() == wire::kRead) recovery.on_mtu(mtu);
    // No timer is as quick as a mirror or a switch that makes two frames of one.
    if (psn == previous_psn_ && request.ip_id == previous_ip_id_ && !recovery.has_had_nak() &&
        !has_acknowledged(psn) && !was_previous_repeated_ &&
        request.time - progress_.previous_time < 50us) {
        note(Sign::retransmitted, 1);
        note(Sign::doubled, 1);
        return {.is_first_sight = false, .is_repeat = true};
    }
    if (is_before(psn, progress_.first) && psn_distance(progress_.first, progress_.next) > 0) {
        has_begun_midway_ = true;
        recovery.add_unseen({{psn, std::exchange(progress_.first, psn)}, request.ip_id, true},
                            progress_, note);
    }
    was_previous_repeated_ = true;
    const bool may_be_longer = mtu == 0 && request.operation() == wire::kRead;
    if (!recovery.on_earlier(request, psns, may_be_longer, progress_, note)) return {};
    timed_.reset();  // an answer could be to either sending
    const bool is_first = !highest_repeat_ || is_before(*highest_repeat_, psn);
    if (is_first) highest_repeat_ = psn;
    return {.is_first_sight = false, .is_repeat = true, .is_first_repeat = is_first};
}

bool Sequence::could_be_answered_by(std::uint32_t psn) const {
    const std::int32_t behind = psn_distance(psn, progress_.next);
    const std::int32_t all = psn_distance(progress_.first, progress_.next);
    if (is_started_ && behind > 0)
        return behind <= (all > 0 ? std::min(all, kFarthest) : kFarthest);
    return read_bytes_ && *read_bytes_ != kUnknownLength &&
           is_before(psn, uses_.latest_read().first + wire::psns_for(*read_bytes_, least_mtu_));
}

Sequence::Answer Sequence::on_response(const Digest& response, NoteSign note) {
    const std::uint32_t psn = response.psn();
    const bool is_ack = wire::is_acknowledge(response.opcode);
    const bool is_nak = response.is_nak();
    const std::uint32_t end = is_nak ? psn : psn + 1;
    Answer answer;
    if (!is_started_ || (std::abs(psn_distance(progress_.next, psn)) > kFarthest && !read_bytes_))
        return answer;
    note_size(response);
    if (timed_ && is_before(*timed_, end)) {
        // Before the first answer the two directions were not paired, so others may have passed.
        if (!is_nak && (has_answers() || psn == *timed_) && response.time >= timed_at_)
            answer.delay = response.time - timed_at_;
        timed_.reset();
    }
    if (!is_ack && response.payload_size > 0 && uses_.is_other_than_read(psn))
        note(Sign::psn_reused, 1);
    if (is_nak || recovery_)
        answer.is_repeat = recovery_.get().on_answer(response, progress_, note) && !is_ack;
    const std::uint32_t expected = progress_.acknowledged.value_or(progress_.first);
    if (is_before(end, expected)) return answer;
    // An ACK for a later request passes over a response, as a later response does.
    const PsnRange passed{expected, is_ack ? end : psn};
    const bool is_response_due =
        responses_due_ && is_before(expected, *responses_due_) &&
        (!is_nak || response.aeth().syndrome == wire::Aeth::kSequenceError);
    if (is_before(passed.first, passed.end) && (!is_ack || is_response_due))
        recovery_.get().add_unanswered({passed, 0, !has_answers()});
    if (responses_due_ && psn_distance(*responses_due_, end) > kFarthest) responses_due_.reset();
    progress_.acknowledged = end;
    progress_.is_within_response = !wire::ends_message(response.opcode);
    if (is_before(largest_psn_, end)) largest_acknowledged_ = largest_;
    return answer;
}

std::optional<Stall> Sequence::settle(NoteSign note) {
    if (!recovery_) return std::nullopt;
    recovery_.get().settle(progress_, note);
    return recovery_.get().stall();
}

}  // namespace rocegate::analysis
