#pragma once

#include "analysis/psn_uses.hpp"
#include "analysis/recovery.hpp"
#include "base/lazy.hpp"

namespace rocegate::analysis {

/// Follows the PSNs of one requester on a connected QP, and the answers to them.
class Sequence {
public:
    struct Step {
        bool is_gap = false;
        bool is_in_order = false;
        bool is_first_sight = true;
        bool is_repeat = false;
        bool is_first_repeat = false;
    };
    struct Answer {
        bool is_repeat = false;
        std::optional<Duration> delay;
    };

    bool is_started() const { return is_started_; }
    /// Whether the request is the first of another connection with the same QP number. `mtu` is 0
    /// if it is not known.
    bool is_ended_by(const wire::Digest& request, std::uint32_t mtu);
    /// To be called after is_ended_by().
    Step on_request(const wire::Digest& request, std::uint32_t mtu, NoteSign note);
    Answer on_response(const wire::Digest& response, NoteSign note);
    /// Takes a response that may be for these requests, or for those of another QP.
    void on_possible_response(const wire::Digest& response) {
        progress_.may_have_answers = true;
        if (response.is_nak() && response.aeth().is_rnr_nak())
            recovery_.get().on_possible_rnr_nak(response.psn());
    }
    void on_discarded(const wire::Digest& frame) { recovery_.get().on_discarded(frame); }
    /// They have turned out to be for another QP.
    void forget_answers() {
        progress_.acknowledged.reset();
        largest_acknowledged_ = 0;
    }
    /// Judges all that is still open, as if no more frames would come.
    std::optional<Stall> settle(NoteSign note);

    /// The PSNs of the requests that have come here, or that were passed over.
    PsnRange span() const { return {progress_.first, progress_.next}; }
    /// Whether a response with this PSN could be for one of those.
    bool could_be_answered_by(std::uint32_t psn) const;
    /// Whether the requester has gone back to a PSN from before the capture began.
    bool has_begun_midway() const { return has_begun_midway_; }
    /// Whether it is the response to a READ or an atomic, and the request with its PSN was neither.
    bool is_at_odds_with(const wire::Digest& response) const {
        return !wire::is_acknowledge(response.opcode) &&
               ((!responses_due_ && !has_late_read_) || (wire::begins_message(response.opcode) &&
                                                         uses_.is_other_than_read(response.psn())));
    }
    bool has_answers() const { return progress_.acknowledged.has_value(); }
    bool has_acknowledged(std::uint32_t psn) const { return progress_.has_acknowledged(psn); }
    /// The largest payload that the responder has taken, if it has all before this PSN.
    std::uint32_t largest_before(std::uint32_t psn) const {
        return is_before(largest_psn_, psn) ? largest_ : largest_acknowledged_;
    }

private:
    std::uint32_t mtu_for(std::uint32_t bytes, std::uint32_t mtu) const;
    void note_size(const wire::Digest& digest);
    void settle_read(const wire::Digest& next, std::uint32_t mtu);
    Step on_new(const wire::Digest& request, std::uint32_t psns, NoteSign note);
    Step on_earlier(const wire::Digest& request, std::uint32_t mtu, NoteSign note);

    Progress progress_;
    std::uint32_t previous_psn_ = 0;
    std::uint16_t previous_ip_id_ = 0;
    bool is_started_ = false;
    bool is_previous_end_known_ = true;
    bool has_only_last_copies_ = true;
    bool has_begun_midway_ = false;
    bool is_read_end_known_ = false;
    bool has_late_read_ = false;  // or an atomic, that was not past the highest PSN
    bool was_previous_repeated_ = false;
    std::uint16_t least_mtu_ = 256;  // by the payloads so far
    /// The length of the READ at the top, which takes as many PSNs as the MTU makes of it.
    std::optional<std::uint32_t> read_bytes_;
    /// Behind the latest request that needs a response of its own.
    std::optional<std::uint32_t> responses_due_;
    std::optional<std::uint32_t> highest_repeat_;
    std::optional<std::uint32_t> timed_;
    Time timed_at_;
    std::uint32_t largest_psn_ = 0;
    std::uint16_t largest_ = 0;
    std::uint16_t largest_acknowledged_ = 0;
    std::optional<Hole> doubtful_;  // taken to belong to that READ, by the request now at hand
    PsnUses uses_;
    Lazy<Recovery> recovery_;
};

}  // namespace rocegate::analysis
