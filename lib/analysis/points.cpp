#include "analysis/points.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/wording.hpp"

namespace rocegate::analysis {

namespace {

/// The direction whose requests show the PSNs of this one's frames.
const Direction& requests_of(const Direction& direction) {
    return direction.sequence.is_started() || direction.partner == nullptr ? direction
                                                                           : *direction.partner;
}

/// Whether two points have watched a connection from the same PSN to the same end.
bool have_same_span(const Direction& one, const Direction& other) {
    const Sequence& first = requests_of(one).sequence;
    const Sequence& second = requests_of(other).sequence;
    const PsnRange span = first.span();
    return first.is_started() && second.is_started() && !first.has_begun_midway() &&
           !second.has_begun_midway() && span.first == second.span().first &&
           span.end == second.span().end && first.has_acknowledged(span.end - 1) &&
           second.has_acknowledged(span.end - 1);
}

std::uint64_t missing_at(const Direction& direction) {
    return direction.counts.lost_before + direction.signs[Sign::unfilled_gap] +
           direction.signs[Sign::gap_filled_in_passing];
}

/// From the sender on, the TTL falls, the wait for answers shrinks, and the losses before add up.
void sort_along_path(std::vector<View>& views) {
    const bool are_all_timed = std::ranges::all_of(views, [](const View& view) {
        return requests_of(*view.direction).answer_times.count > 0;
    });
    std::ranges::stable_sort(views, {}, [&](const View& view) {
        const Direction& direction = *view.direction;
        const Direction& asking = requests_of(direction);
        const auto wait = static_cast<std::int64_t>(are_all_timed ? asking.answer_times.least : 0);
        return std::tuple(-direction.hop_limit, &asking == &direction ? -wait : wait,
                          missing_at(direction),
                          -static_cast<std::int64_t>(direction.counts.frames));
    });
}

/// How often frames that passed the one point have not come to the next.
std::uint64_t lost_between(const Direction& near, const Direction& far) {
    const Direction& asking = requests_of(near);
    if (asking.counts.retransmitted == 0) return 0;
    const bool is_shown = near.counts.lost_after > 0 ||
                          (far.counts.lost_before > 0 && far.counts.frames < near.counts.frames);
    if (is_shown && missing_at(far) > missing_at(near)) return missing_at(far) - missing_at(near);
    // The far point's frames end just where the requester is stuck.
    if (near.stall && far.sequence.span().end == near.stall->psn && far.counts.retransmitted == 0)
        return near.stall->times;
    // A lost frame leaves no gap if it was the last for a while.
    const bool is_comparable =
        have_same_span(near, far) &&
        asking.signs[Sign::early] + requests_of(far).signs[Sign::early] == 0 &&
        far.counts.reordered + requests_of(far).counts.reordered == 0 &&
        requests_of(far).signs[Sign::missed_by_capture] == 0;
    return is_comparable && near.counts.frames > far.counts.frames &&
                   near.counts.lost_after > far.counts.lost_after
               ? near.counts.lost_after - far.counts.lost_after
               : 0;
}

/// A loss between two points is no surer than the findings that it rests on.
void name_doubts(std::span<const View> views, Finding& loss) {
    const auto is_named = [&](std::string_view kind) {
        return std::ranges::any_of(views, [&](const View& view) {
            return std::ranges::any_of(view.findings, [&](const Finding& each) {
                return each.kind == kind ||
                       (each.kind != "loss_after" && each.kind != "retransmission" &&
                        std::ranges::count(each.alternatives, kind) > 0);
            });
        });
    };
    if (is_named("reordering"))
        loss.or_else("reordering", "Or it was only late, since frames are reordered here.");
    // With no round trip to compare the timer with, repeats may just be under way at the end.
    const bool is_untimed = std::ranges::any_of(views, [](const View& view) {
        const Direction& asking = requests_of(*view.direction);
        return asking.answer_times.count == 0 &&
               asking.signs[Sign::timed_out] + asking.signs[Sign::unanswered] > 0;
    });
    if (is_named("early_retransmission") || is_untimed)
        loss.or_else("early_retransmission", "Or the timer alone made it repeat.");
    if (is_named("capture_gaps"))
        loss.or_else("capture_gaps", "Or the second capture has missed it.");
}

/// Whether a later point shows that the requests did come so far, and why they were sent again.
bool is_explained_later(const Direction& near, std::span<const View> later) {
    const std::uint64_t lost = near.counts.lost_after;
    return lost > 0 && std::ranges::any_of(later, [&](const View& view) {
               const Direction& far = *view.direction;
               const std::uint64_t in_vain =
                   far.signs[Sign::response_lost_after] + far.signs[Sign::early];
               const std::uint64_t damaged =
                   far.counts.bad_icrc - std::min(far.counts.bad_icrc, near.counts.bad_icrc);
               return std::min<std::uint64_t>(in_vain, near.signs[Sign::timed_out]) + damaged >=
                          lost &&
                      far.counts.lost_before == near.counts.lost_before;
           });
}

/// Whether a point's conclusion says only vaguely what the other points say better.
bool is_superseded(const Finding& finding, std::size_t index, std::size_t points, bool is_placed) {
    const std::string_view kind = finding.kind;
    if (kind == "copies") return true;
    if (!is_placed) return false;
    if (kind == "loss_before" || kind == "gaps") return index > 0;
    return (kind == "loss_after" || kind == "retransmission") && index + 1 < points;
}

}  // namespace

View merge(std::vector<View> views, std::span<const std::string> names) {
    sort_along_path(views);
    const auto name_of = [&](const View& view) { return names[view.direction->source]; };
    const auto frames_of = [](const View& view) { return view.direction->counts.frames; };
    View merged{std::ranges::max_element(views, {}, frames_of)->direction};
    Conclusions out(*merged.direction, merged.findings);
    std::vector<std::string> places;
    for (std::size_t i = 0; i < views.size(); ++i) {
        places.push_back(name_of(views[i]));
        const std::uint64_t lost =
            i > 0 ? lost_between(*views[i - 1].direction, *views[i].direction) : 0;
        if (lost == 0) continue;
        out.add("loss", lost,
                "Frames from {0} to {1} were lost between {2} and {3}: {4}, a frame passed the "
                "first point, never came to the second, and was sent again.",
                places[i - 1], places[i], times(lost))
            .is_between_points = true;
    }
    const bool is_placed = !merged.findings.empty();
    for (Finding& loss : merged.findings) name_doubts(views, loss);
    for (std::size_t i = 0; i < views.size(); ++i) {
        for (Finding& finding : views[i].findings) {
            const bool is_explained =
                finding.kind == "loss_after" &&
                is_explained_later(*views[i].direction, std::span(views).subspan(i + 1));
            if (is_explained || is_superseded(finding, i, views.size(), is_placed) ||
                std::ranges::count(merged.findings, finding.kind, &Finding::kind) > 0)
                continue;
            finding.evidence = fmt::format("At {}: {}", places[i], finding.evidence);
            merged.findings.push_back(std::move(finding));
        }
    }
    out.add("copies", merged.direction->counts.frames,
            "The frames from {0} to {1} were captured at {2} points: {3}. Each frame counts once.",
            views.size(), fmt::format("{}", fmt::join(places, ", ")));
    return merged;
}

}  // namespace rocegate::analysis
