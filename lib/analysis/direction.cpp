#include "analysis/direction.hpp"

#include <utility>

namespace rocegate::analysis {

using wire::Digest;

namespace {

/// IBTA volume 1, table 45: each code from 2 on is about √2 times the one before, and 0 is the
/// last.
Duration rnr_wait_of(wire::Aeth aeth) {
    const unsigned code = (aeth.syndrome & 0x1fU) == 0 ? 32 : aeth.syndrome & 0x1fU;
    return std::chrono::microseconds(code == 1 ? 10 : (code % 2 == 0 ? 10 : 15) << code / 2);
}

}  // namespace

void Direction::pair_with(Direction* other) {
    if (partner != nullptr) {
        partner->partner = nullptr;
        partner->pairing = {};
    }
    if (other != nullptr) other->pair_with(nullptr);
    partner = other;
    if (other != nullptr) other->partner = this;
    pairing = {};
}

void Direction::begin_connection(bool is_by_handshake, Counts& totals) {
    settle_sequence(totals);
    if (stall) stall->has_ended = true;
    sequence = {};
    pair_with(nullptr);
    has_handshake = is_by_handshake;
    has_ended = false;
    segment_size = agreed_mtu = likely_mtu = noted_operations = 0;
    message_so_far.reset();
    ++connections;
}

void Direction::note(Sign sign, std::int64_t times, Counts& totals) {
    const auto amount = static_cast<std::uint64_t>(times);
    signs[sign] += static_cast<std::uint32_t>(amount);
    Direction& answering = partner != nullptr ? *partner : *this;
    switch (sign) {
    case Sign::retransmitted: return count(&Counts::retransmitted, totals, amount);
    case Sign::reordered: return count(&Counts::reordered, totals, amount);
    case Sign::response_reordered: return answering.count(&Counts::reordered, totals, amount);
    case Sign::request_lost_before: return count(&Counts::lost_before, totals, amount);
    case Sign::request_lost_after:
    case Sign::timed_out:
    case Sign::interrupted: return count(&Counts::lost_after, totals, amount);
    case Sign::response_lost_before: return answering.count(&Counts::lost_before, totals, amount);
    case Sign::response_lost_after: return answering.count(&Counts::lost_after, totals, amount);
    default: return;
    }
}

void Direction::settle_sequence(Counts& totals) {
    const std::optional<Stall> last = sequence.settle(noting(totals));
    if (!last) return;
    stall = last;
    stall->largest_acknowledged = sequence.largest_before(last->psn);
    stall->was_paired = partner != nullptr || sequence.has_answers();
}

void Direction::settle(Counts& totals) {
    settle_sequence(totals);
    // A request that is not past the highest counts as retransmitted, unless it is known to be
    // late.
    count(signs[Sign::reordered] > 0 ? &Counts::reordered : &Counts::retransmitted, totals,
          std::exchange(signs[Sign::late_or_resent], 0));
    const auto withdraw = [&](Sign sign) {
        // The direction that was charged with lost answers may have had another partner since.
        if (sign == Sign::response_lost_after &&
            (partner == nullptr || partner->counts.lost_after < signs[sign]))
            return;
        note(sign, -std::int64_t{signs[sign]}, totals);
    };
    // Near the responder, each answer passes before the repeat that has crossed it. Loss would not
    // strike nearly every answer.
    constexpr std::uint64_t kEnoughAsks = 3;
    if (signs[Sign::repeated_after_ack] >= kEnoughAsks && first_asks >= kEnoughAsks &&
        20 * (repeated_asks + 1) >= 19 * first_asks && repeated_asks >= kEnoughAsks &&
        signs[Sign::response_lost_before] + signs[Sign::request_lost_after] +
                signs[Sign::response_reordered] ==
            0)
        signs[Sign::early] += signs[Sign::response_lost_after];
    // A short timer or a rate's delay explains the other timeouts as well.
    const bool is_held_back = slowed > 0 || (partner != nullptr && partner->slowed > 0);
    if (signs[Sign::early] == 0 && !is_held_back) return;
    for (const Sign sign : {Sign::timed_out, Sign::response_lost_after, Sign::interrupted})
        withdraw(sign);
    signs[Sign::unanswered] = signs[Sign::late_at_responder] = 0;
    if (is_held_back) signs[Sign::early] = 0;
}

/// A frame that was dropped and then sent again is among the repeats already.
Volume Direction::delivered() const {
    return {counts.frames - std::min(counts.frames, std::max(repeated.frames, counts.policed)),
            counts.bytes - std::min(counts.bytes, std::max(repeated.bytes, policed_bytes))};
}

std::uint32_t Direction::mtu() const {
    if (partner != nullptr && partner->segment_size != 0) return partner->segment_size;
    return segment_size != 0 ? segment_size : std::max(agreed_mtu, likely_mtu);
}

void Direction::count_faults(const Digest& digest, Counts& totals) {
    if (digest.has(Digest::kHasBadIcrc)) count(&Counts::bad_icrc, totals);
    if (!digest.is_marked()) return;
    count(&Counts::ecn_marked, totals);
    if (!first_mark && digest.payload_size > 0 && !wire::is_acknowledge(digest.opcode))
        first_mark = Mark{digest.time, digest.psn(), digest.operation() != wire::kResponse};
}

void Direction::add_class(const Digest& digest) {
    (digest.payload_size > DataClasses::kLargestControl ? data_classes.bulk : data_classes.small) |=
        std::uint64_t{1} << digest.dscp();
    if (digest.dscp() == 0 && digest.inner_dscp != 0) lost_dscp = digest.inner_dscp;
}

void Direction::amend(const Digest& digest, Counts& totals) {
    if (digest.has(Digest::kIsCopy)) {
        count(&Counts::copies, totals);
        count_faults(digest, totals);
        if (digest.has(Digest::kHasBadIcrc)) note_damaged(digest);
        return;
    }
    if (digest.has(Digest::kSlowedByRate)) {
        ++slowed;
        last_seen = std::max(last_seen, digest.time);
        return;
    }
    count(&Counts::policed, totals);
    policed_bytes += digest.size;
    note_discarded(digest);
}

void Direction::note_discarded(const Digest& digest) {
    Direction* asking = digest.operation() == wire::kResponse ? partner : this;
    if (asking != nullptr && asking->sequence.is_started() &&
        (digest.operation() & (kRequestOperations | wire::kResponse)) != 0)
        asking->sequence.on_discarded(digest);
}

/// A receiver discards a damaged frame. But if most ICRCs are wrong, the capture has changed them.
void Direction::note_damaged(const Digest& digest) {
    if (2 * counts.bad_icrc <= counts.frames + 1) note_discarded(digest);
}

void Direction::add(const Digest& digest, Counts& totals) {
    if (counts.frames == 0) first_seen = digest.time;
    last_seen = std::max(last_seen, digest.time);
    count(&Counts::frames, totals);
    count(&Counts::bytes, totals, digest.size);
    count_faults(digest, totals);
    classes |= std::uint64_t{1} << digest.dscp() | std::uint64_t{1} << digest.inner_dscp;
    hop_limit = digest.hop_limit;
    udp_source_port = digest.udp_source_port;
    has_own_ids = digest.has(Digest::kHasOwnId);
    const wire::Operation operation = digest.operation();
    if (operation == wire::kCongestion) return count(&Counts::cnps, totals);
    transport = digest.opcode & 0xe0U;
    if (qpn == wire::Qpn::cm || operation == wire::kVendor) return;
    if (digest.payload_size > 0 && !wire::is_acknowledge(digest.opcode)) add_class(digest);
    if (operation == wire::kResponse) {
        add_response(digest, totals);
    } else if (wire::is_datagram(digest.opcode)) {
        add_to_message(digest, true);  // its PSNs belong to the sender's QP, whoever receives them
    } else {
        add_request(digest, totals);
    }
    if (!wire::ends_message(digest.opcode)) segment_size = digest.payload_size;
    if (digest.has(Digest::kHasBadIcrc)) [[unlikely]]
        note_damaged(digest);
}

void Direction::add_request(const Digest& request, Counts& totals) {
    if (sequence.is_ended_by(request, mtu())) [[unlikely]]
        begin_connection(false, totals);
    const Sequence::Step step = sequence.on_request(request, mtu(), noting(totals));
    if (step.is_gap) count(&Counts::gaps, totals);
    if (step.is_first_sight) add_to_message(request, step.is_in_order);
    if (step.is_repeat) repeated.add(request);
    if (request.wants_ack() || request.needs_response()) {
        first_asks += step.is_first_sight ? 1 : 0;
        repeated_asks += step.is_first_repeat ? 1 : 0;
    }
}

void Direction::add_to_message(const Digest& request, bool is_in_order) {
    constexpr std::uint32_t kAtomicBytes = 8;
    std::uint64_t bytes = request.payload_size;
    if (request.operation() == wire::kRead) bytes = request.detail;
    if (request.operation() == wire::kAtomic) bytes = kAtomicBytes;
    message_bytes += bytes;
    if (wire::begins_message(request.opcode)) {
        message_so_far = bytes;
    } else if (message_so_far && is_in_order) {
        *message_so_far += bytes;
    } else {
        message_so_far.reset();
    }
    if (!wire::ends_message(request.opcode)) return;
    ++messages;
    if (message_so_far) message_sizes.add(*message_so_far);
    message_so_far.reset();
}

/// Without the requests, only IP IDs tell a late response from one that was asked for again.
void Direction::note_if_late(const Digest& response, Counts& totals) {
    if (wire::is_acknowledge(response.opcode)) return;
    if (latest_response && is_before(response.psn(), latest_response->first) &&
        response.was_sent_before(latest_response->second)) {
        if (!response.has(Digest::kLacksCopy)) count(&Counts::reordered, totals);
        return;
    }
    latest_response = {response.psn(), response.ip_id};
}

void Direction::add_response(const Digest& response, Counts& totals) {
    const wire::Aeth aeth = response.aeth();
    if (response.is_nak() && aeth.is_rnr_nak()) {
        count(&Counts::rnr_naks, totals);
        longest_rnr_wait = std::max(longest_rnr_wait, rnr_wait_of(aeth));
    } else if (response.is_nak()) {
        count(&Counts::naks, totals);
        ++nak_kinds.at(std::min<unsigned>(aeth.syndrome & 0x1fU, kOperation));
    }
    if (partner == nullptr) return note_if_late(response, totals);
    const Sequence::Answer answer =
        partner->sequence.on_response(response, partner->noting(totals));
    if (answer.is_repeat) repeated.add(response);
    if (answer.delay) partner->answer_times.add(answer.delay->count());
    if (std::optional<Mark>& mark = partner->first_mark; mark && !mark->is_acknowledged)
        mark->is_acknowledged = partner->sequence.has_acknowledged(mark->psn);
}

}  // namespace rocegate::analysis
