#include "analysis/recovery.hpp"

#include <utility>

namespace rocegate::analysis {

using wire::Digest;
using wire::psn_distance;

namespace {

/// A requester that goes back sooner than this after its last request has not waited for a timer.
constexpr Duration kShortestTimeout = std::chrono::microseconds(500);
/// No frame comes this many PSNs late.
constexpr std::int32_t kOldestHole = 1 << 14;

void forget_if_old(std::optional<std::uint32_t>& psn, std::uint32_t next) {
    if (psn && psn_distance(*psn, next) > kOldestHole) psn.reset();
}

}  // namespace

void Recovery::add_unseen(const Hole& hole, const Progress& progress, NoteSign note) {
    if (unseen_.is_full()) retire_oldest_hole(progress, note);
    unseen_.add(hole);
}

void Recovery::retire_oldest_hole(const Progress& progress, NoteSign note) {
    const Hole hole = unseen_.oldest();
    unseen_.drop_oldest();
    if (hole.is_uncertain) return;
    // Reordered frames may have passed just before the capture began.
    if (static_cast<std::uint32_t>(psn_distance(progress.first, hole.first)) <=
        2 * reordering_depth_)
        return;
    if (progress.has_acknowledged(hole.first)) return note(Sign::missed_by_capture, 1);
    const auto age = static_cast<std::uint32_t>(psn_distance(hole.end, progress.next));
    const bool may_yet_come = age <= 2 * reordering_depth_;
    if (!may_yet_come) note(Sign::unfilled_gap, 1);
}

void Recovery::on_discarded(const Digest& frame) {
    const std::uint32_t psn = frame.psn();
    if (frame.has(Digest::kDroppedByRate) || frame.operation() == wire::kResponse)
        has_only_damaged_requests_ = false;
    if (!discarded_up_to_ || !is_before(psn, *discarded_up_to_)) discarded_up_to_ = psn + 1;
    if (!discarded_.is_full()) discarded_.add({{psn, psn + 1}});
}

/// Whether damage or the gateway's own drops explain that the requester goes back to this PSN.
bool Recovery::was_discarded(std::uint32_t psn, const Progress& progress) const {
    if (has_only_damaged_requests_ && !nak_ && progress.has_acknowledged(psn)) return false;
    return discarded_up_to_ && is_before(psn, *discarded_up_to_) &&
           (!nak_ || discarded_.is_full() || discarded_.find(nak_->psn) != nullptr);
}

bool Recovery::is_missing(std::uint32_t psn, const Progress& progress) const {
    const Hole* hole = unseen_.find(psn);
    return hole != nullptr && !hole->is_uncertain && !progress.has_acknowledged(psn);
}

void Recovery::on_new(const Digest& request, const Progress& progress, NoteSign note) {
    end_fill(note);
    const std::uint32_t previous =
        std::exchange(resume_at_, std::nullopt).value_or(progress.previous);
    if (std::exchange(is_repeating_, false) && is_before(previous, progress.next))
        skipped_.add({{previous, progress.next}});
    // Without the answers, only this shows that the requester has had one.
    if (!progress.acknowledged) stall_ = {};
    const auto is_old = [&](const Holes& holes) {
        return !holes.empty() && psn_distance(holes.oldest().end, request.psn()) > kOldestHole;
    };
    while (is_old(unseen_)) retire_oldest_hole(progress, note);
    while (is_old(unanswered_)) unanswered_.drop_oldest();
    while (is_old(discarded_)) discarded_.drop_oldest();
    if (nak_ && psn_distance(nak_->psn, request.psn()) > kOldestHole) nak_.reset();
    if (is_old(skipped_)) skipped_.clear();
    if (overtaking_ && psn_distance(overtaking_->end, request.psn()) > kOldestHole)
        overtaking_.reset();
    forget_if_old(repeated_up_to_, progress.next);
    forget_if_old(naked_up_to_, progress.next);
    forget_if_old(discarded_up_to_, progress.next);
}

bool Recovery::on_earlier(const Digest& request, PsnRange psns, bool may_be_longer,
                          Progress& progress, NoteSign note) {
    progress.previous = std::exchange(resume_at_, std::nullopt).value_or(progress.previous);
    const bool is_awaited = awaited_ && !is_before(*awaited_, psns.first);
    const bool goes_on = is_repeating_ && !is_before(psns.first, progress.previous);
    const Hole* found = unseen_.find(psns.first);
    const std::optional<Hole> hole = found != nullptr ? std::optional(*found) : std::nullopt;
    if (hole) unseen_.fill(psns, may_be_longer);
    if (hole && (!goes_on || request.was_sent_before(hole->next_ip_id))) {
        fill(request, psns, *hole, progress, note);
        if (is_awaited) awaited_.reset();
        return false;
    }
    note(Sign::retransmitted, 1);
    // Retransmissions are reordered like any other frames.
    if (!goes_on && !nak_ && progress.acknowledged && !request.needs_response() &&
        request.time - progress.previous_time < kShortestTimeout && skipped_.fill(psns)) {
        take_as_late({psns, 0, progress.previous, false}, note);
        resume_at_ = progress.previous;
        timeouts_.on_repeat(request);
        return true;
    }
    if (fill_ && !is_before(psns.first, fill_->psns.end)) {
        end_resent_fill(progress, note);
    } else if (!goes_on) {
        go_back(request, progress, note);
    }
    if (is_before(progress.previous, psns.first)) skipped_.add({{progress.previous, psns.first}});
    if (hole && !hole->is_uncertain && !progress.has_acknowledged(psns.first))
        note(Sign::gap_filled_in_passing, 1);
    if (is_awaited) awaited_.reset();
    is_repeating_ = true;
    timeouts_.on_repeat(request);
    if (!stall_.is_size_known) {
        stall_.size = std::max<std::uint32_t>(stall_.size, request.payload_size);
        stall_.is_size_known = request.wants_ack() || request.needs_response();
    }
    return !hole;
}

void Recovery::fill(const Digest& request, PsnRange psns, const Hole& hole,
                    const Progress& progress, NoteSign note) {
    Fill added{psns, 1, progress.next, !request.has(Digest::kLacksCopy)};
    added.is_old_copy = !added.is_proof;
    if (request.was_sent_before(hole.next_ip_id)) return take_as_late(added, note);
    added.is_proof = added.is_proof && !hole.is_uncertain && !progress.has_acknowledged(psns.first);
    is_repeating_ = false;
    const bool is_asked_for = nak_ && nak_->psn == psns.first;
    if (fill_ && (is_asked_for || is_before(psns.first, fill_->psns.end))) end_fill(note);
    if (!fill_) {
        fill_ = added;
        return;
    }
    fill_->psns.end = psns.end;
    ++fill_->frames;
}

/// Repeats have followed the fill.
void Recovery::end_resent_fill(const Progress& progress, NoteSign note) {
    Fill resent = *std::exchange(fill_, std::nullopt);
    // A NAK for a later PSN has yet to have its effect.
    const bool was_naked = nak_ && !is_before(resent.psns.first, nak_->psn);
    resent.is_proof = resent.is_proof && !(was_naked && nak_->is_rnr);
    take_as_resent(resent, was_naked, note);
    if (resent.is_proof && !was_naked && progress.acknowledged) note(Sign::resent_unasked, 1);
    if (was_naked) nak_.reset();
    skipped_.clear();
    repeated_up_to_ = progress.next;
}

/// No repeats have followed the fill.
void Recovery::end_fill(NoteSign note) {
    if (!fill_) return;
    const Fill ended = *std::exchange(fill_, std::nullopt);
    if (!nak_ || nak_->psn != ended.psns.first) return take_as_late(ended, note);
    end_asked_fill(note);
    asked_fill_ = ended;
    nak_.reset();
    if (is_before(ended.psns.end, ended.top)) skipped_.add({{ended.psns.end, ended.top}});
}

void Recovery::take_as_late(const Fill& fill, NoteSign note) {
    const auto depth = static_cast<std::uint32_t>(psn_distance(fill.psns.first, fill.top));
    if (!overtaking_ || is_before(fill.psns.first, overtaking_->first))
        overtaking_ = PsnRange{fill.psns.first, fill.top};
    overtaking_->end = fill.top;
    if (!fill.is_proof) return note(Sign::late_or_resent, fill.is_old_copy ? 0 : fill.frames);
    reordering_depth_ = std::max(reordering_depth_, depth);
    note(Sign::reordered, fill.frames);
}

void Recovery::take_as_resent(const Fill& fill, bool was_naked, NoteSign note) {
    stall_ = {};
    timeouts_.close(note);
    note(Sign::retransmitted, fill.frames);
    if (fill.is_proof) return note(Sign::request_lost_before, 1);
    if (!was_naked) note(Sign::unanswered, 1);
}

/// The requester has sent only what was missing, or its repeats were lost too.
void Recovery::end_asked_fill(NoteSign note) {
    if (!asked_fill_) return;
    take_as_resent(*asked_fill_, true, note);
    if (asked_fill_->is_proof) note(Sign::resent_alone, 1);
    asked_fill_.reset();
}

/// Empty if there is nothing to conclude.
std::optional<Sign> Recovery::cause_of_going_back(const Digest& request,
                                                  const Progress& progress) const {
    const std::uint32_t psn = request.psn();
    if ((nak_ && nak_->is_rnr) || was_discarded(psn, progress)) return std::nullopt;
    const std::uint32_t wanted = nak_ ? nak_->psn : psn;
    const bool is_prompt = request.time - progress.previous_time < kShortestTimeout;
    // The responder has had the frame that it asked for, before that was sent again.
    if (nak_ && progress.has_acknowledged(wanted)) return Sign::late_at_responder;
    if ((nak_ || is_prompt) && !takes_any_order_ && overtaking_ && overtaking_->contains(wanted))
        return Sign::overtaken;
    if (!nak_) return cause_without_nak(request, progress, is_prompt);
    if (is_missing(wanted, progress) || skipped_.find(wanted) != nullptr || is_before(wanted, psn))
        return Sign::request_lost_before;
    if (unseen_.find(wanted) != nullptr || is_before(wanted, progress.first)) return std::nullopt;
    if (request.needs_response() && unanswered_.find(psn) != nullptr && is_before(psn, wanted))
        return Sign::response_lost_before;
    return Sign::request_lost_after;
}

std::optional<Sign> Recovery::cause_without_nak(const Digest& request, const Progress& progress,
                                                bool is_prompt) const {
    const std::uint32_t psn = request.psn();
    // If the first frames of a retransmission are lost as well, the hole lies just in front.
    if (is_missing(psn - 1, progress) || (awaited_ && !is_before(psn, *awaited_)))
        return Sign::request_lost_before;
    // Responses to several sendings cannot be told apart.
    if (request.needs_response() && progress.has_acknowledged(psn) && repeated_up_to_ &&
        is_before(psn, *repeated_up_to_))
        return std::nullopt;
    if (const Hole* hole = request.needs_response() ? unanswered_.find(psn) : nullptr)
        return hole->is_uncertain ? Sign::unanswered : Sign::response_lost_before;
    if (is_prompt && reordering_depth_ > 0) return std::nullopt;
    if (!progress.has_acknowledged(psn) &&
        (skipped_.find(psn) != nullptr || skipped_.find(psn - 1) != nullptr)) {
        if (!progress.acknowledged && is_prompt) return Sign::request_lost_before;
        return is_prompt ? std::nullopt : std::optional(Sign::unanswered);
    }
    // Several NAKs in a row make it go back several times.
    if (is_prompt && naked_up_to_ && is_before(psn, *naked_up_to_)) return std::nullopt;
    if (progress.has_acknowledged(psn)) return Sign::response_lost_after;
    if (progress.acknowledged) return Sign::timed_out;
    // The retransmission may have begun with frames that have never come here.
    if (psn == progress.first && !unseen_.empty()) return Sign::unanswered;
    if (is_prompt && !request.needs_response()) return Sign::interrupted;
    return progress.may_have_answers ? Sign::unanswered : Sign::timed_out;
}

void Recovery::go_back(const Digest& request, Progress& progress, NoteSign note) {
    const std::uint32_t psn = request.psn();
    end_fill(note);
    // A timer would not have run out yet, so the NAK has only now had its effect.
    if (asked_fill_ && !is_before(asked_fill_->psns.first, psn) &&
        request.time - progress.previous_time < kShortestTimeout)
        take_as_late(*std::exchange(asked_fill_, std::nullopt), note);
    end_asked_fill(note);
    if (nak_ && is_before(nak_->psn, psn) && progress.has_acknowledged(nak_->psn)) nak_.reset();
    auto cause = cause_of_going_back(request, progress);
    const bool is_timeout = cause == Sign::timed_out || cause == Sign::unanswered;
    const bool awaits_answers = is_timeout || cause == Sign::interrupted ||
                                (cause == Sign::response_lost_after && !request.needs_response());
    const bool is_discarded_later =
        !nak_ && was_discarded(psn, progress) && discarded_.find(psn) == nullptr;
    // The responses to an earlier sending have passed here, but those to the latest have not.
    const bool is_read_in_vain = !cause && !nak_ && request.needs_response() &&
                                 progress.has_acknowledged(psn) &&
                                 request.time - progress.previous_time >= kShortestTimeout;
    if (is_timeout || cause == Sign::request_lost_after || is_discarded_later || is_read_in_vain)
        count_stall(request);
    if (cause == Sign::response_lost_after && awaits_answers) note(Sign::repeated_after_ack, 1);
    if (cause == Sign::timed_out && progress.is_within_response) {
        cause = Sign::response_lost_before;
    } else if (cause == Sign::timed_out && progress.asked && !is_before(psn, *progress.asked)) {
        cause = Sign::request_lost_before;  // the request that wanted an answer has not come here
    }
    if (awaits_answers) {
        const Duration idle = request.time - progress.previous_time;
        const bool may_be_timer =
            (!naked_up_to_ || !is_before(psn, *naked_up_to_)) &&
            (idle >= kShortestTimeout || !(request.needs_response() || progress.may_have_answers));
        timeouts_.begin({{psn, progress.next},
                         *cause,
                         idle,
                         request.time,
                         cause == Sign::response_lost_after,
                         may_be_timer},
                        note);
    } else {
        timeouts_.close(note);
        if (cause) note(*cause, 1);
        if (cause == Sign::request_lost_before && !is_missing(nak_ ? nak_->psn : psn - 1, progress))
            note(Sign::skipped_in_repeat, 1);
    }
    nak_.reset();
    skipped_.clear();
    const bool was_sent_once = !repeated_up_to_ || !is_before(psn, *repeated_up_to_);
    went_back_to_ = was_sent_once ? std::optional(psn) : std::nullopt;
    repeated_up_to_ = progress.next;
    progress.previous = psn;
}

void Recovery::count_stall(const Digest& request) {
    if (stall_.times == 0 || stall_.psn != request.psn())
        stall_ = {.psn = request.psn(), .since = request.time};
    ++stall_.times;
    stall_.was_naked = stall_.was_naked || nak_;
    stall_.latest = request.time;
}

bool Recovery::on_answer(const Digest& response, const Progress& progress, NoteSign note) {
    const std::uint32_t psn = response.psn();
    const bool is_nak = response.is_nak();
    const std::uint32_t end = is_nak ? psn : psn + 1;
    timeouts_.on_answer(response, note);
    if (nak_ && nak_->is_rnr && is_before(nak_->psn, end)) nak_.reset();
    if (awaited_ && is_before(*awaited_, end)) awaited_.reset();
    if (fill_ && !is_before(end, fill_->top)) end_fill(note);
    if (asked_fill_ && !is_before(end, asked_fill_->top)) {
        end_asked_fill(note);
        skipped_.clear();
    }
    if (overtaking_ && !is_before(end, overtaking_->first + 2) && !is_nak && !repeated_up_to_)
        takes_any_order_ = reordering_depth_ > 0;
    const bool is_rnr = is_nak && response.aeth().is_rnr_nak();
    // The requests behind one that found no buffer are out of sequence for that reason alone.
    const bool is_out_of_sequence =
        is_nak && response.aeth().syndrome == wire::Aeth::kSequenceError && !(nak_ && nak_->is_rnr);
    // A frame that has come before the NAK for it was not sent because of that.
    if (is_out_of_sequence && fill_ && fill_->psns.contains(psn))
        take_as_late(*std::exchange(fill_, std::nullopt), note);
    if (is_rnr || is_out_of_sequence) nak_ = Nak{psn, is_rnr};
    if (is_out_of_sequence) awaited_ = psn;
    if (is_out_of_sequence) naked_up_to_ = progress.next;
    if (stall_.times > 0 && (is_rnr || is_before(stall_.psn, end))) {
        longest_stall_ = std::max(longest_stall_, response.time - stall_.since);
        stall_ = {};
    }
    const Hole* hole = wire::is_acknowledge(response.opcode) ? nullptr : unanswered_.find(psn);
    if (hole == nullptr) return progress.has_acknowledged(psn);
    const bool is_uncertain = hole->is_uncertain;
    unanswered_.fill({psn, psn + 1});
    // After it has gone back, the responses to two sendings may follow each other. But those to
    // the second begin with a first packet.
    const bool is_to_first_sending = psn == went_back_to_ && !wire::begins_message(response.opcode);
    if (repeated_up_to_ && is_before(psn, *repeated_up_to_) && !is_to_first_sending) return false;
    if (is_uncertain || response.has(Digest::kLacksCopy)) return false;
    note(Sign::response_reordered, 1);
    reordering_depth_ = std::max(reordering_depth_, 1U);
    if (!overtaking_) overtaking_ = PsnRange{psn, psn};
    overtaking_->end = progress.next;
    return false;
}

void Recovery::settle(const Progress& progress, NoteSign note) {
    end_fill(note);
    end_asked_fill(note);
    timeouts_.close(note);
    while (!unseen_.empty()) retire_oldest_hole(progress, note);
}

std::optional<Stall> Recovery::stall() const {
    if (stall_.times < 2 || stall_.latest - stall_.since < 2 * longest_stall_) return std::nullopt;
    return stall_;
}

}  // namespace rocegate::analysis
