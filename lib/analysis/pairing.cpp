#include "analysis/pairing.hpp"

#include <infiniband/verbs.h>

#include <bit>

namespace rocegate::analysis {

namespace {

constexpr std::size_t kMostRequesters = 1024;
/// Within this many PSNs, a frame that the capture has missed could make the wrong QP fit alone.
constexpr std::int32_t kNear = 256;
/// A QP that began at a random PSN is hardly ever below this.
constexpr std::uint32_t kLowPsns = 4096;
constexpr unsigned kVotesInCrowd = 4;
constexpr std::uint32_t kAnswersOnTrial = 64;

/// Linux derives a connection's UDP port from its two QP numbers, unless a flow label is given.
std::uint16_t usual_udp_port(wire::Qpn one, wire::Qpn other) {
    std::uint64_t label = std::uint64_t{number(one)} * number(other);
    label ^= label >> 20U;
    label ^= label >> 40U;
    return ibv_flow_label_to_udp_sport(label & 0xfffffU);
}

/// Also drops what the wrong answers have made the two seem to show.
void part(Direction& answering) {
    for (Direction* each : {answering.partner, &answering}) {
        each->sequence.forget_answers();
        each->answer_times = {};
        each->signs[Sign::psn_reused] = 0;
    }
    answering.pair_with(nullptr);
}

}  // namespace

bool Pairing::is_near_start() const {
    return now_ - *start_ < kLongestRoundTrip &&
           (has_begun_midway_ || now_ - first_answer_.value_or(now_) < kUsualRoundTrip);
}

/// The first answers in a capture may be for requests that passed before it began. So may later
/// ones, to a requester that has had to repeat such requests. And for as long as a responder lacks
/// the first request that was seen, it acknowledges the one before.
bool Pairing::may_be_from_before_start(std::uint32_t psn, const Direction& requesting) const {
    const Sequence& requests = requesting.sequence;
    const std::int32_t before = wire::psn_distance(psn, requests.span().first);
    if (before == 1) return true;
    const std::int32_t most_under_way = has_begun_midway_ ? kNear : kNear / 4;
    return (is_near_start() || requests.has_begun_midway()) && before > 0 &&
           before <= most_under_way;
}

void Pairing::offer(Direction& requesting) {
    if (requesting.has_handshake) return;
    Requesters& requesters = requesters_[requesting.hosts];
    std::erase(requesters, &requesting);
    // A QP that begins at the same PSN as the paired one is most likely a new connection.
    const auto is_rival = [&](const Direction& paired) {
        const std::uint32_t psn = paired.partner->pairing.first_psn;
        const std::uint32_t first = requesting.sequence.span().first;
        const std::int32_t distance = std::abs(wire::psn_distance(psn, first));
        return has_begun_midway_ ? distance <= kNear
                                 : distance <= kNear / 4 && first != paired.sequence.span().first;
    };
    for (std::size_t i = 0; i < requesters.size() && is_near_start(); ++i) {
        Direction* answering = requesters[i]->partner;
        if (answering != nullptr && answering->pairing.is_on_trial && is_rival(*requesters[i]))
            part(*answering);
    }
    if (requesters.size() == kMostRequesters) {
        const auto paired = std::ranges::find_if(requesters, &Direction::partner);
        requesters.erase(paired != requesters.end() ? paired : requesters.begin());
    }
    requesters.push_back(&requesting);
}

void Pairing::forget(Direction& direction) {
    direction.pair_with(nullptr);
    const auto entry = requesters_.find(direction.hosts);
    if (entry == requesters_.end()) return;
    std::erase(entry->second, &direction);
    if (entry->second.empty()) requesters_.erase(entry);
}

/// QPs that begin at 0 go through the same PSNs. Unless the capture has seen each of them begin, an
/// answer that fits one may as well be for requests of another that it has missed.
bool Pairing::can_go_by_psn(const Requesters& requesters, std::uint32_t psn) const {
    const auto is_seen_from_zero = [](const Direction* each) {
        return each->sequence.span().first == 0 && !each->sequence.has_begun_midway();
    };
    const auto is_near = [&](const Direction* each) {
        return std::abs(wire::psn_distance(each->sequence.span().end, psn)) <= kNear;
    };
    if (psn >= kLowPsns && std::ranges::count_if(requesters, is_near) < 2) return true;
    return !has_begun_midway_ && std::ranges::all_of(requesters, is_seen_from_zero);
}

Pairing::Fit Pairing::fit_of(const Requesters& requesters, const Direction& answering,
                             const wire::Digest& response) const {
    const std::uint32_t psn = response.psn();
    Fit fit;
    unsigned by_port = 0;
    for (Direction* each : requesters) {
        if (each->partner != nullptr || each == &answering) continue;
        if (!each->sequence.could_be_answered_by(psn)) {
            fit.count += may_be_from_before_start(psn, *each) ? 2 : 0;
            const std::int32_t ahead = wire::psn_distance(each->sequence.span().end, psn);
            fit.is_crowded = fit.is_crowded || (ahead >= 0 && ahead < kNear);
            continue;
        }
        ++fit.count;
        fit.last = each;
        if (response.udp_source_port == usual_udp_port(each->qpn, answering.qpn))
            fit.by_port = by_port++ == 0 ? each : nullptr;
        if (!wire::ends_message(response.opcode)) each->likely_mtu = response.payload_size;
        each->sequence.on_possible_response(response);
    }
    return fit;
}

void Pairing::search(Direction& answering, const wire::Digest& response, Shares& shares) {
    if (!first_answer_) first_answer_ = now_;
    PairingState& state = answering.pairing;
    // Ever more rarely, since the other direction may not be there at all.
    const bool shows_mtu = answering.segment_size == 0 && !wire::ends_message(response.opcode);
    const std::uint32_t tries = ++state.answers;
    if (tries > 16 && !std::has_single_bit(tries) && tries % 1024 != 0 && state.votes == 0 &&
        !response.is_nak() && !shows_mtu)
        return;
    const auto entry = requesters_.find(answering.hosts.reversed());
    if (entry != requesters_.end() &&
        !shares.may_search(answering.owner, entry->second.size(), now_))
        return;
    const Fit fit = entry != requesters_.end() ? fit_of(entry->second, answering, response) : Fit{};
    has_begun_midway_ =
        has_begun_midway_ || (fit.last == nullptr && now_ - *start_ < kLongestRoundTrip);
    if (fit.by_port != nullptr) return answering.pair_with(fit.by_port);
    // Most NICs use one UDP port for both directions of a connection.
    if (fit.count != 1 || fit.last->sequence.is_at_odds_with(response) ||
        (fit.last->udp_source_port != response.udp_source_port &&
         !can_go_by_psn(entry->second, response.psn()))) {
        state.votes = 0;
        return;
    }
    if (std::exchange(state.favourite, fit.last->qpn) != fit.last->qpn) state.votes = 0;
    if (wire::ends_message(response.opcode) || state.votes == 0) ++state.votes;
    if (fit.is_crowded && state.votes < kVotesInCrowd) return;
    answering.pair_with(fit.last);
    state = {.first_psn = response.psn(), .is_on_trial = !fit.is_crowded || is_near_start()};
}

/// Parts the two again if an answer is of the wrong kind, or fits another QP instead.
void Pairing::check(Direction& answering, const wire::Digest& response, Shares& shares) {
    if (++answering.pairing.answers == kAnswersOnTrial) answering.pairing.is_on_trial = false;
    if (const Sequence& requests = answering.partner->sequence;
        requests.could_be_answered_by(response.psn())) {
        if (requests.is_at_odds_with(response)) part(answering);
        return;
    }
    const auto entry = requesters_.find(answering.hosts.reversed());
    if (entry == requesters_.end() ||
        !shares.may_search(answering.owner, entry->second.size(), now_) ||
        fit_of(entry->second, answering, response).last == nullptr)
        return;
    part(answering);
}

}  // namespace rocegate::analysis
