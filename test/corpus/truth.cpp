#include "test/corpus/truth.hpp"

#include <algorithm>

namespace rocegate::corpus {

namespace {

bool is_request(const Transit& transit) {
    return transit.sender == kClient && transit.opcode != wire::kOpcodeCnp;
}

bool is_answer(const Transit& transit) {
    return transit.sender == kServer && !transit.is_pause && transit.opcode != wire::kOpcodeCnp;
}

bool is_rnr_nak(const Transit& transit) {
    return wire::Aeth{transit.syndrome}.is_rnr_nak();
}

bool is_of_same_qp(const Transit& one, const Transit& other) {
    return one.flow == other.flow && !one.is_pause && !other.is_pause;
}

}  // namespace

bool Truth::holds(std::string_view kind, Side sender, Side point,
                  std::optional<std::uint32_t> flow) const {
    const auto has = [&](auto test) {
        return any([&](const Transit& each) {
            return each.flow == flow.value_or(each.flow) && !each.is_pause && test(each);
        });
    };
    const auto has_lost = [&](Side side) {
        return has([&](const Transit& each) {
            return each.sender == side && each.is_lost && !each.is_policed;
        });
    };
    // A receiver discards a damaged frame, which is then lost after every point.
    const bool is_discarded = has([&](const Transit& each) { return each.is_damaged; });
    if (kind == "loss_before") return point != sender && has_lost(sender);
    if (kind == "loss_after")
        return (point == sender && has_lost(sender)) || (sender == kClient && is_discarded);
    if (kind == "loss") return has_lost(kClient) || has_lost(kServer) || is_discarded;
    if (kind == "copies") return scenario_.copies > 1 || scenario_.has_two_points;
    if (kind == "reordering")
        return scenario_.has(Fault::spraying) || scenario_.has(Fault::overtaking);
    if (kind == "congestion") return has([](const Transit& each) { return each.is_marked; });
    if (kind == "peer_silent") return has([](const Transit& each) { return each.is_ignored; });
    if (kind == "no_receive_buffers") return has(is_rnr_nak);
    for (const auto& [name, fault] : {std::pair("early_retransmission", Fault::short_timer),
                                      {"psn_reused", Fault::reused_psn},
                                      {"pause", Fault::pause},
                                      {"marks_without_cnps", Fault::no_cnps},
                                      {"damage", Fault::damage},
                                      {"capture_gaps", Fault::lossy_capture},
                                      {"mtu_mismatch", Fault::small_link},
                                      {"wrong_class", Fault::wrong_class},
                                      {"access_error", Fault::wrong_key},
                                      {"policed", Fault::rate_limit}}) {
        if (kind == name) return scenario_.has(fault);
    }
    return false;
}

/// A loss shows if the capture has the request with that PSN sent again, and has the lost frame
/// itself or a later one in its place. A short timer repeats every request anyway, so then only
/// the gap that a lost request leaves can show it.
bool Truth::shows_loss(Side sender, Side point) const {
    if (sender == kServer && (scenario_.is_one_way || scenario_.has(Fault::short_timer)))
        return false;
    if (scenario_.has(Fault::short_timer) && point == sender) return false;
    return any([&](const Transit& lost) {
        if (lost.sender != sender || !lost.is_lost || lost.is_policed || lost.is_repeat ||
            !lost.is_in_window[point] || !(is_request(lost) || is_answer(lost)) ||
            wire::Aeth{lost.syndrome}.is_nak())
            return false;
        const auto is_again = [&](const Transit& each) {
            return is_of_same_qp(each, lost) && is_request(each) && each.is_repeat &&
                   each.psn == lost.psn && each.is_captured[point] && !each.is_ignored;
        };
        const auto again = std::find_if(&lost + 1, transits_.data() + transits_.size(), is_again);
        const auto is_near = [&](const Transit& each) {
            return is_of_same_qp(each, lost) && is_request(each) && each.is_captured[point];
        };
        return again != transits_.data() + transits_.size() &&
               std::any_of(transits_.data(), &lost, is_near) &&
               (sender == kServer || lost.is_captured[point] || std::any_of(&lost, again, is_near));
    });
}

/// A frame comes after a later one, and an earlier one has come before both.
bool Truth::shows_reordering(Side point) const {
    if (!holds("reordering", kClient, point)) return false;
    return any([&](const Transit& late) {
        const auto is_beside = [&](const Transit& each) {
            return is_of_same_qp(each, late) && each.sender == late.sender &&
                   each.is_captured[point] && !each.is_repeat &&
                   !wire::is_acknowledge(each.opcode) && each.opcode != wire::kOpcodeCnp &&
                   each.passes[point] <= late.passes[point];
        };
        return is_beside(late) && late.sender != point && &late != &transits_.back() &&
               std::any_of(transits_.data(), &late, is_beside) &&
               std::any_of(&late + 1, &transits_.back(), [&](const Transit& each) {
                   return is_beside(each) && each.psn > late.psn &&
                          each.passes[point] < late.passes[point];
               });
    });
}

/// The server has answered the QP, and then one request is repeated three times in vain.
bool Truth::shows_stall(Side point, bool is_for_size) const {
    return any([&](const Transit& stuck) {
        const auto is_vain = [&](const Transit& each) {
            return is_of_same_qp(each, stuck) && each.psn == stuck.psn && is_request(each) &&
                   each.is_repeat &&
                   (is_for_size ? each.is_lost && each.bytes.size() > 4096 : each.is_ignored);
        };
        return stuck.is_captured[point] && is_vain(stuck) && count_captured(point, is_vain) >= 3 &&
               count_captured(point, [&](const Transit& each) {
                   return is_of_same_qp(each, stuck) && is_answer(each);
               }) > 0;
    });
}

/// The capture has two sendings of a request, and two answers with its PSN.
bool Truth::shows_early_repeat(Side point) const {
    return any([&](const Transit& repeat) {
        const auto is_same = [&](const Transit& each) {
            return is_of_same_qp(each, repeat) && each.psn == repeat.psn &&
                   !wire::Aeth{each.syndrome}.is_nak();
        };
        return repeat.is_captured[point] && repeat.is_repeat && repeat.wants_ack &&
               count_captured(
                   point, [&](const Transit& each) { return is_same(each) && is_request(each); }) >=
                   2 &&
               count_captured(point, [&](const Transit& each) {
                   return is_same(each) && is_answer(each);
               }) >= 2;
    });
}

/// A PSN that has passed the point is in no captured request, between two that are.
bool Truth::shows_capture_gap(Side point) const {
    return any([&](const Transit& missed) {
        const auto count = [&](auto compare) {
            return count_captured(point, [&](const Transit& each) {
                return is_of_same_qp(each, missed) && is_request(each) &&
                       compare(each.psn, missed.psn);
            });
        };
        return is_request(missed) && missed.is_in_window[point] && !missed.is_captured[point] &&
               !missed.is_lost && count(std::equal_to()) == 0 && count(std::less()) > 0 &&
               count(std::greater()) > 0;
    });
}

void Truth::add_shown(Side point, std::set<std::string>& kinds) const {
    const auto add_if = [&](bool is_shown, const char* kind) {
        if (is_shown) kinds.insert(kind);
    };
    const auto has = [&](auto test) { return count_captured(point, test) > 0; };
    for (const Side sender : {kClient, kServer}) {
        // A link that is too small shows as such.
        add_if(!scenario_.has(Fault::small_link) && shows_loss(sender, point),
               scenario_.has_two_points ? "loss"
               : sender == point        ? "loss_after"
                                        : "loss_before");
    }
    add_if(shows_reordering(point), "reordering");
    add_if(scenario_.has(Fault::dead_peer) && shows_stall(point, false), "peer_silent");
    add_if(scenario_.has(Fault::small_link) && shows_stall(point, true), "mtu_mismatch");
    add_if(scenario_.has(Fault::short_timer) && shows_early_repeat(point), "early_retransmission");
    add_if(scenario_.has(Fault::lossy_capture) && shows_capture_gap(point), "capture_gaps");
    add_if(!scenario_.is_one_way &&
               has([](const Transit& each) { return each.reuses_psn && !each.is_ignored; }),
           "psn_reused");
    add_if(has(is_rnr_nak), "no_receive_buffers");
    add_if(has([](const Transit& each) { return each.is_pause; }), "pause");
    add_if(has([](const Transit& each) { return each.is_policed; }), "policed");
    add_if(has([](const Transit& each) { return each.syndrome == wire::Aeth::kAccessError; }),
           "access_error");
    add_if(point == kServer && has([&](const Transit& each) {
               return each.is_damaged && !(scenario_.is_cut && each.bytes.size() > 128);
           }),
           "damage");
    const bool shows_marks =
        point == kServer && has([](const Transit& each) { return each.is_marked; });
    add_if(shows_marks || has([](const Transit& each) { return each.opcode == wire::kOpcodeCnp; }),
           "congestion");
    add_if(shows_marks && scenario_.has(Fault::no_cnps) && has(is_answer), "marks_without_cnps");
    std::set<std::uint32_t> with_bulk;
    for (const Transit& each : transits_) {
        if (each.is_captured[point] && each.bytes.size() > 640) with_bulk.insert(each.flow);
    }
    add_if(scenario_.has(Fault::wrong_class) && with_bulk.size() == scenario_.qps, "wrong_class");
}

std::set<std::string> Truth::shown() const {
    std::set<std::string> kinds;
    if (holds("copies", kClient, kClient)) kinds.insert("copies");
    for (const Side point : {kClient, kServer}) {
        if (scenario_.is_seen_at(point)) add_shown(point, kinds);
    }
    return kinds;
}

}  // namespace rocegate::corpus
