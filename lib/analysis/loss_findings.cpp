// The conclusions that rest on PSNs.

#include "analysis/wording.hpp"

namespace rocegate::analysis {

namespace {

/// Of the requests whose answers go in this direction.
std::uint32_t sign_of_partner(const Direction& direction, Sign sign) {
    return direction.partner != nullptr ? direction.partner->signs[sign] : 0;
}

/// A mirror with a long queue has every request again, and every answer.
bool is_nearly_all_repeated(const Direction& direction) {
    return direction.repeated_asks > 1 && 4 * direction.repeated_asks >= 3 * direction.first_asks;
}

}  // namespace

/// If a retransmission comes before the copy of the first sending, the two change places. With no
/// answers, or in a capture no longer than a queue, the mirror itself may go unnoticed.
void Findings::name_copies(const Direction& direction, Finding& finding) const {
    if (direction.has_own_ids) return;
    const HostPairTotals* back = reverse_of(direction);
    const bool is_mirrored =
        between_.at(direction.hosts).has_copies || (back != nullptr && back->has_copies);
    const Direction* peer = direction.partner;
    const bool has_repeats =
        direction.repeated.frames + (peer != nullptr ? peer->repeated.frames : 0) > 0;
    const bool is_blind = direction.sequence.is_started() && !direction.sequence.has_answers();
    const bool is_short = direction.last_seen - direction.first_seen < std::chrono::milliseconds(1);
    const bool is_doubled =
        is_nearly_all_repeated(direction) || (peer != nullptr && is_nearly_all_repeated(*peer));
    if (is_mirrored ? has_repeats || direction.counts.reordered > 0
                    : is_doubled || (is_blind && (has_repeats || is_short)))
        finding.or_else("copies", "Without IP IDs, a mirror's copies can look the same.");
}

/// What else has been seen between the same hosts may also be behind a retransmission.
void Findings::name_rivals(const Direction& direction, Finding& finding) const {
    const auto is_seen = [&](bool HostPairTotals::*what) {
        const HostPairTotals* back = reverse_of(direction);
        return between_.at(direction.hosts).*what || (back != nullptr && back->*what);
    };
    if (is_seen(&HostPairTotals::has_reordering))
        finding.or_else("reordering", "Or they were only late, since frames are reordered here.");
    if (is_seen(&HostPairTotals::has_capture_gaps) || direction.signs[Sign::unfilled_gap] > 0)
        finding.or_else("capture_gaps", "Frames that the capture misses can look the same.");
    name_copies(direction, finding);
    if (finding.kind != "loss_after" || direction.signs[Sign::request_lost_after] > 0) return;
    if (is_seen(&HostPairTotals::has_early_timer))
        finding.or_else("early_retransmission", "Or the timer is too short, as for other QPs.");
    if (is_seen(&HostPairTotals::has_rnr_naks))
        finding.or_else("no_receive_buffers", "Or an RNR NAK was not captured.");
}

/// Returns whether the stall has got a conclusion.
bool Findings::add_stall(const Direction& direction, Conclusions& out) const {
    constexpr std::uint32_t kFitsAnyLink = 1024;

    const HostPairTotals* back = reverse_of(direction);
    if (!direction.stall || back == nullptr) return false;
    // A responder that has sent a fatal NAK answers no more.
    if (const Direction* peer = direction.partner;
        peer != nullptr && peer->counts.naks > peer->nak_kinds[Direction::kSequence])
        return true;
    const Stall& stall = *direction.stall;
    const bool is_host_silent = back->last_seen < stall.since;
    // Other QPs' answers may be this one's, unless there are none at all.
    if (!stall.was_paired && !is_host_silent) return false;
    const bool may_be_too_large = (stall.times > 2 || !stall.was_naked) &&
                                  stall.size > std::max(kFitsAnyLink, stall.largest_acknowledged);
    const bool is_alive = stall.was_naked || (!is_host_silent && !stall.has_ended);
    if (may_be_too_large) {
        Finding& finding = out.add("mtu_mismatch", stall.times,
                                   "{0} repeated a packet of {2} bytes {3}, and {1} has never "
                                   "acknowledged one so large{4}. "
                                   "A link after this point may have a smaller MTU.",
                                   stall.size, times(stall.times),
                                   is_alive ? ", though its frames still come" : "");
        if (!stall.was_naked) finding.or_else("peer_silent", "Or the peer or its QP is gone.");
        if (is_alive) return true;
    }
    // The peer may be waiting for a frame that never came here.
    if (stall.was_naked || (!stall.was_paired && back->unpaired_sequence_naks > 0))
        return may_be_too_large;
    const bool was_as_large = stall.size > 0 && stall.size <= stall.largest_acknowledged;
    Finding& finding = out.add(
        "peer_silent", stall.times,
        "{1} has stopped answering {0}, which repeated PSN {2} {3} over {4} in vain{5}. {6}",
        stall.psn, times(stall.times), text_of(stall.latest - stall.since),
        was_as_large ? ", though packets of that size were acknowledged before" : "",
        is_alive ? "Its other frames still come, so the QP was closed, or its path is broken."
                 : "It is down or has closed the QP, or the way beyond this point is broken.");
    if (may_be_too_large) finding.or_else("mtu_mismatch", "Or the packet is too large for a link.");
    if (direction.signs[Sign::unfilled_gap] > 0)
        finding.or_else("loss_before", "Or it waits for frames that never come here.");
    return true;
}

void Findings::add_loss_before(const Direction& direction, Conclusions& out) const {
    const Counts& counts = direction.counts;
    if (counts.lost_before > 0) {
        Finding& finding =
            out.add("loss_before", counts.lost_before,
                    "Frames from {0} to {1} were lost before this point: a retransmission began "
                    "{2} with a PSN that had not come here.",
                    times(counts.lost_before));

        if (direction.signs[Sign::skipped_in_repeat] == counts.lost_before) {
            finding.or_else("reordering",
                            "Only a retransmission lacked it, so it may just have been late, or "
                            "the capture may have missed or doubled frames.");
            finding.alternatives.insert(finding.alternatives.end(), {"capture_gaps", "copies"});
        }
        const bool is_of_responses =
            sign_of_partner(direction, Sign::response_lost_before) == counts.lost_before;
        if (is_of_responses &&
            (direction.partner->signs[Sign::early] > 0 ||
             direction.partner->signs[Sign::response_lost_after] > 2 * counts.lost_before ||
             direction.partner->answer_times.count == 0))
            finding.or_else("early_retransmission",
                            "Or the requester's timer alone made it go back.");
        if (!is_of_responses && counts.gaps == 0 && between_.at(direction.hosts).has_early_timer)
            finding.or_else("early_retransmission",
                            "No PSN was passed over, so the short timer alone may be the cause.");
        // Of many late responses, some would have come before the requester went back.
        if (is_of_responses && counts.lost_before <= 2)
            finding.or_else("reordering", "Or the response was only late.");
        const HostPairTotals* back = reverse_of(direction);
        const bool is_timer_enough = back != nullptr && back->sequence_naks == 0 &&
                                     !is_of_responses && direction.answer_times.count == 0;
        if (direction.signs[Sign::resent_unasked] == counts.lost_before || is_timer_enough)
            finding.or_else("capture_gaps",
                            "No NAK asked for it, so only the capture may have missed it.");
        // A requester that gets a NAK and then the late frame's ACK goes back to the frame behind.
        const bool is_blind = !is_of_responses && !direction.sequence.has_answers();
        if (direction.signs[Sign::resent_alone] == counts.lost_before ||
            (is_blind && counts.lost_before <= 2))
            finding.or_else("reordering", "Or that frame was only late.");
        name_rivals(direction, finding);
    }
    if (const std::uint32_t gaps = direction.signs[Sign::missed_by_capture]) {
        out.add("capture_gaps", gaps,
                "The capture has missed frames from {0} to {1}, or they took another path: {1} "
                "acknowledged the PSNs of {2}.",
                number_of(gaps, "gap"));
    } else if (const std::uint32_t open = direction.signs[Sign::unfilled_gap] +
                                          direction.signs[Sign::gap_filled_in_passing];
               open > 0 && counts.lost_before == 0) {
        Finding& finding = out.add(
            "gaps", open,
            "Frames from {0} to {1} were lost before this point, or by the capture: no answer "
            "shows which, for {2} in their PSNs.",
            number_of(open, "gap"));
        finding.alternatives = {"loss_before", "capture_gaps"};
        if (between_.at(direction.hosts).has_reordering)
            finding.or_else("reordering",
                            "Or they were only late, since frames are reordered here.");
    }
}

void Findings::add_loss_after(const Direction& direction, Conclusions& out) const {
    const std::uint64_t lost = direction.counts.lost_after;
    if (lost == 0) return;
    const Signs& signs = direction.signs;
    Finding& finding =
        out.add("loss_after", lost,
                "Frames from {0} to {1} were lost after this point: a retransmission began {2} "
                "with a PSN that had already passed here.",
                times(lost));
    if (signs[Sign::request_lost_after] > 0) {
        finding.or_else("reordering", "Frames that are reordered after this point look the same.");
    } else if (signs[Sign::interrupted] > 0) {
        finding.or_else("no_receive_buffers",
                        "No answers were seen, so an RNR NAK, reordering or a short timer may "
                        "also be the cause.");
        finding.alternatives.insert(finding.alternatives.end(),
                                    {"reordering", "early_retransmission"});

    } else if (signs[Sign::timed_out] > 0) {
        finding.or_else("loss_before", "Or their answers were lost before they came back here.");
        if (direction.answer_times.count == 0)
            finding.or_else("early_retransmission",
                            "Or the timer is too short, since it ran out for every request.");
    } else {
        finding.or_else("early_retransmission",
                        "Or the requester's timer ran out while these answers were on their way.");
        if (direction.data_classes.main() != 0)
            finding.or_else("reordering",
                            "Responses that are reordered after this point look the same.");
    }
    name_rivals(direction, finding);
}

void Findings::add_unplaced_loss(const Direction& direction, Conclusions& out) const {
    const std::uint32_t naks = direction.nak_kinds[Direction::kSequence];
    if (naks == 0) return;
    const HostPairTotals* back = reverse_of(direction);
    const Direction* asking = direction.partner;
    const bool is_explained =
        asking != nullptr
            ? asking->counts.lost_before + asking->counts.lost_after +
                          asking->signs[Sign::overtaken] + asking->signs[Sign::late_at_responder] >
                      0 ||
                  asking->is_limited() || asking->counts.bad_icrc >= naks
            : back != nullptr &&
                  (back->placed_losses > 0 || back->is_limited || back->damaged >= naks);
    // Some responders answer the requests behind one that found no buffer with such a NAK.
    if (is_explained || direction.counts.rnr_naks >= naks) return;
    out.add("loss", naks,
            "Frames from {1} to {0} were lost: {0} sent {2} for a PSN sequence error. No "
            "retransmission was seen that would show where.",
            number_of(naks, "NAK"))
        .or_else("reordering", "They may also have come out of order.");
}

void Findings::add_repeats(const Direction& direction, bool has_stalled, Conclusions& out) const {
    const Signs& signs = direction.signs;
    if (const std::uint32_t early = signs[Sign::early]) {
        Finding& finding = out.add(
            "early_retransmission", early,
            "{0} repeated requests to {1} {2} although nothing was lost: the first sending was "
            "answered too. Its retransmission timer is shorter than the round trip.",
            times(early));
        name_copies(direction, finding);
    }
    if (const std::uint32_t reused = signs[Sign::psn_reused]) {
        out.add("psn_reused", reused,
                "{0} gave {2} to {1} a PSN that another request had used, so {1} takes them for "
                "duplicates. A READ uses one PSN for each packet of its response.",
                number_of(reused, "request"));
    }
    if (direction.counts.copies > 0) {
        out.add("copies", direction.counts.copies,
                "The capture has {2} from {0} to {1} again, as when a mirror copies both ways in "
                "and out, or several interfaces are captured. Each frame counts once.",
                number_of(direction.counts.copies, "frame"));
    } else if (const std::uint32_t doubled = signs[Sign::doubled]) {
        out.add("copies", doubled,
                "{2} from {0} to {1} came again within 50 µs, as from a mirror or a loop.",
                number_of(doubled, "frame"))
            .or_else("retransmission", "They may be retransmissions, and count as such.");
    }
    const HostPairTotals* back = reverse_of(direction);
    if (signs[Sign::unanswered] == 0 || has_stalled || direction.counts.lost_after > 0 ||
        (direction.partner == nullptr && back != nullptr && back->unpaired_rnr_naks > 0))
        return;
    Finding& finding = out.add(
        "retransmission", signs[Sign::unanswered],
        "{0} went back {2} to repeat requests to {1}, and no answer shows why. Frames were lost or "
        "reordered, the peer is silent or has no buffer, or the timer is too short.",
        times(signs[Sign::unanswered]));
    finding.alternatives = {"loss", "reordering", "peer_silent", "no_receive_buffers",
                            "early_retransmission"};
    name_copies(direction, finding);
}

void Findings::add_order(const Direction& direction, Conclusions& out) const {
    const std::uint64_t late = direction.counts.reordered;
    if (const std::uint32_t naks = direction.signs[Sign::late_at_responder];
        naks > 0 && late == 0) {
        Finding& finding = out.add(
            "reordering", naks,
            "Frames from {0} reached {1} out of order: {2}, {1} asked for a frame that was only "
            "late, and it was sent again.",
            times(naks));
        name_copies(direction, finding);
    }
    if (late == 0) return;
    const std::uint32_t went_back = direction.signs[Sign::reordered] > 0
                                        ? direction.signs[Sign::overtaken]
                                        : sign_of_partner(direction, Sign::overtaken);
    Finding& finding =
        out.add("reordering", late,
                "{2} from {0} to {1} came here after a later one, as when packets are sprayed over "
                "several paths. That is neither loss nor retransmission.",
                number_of(late, "frame"));
    name_copies(direction, finding);
    const Direction* asking = direction.signs[Sign::reordered] == 0 ? direction.partner : nullptr;
    if (asking != nullptr &&
        (asking->signs[Sign::early] > 0 || asking->sequence.has_begun_midway() ||
         2 * asking->repeated_asks > asking->first_asks))
        finding.or_else("early_retransmission",
                        "Or they answer requests that were repeated too soon.");
    if (went_back > 0) {
        finding.evidence += fmt::format(
            " But the requester went back {}, so the receiver needs them in order, or some were "
            "lost as well.",
            times(went_back));
    }
}

}  // namespace rocegate::analysis
