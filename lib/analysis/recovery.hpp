#pragma once

#include "analysis/timeouts.hpp"

namespace rocegate::analysis {

/// A requester has gone back to one PSN, and nothing has acknowledged it since.
struct Stall {
    std::uint32_t psn = 0;
    std::uint32_t times = 0;
    std::uint32_t size = 0;  // of the largest packet up to the first that asks for an answer
    bool is_size_known = false;
    std::uint32_t largest_acknowledged = 0;
    bool was_naked = false;
    bool was_paired = false;
    bool has_ended = false;  // and another connection has the QP number
    Time since;
    Time latest;
};

/// How far a requester and its answers have come. Each PSN is the one behind the last such frame.
struct Progress {
    std::uint32_t first = 0;     // the lowest request itself
    std::uint32_t next = 0;      // the highest request
    std::uint32_t previous = 0;  // the latest request
    Time previous_time;
    std::optional<std::uint32_t> asked;  // the latest request that wants an answer
    std::optional<std::uint32_t> acknowledged;
    bool is_within_response = false;
    bool may_have_answers = false;  // that could not be paired with it

    bool has_acknowledged(std::uint32_t psn) const {
        return acknowledged && is_before(psn, *acknowledged);
    }
};

/// Explains the frames of one requester that do not come in the order of their PSNs. A healthy QP
/// needs none of this state.
class Recovery {
public:
    /// Takes a request whose PSN is past the highest, before `progress` has moved.
    void on_new(const wire::Digest& request, const Progress& progress, NoteSign note);
    /// Takes any other request. `psns` has those that it must have used. Returns whether it has
    /// passed here before.
    bool on_earlier(const wire::Digest& request, PsnRange psns, bool may_be_longer,
                    Progress& progress, NoteSign note);
    /// Takes an answer, before `progress` has moved. Returns whether its PSN was answered before.
    bool on_answer(const wire::Digest& response, const Progress& progress, NoteSign note);

    bool has_had_nak() const { return nak_ || naked_up_to_; }
    void add_unseen(const Hole& hole, const Progress& progress, NoteSign note);
    /// The MTU shows which PSNs have belonged to READs, and were never missing.
    void on_mtu(std::uint32_t mtu) { unseen_.drop_reads(mtu); }
    /// Responses to these PSNs were passed over, if there are any.
    void add_unanswered(const Hole& hole) { unanswered_.add(hole); }

    /// An RNR NAK may have been for this requester, or for another with such PSNs.
    void on_possible_rnr_nak(std::uint32_t psn) { nak_ = Nak{psn, true}; }
    /// The request or answer is damaged, or the gateway has dropped it.
    void on_discarded(const wire::Digest& frame);

    /// Judges all that is still open, as if no more frames would come.
    void settle(const Progress& progress, NoteSign note);
    /// If it has lasted longer than any that ended.
    std::optional<Stall> stall() const;

private:
    struct Nak {
        std::uint32_t psn;
        bool is_rnr;
    };
    /// Frames that have filled holes. The frames after them show whether they were late, or were
    /// sent again: go-back-N then repeats the PSNs behind the hole too.
    struct Fill {
        PsnRange psns;
        std::uint32_t frames = 0;
        std::uint32_t top = 0;     // the highest PSN at that time
        bool is_proof = true;      // that the PSN had not passed here before
        bool is_old_copy = false;  // of a frame that passed before the capture began
    };

    void fill(const wire::Digest& request, PsnRange psns, const Hole& hole,
              const Progress& progress, NoteSign note);
    void end_fill(NoteSign note);
    void end_resent_fill(const Progress& progress, NoteSign note);
    void take_as_late(const Fill& fill, NoteSign note);
    void take_as_resent(const Fill& fill, bool was_naked, NoteSign note);
    void end_asked_fill(NoteSign note);
    void go_back(const wire::Digest& request, Progress& progress, NoteSign note);
    std::optional<Sign> cause_of_going_back(const wire::Digest& request,
                                            const Progress& progress) const;
    std::optional<Sign> cause_without_nak(const wire::Digest& request, const Progress& progress,
                                          bool is_prompt) const;
    bool was_discarded(std::uint32_t psn, const Progress& progress) const;
    bool is_missing(std::uint32_t psn, const Progress& progress) const;
    void count_stall(const wire::Digest& request);
    void retire_oldest_hole(const Progress& progress, NoteSign note);

    Holes unseen_;
    Holes skipped_;  // since it last went back
    Holes unanswered_;
    Holes discarded_;
    std::optional<Nak> nak_;                // until the requester has gone back
    std::optional<std::uint32_t> awaited_;  // the PSN of a sequence NAK, until it is acknowledged
    std::optional<Fill> fill_;
    /// A fill that a NAK had asked for, with no repeats behind it.
    std::optional<Fill> asked_fill_;
    /// A responder that takes only the next PSN has discarded these.
    std::optional<PsnRange> overtaking_;
    // The highest PSNs at the latest go-back, at the latest sequence NAK, and among the discarded.
    std::optional<std::uint32_t> repeated_up_to_;
    std::optional<std::uint32_t> naked_up_to_;
    std::optional<std::uint32_t> discarded_up_to_;
    std::optional<std::uint32_t> resume_at_;  // behind the repeat that a late one has interrupted
    std::optional<std::uint32_t> went_back_to_;  // unless it had repeated that PSN before
    std::uint32_t reordering_depth_ = 0;
    bool takes_any_order_ = false;  // the responder
    bool is_repeating_ = false;
    bool has_only_damaged_requests_ = true;  // among the discarded

    Timeouts timeouts_;
    Stall stall_;
    Duration longest_stall_{};
};

}  // namespace rocegate::analysis
