#include "analysis/timeouts.hpp"

#include <utility>

namespace rocegate::analysis {

void Timeouts::begin(const GoBack& go_back, NoteSign note) {
    const std::uint32_t psn = go_back.outstanding.first;
    if (latest_ && latest_->first.outstanding.first != psn) {
        close(earlier_, note);
        // If the two overlap, an answer could belong to either.
        if (is_before(psn, latest_->first.outstanding.end)) close(latest_, note);
        earlier_ = std::exchange(latest_, std::nullopt);
    }
    if (!latest_) latest_ = Episode{go_back};
    Episode& episode = *latest_;
    ++episode.sendings;
    if (episode.first.cause == Sign::interrupted) episode.first.cause = go_back.cause;
    episode.first.outstanding.end = go_back.outstanding.end;
    episode.requests = episode.asking_requests = episode.answers = 0;
    episode.last_sending = go_back.time;
}

void Timeouts::on_repeat(const wire::Digest& request) {
    if (!latest_) return;
    ++latest_->requests;
    latest_->asking_requests += request.wants_ack() || request.needs_response() ? 1 : 0;
    latest_->last_request = request.time;
}

/// Some responders acknowledge every duplicate, asked or not. Those answers come close together,
/// whereas the answers to two sendings are as far apart as the sendings.
void Timeouts::Episode::count_answer(Time now) {
    if (answers++ == 0) first_answer = now;
    const bool is_spread = now - first_answer > last_request - last_sending + first.idle / 2;
    is_early = is_early || answers > requests || (answers > asking_requests && is_spread);
}

void Timeouts::on_answer(const wire::Digest& response, NoteSign note) {
    for (std::optional<Episode>* each : {&earlier_, &latest_}) {
        if (!*each || is_before(response.psn(), (*each)->first.outstanding.first)) continue;
        Episode& episode = **each;
        episode.first.is_answered = true;
        // Answers keep their order, so none is left to come for the requests before this one.
        if (!episode.first.outstanding.contains(response.psn())) {
            close(*each, note);
        } else if (wire::ends_message(response.opcode) && !response.is_nak()) {
            episode.count_answer(response.time);
        }
    }
}

void Timeouts::close(NoteSign note) {
    close(earlier_, note);
    close(latest_, note);
}

void Timeouts::close(std::optional<Episode>& episode, NoteSign note) {
    if (!episode) return;
    Sign sign = episode->first.cause;
    if (episode->is_early && episode->first.may_be_timer) {
        sign = Sign::early;
    } else if (episode->first.is_answered) {
        if (sign == Sign::interrupted) sign = Sign::timed_out;
    } else if (sign != Sign::interrupted) {
        sign = Sign::unanswered;
    }
    note(sign, episode->sendings);
    episode.reset();
}

}  // namespace rocegate::analysis
