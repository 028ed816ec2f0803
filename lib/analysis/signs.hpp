#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>

namespace rocegate::analysis {

/// What a requester's PSNs and their answers have shown. "Before" and "after" are relative to the
/// point of capture, in the direction in which the lost frame was going.
enum class Sign : std::uint8_t {
    // These count frames.
    retransmitted,
    reordered,
    response_reordered,
    psn_reused,
    late_or_resent,  // it fills a hole that need not have been one
    doubled,         // it came again at once, with nothing to tell a copy from a retransmission
    // These count gaps.
    missed_by_capture,  // the responder has acknowledged it
    unfilled_gap,
    gap_filled_in_passing,  // by a retransmission that began for another reason

    // These count the times that the requester went back.
    overtaken,          // to a frame that reordering had upset
    late_at_responder,  // to a frame that the responder has had since its NAK
    request_lost_before,
    resent_alone,  // one of those, with nothing to show that the frame was not just late

    resent_unasked,     // one of those, with no NAK to show that the responder lacked the frame
    skipped_in_repeat,  // one of those, for a PSN that only a retransmission has lacked
    request_lost_after,
    response_lost_before,
    response_lost_after,
    repeated_after_ack,  // one of those, for a request that needs only an ACK
    timed_out,           // the request was lost after this point, or its answer before
    interrupted,         // in mid-flow, as for a NAK, but no answers are seen
    early,               // and both sendings were answered
    unanswered,          // and no answer was seen
};

class Signs {
public:
    std::uint32_t& operator[](Sign sign) { return counts_[static_cast<std::size_t>(sign)]; }
    std::uint32_t operator[](Sign sign) const { return counts_[static_cast<std::size_t>(sign)]; }

private:
    std::array<std::uint32_t, static_cast<std::size_t>(Sign::unanswered) + 1> counts_{};
};

/// Takes a sign and how often it was seen. Many signs are known only some frames later.
using NoteSign = absl::FunctionRef<void(Sign, std::uint32_t)>;

}  // namespace rocegate::analysis
