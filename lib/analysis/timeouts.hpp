#pragma once

#include <optional>

#include "analysis/holes.hpp"
#include "analysis/signs.hpp"
#include "wire/digest.hpp"

namespace rocegate::analysis {

/// Judges the times that a requester has gone back without a NAK, by the answers that follow. If
/// there are more answers than its last sending can have drawn, an earlier one had arrived too.
class Timeouts {
public:
    struct GoBack {
        PsnRange outstanding;
        Sign cause;     // if only the last sending is answered
        Duration idle;  // since the request before
        Time time;
        bool is_answered;   // already
        bool may_be_timer;  // and not the late effect of a NAK or of a lost response
    };

    bool empty() const { return !latest_ && !earlier_; }
    void begin(const GoBack& go_back, NoteSign note);
    void on_repeat(const wire::Digest& request);
    void on_answer(const wire::Digest& response, NoteSign note);
    /// Judges them by what has been seen so far.
    void close(NoteSign note);

private:
    /// One or more sendings from the same PSN on.
    struct Episode {
        GoBack first;
        std::uint32_t sendings = 0;
        bool is_early = false;
        // Since the last sending began.
        std::uint32_t requests = 0;
        std::uint32_t asking_requests = 0;
        std::uint32_t answers = 0;
        Time last_sending;
        Time last_request;
        Time first_answer;

        void count_answer(Time now);
    };

    static void close(std::optional<Episode>& episode, NoteSign note);

    std::optional<Episode> latest_;
    /// Its last answers come just as the timer runs out for the next requests.
    std::optional<Episode> earlier_;
};

}  // namespace rocegate::analysis
