// Counts each frame once, at however many points it was captured.

#include "analysis/points.hpp"

namespace rocegate::analysis {

using wire::Digest;

Points::Points(std::size_t capacity)
    : capacity_(capacity),
      filter_(capacity, [this](const Digest& digest, const wire::CmMessage* message, Place place) {
          add_at(digest, message, place);
      }) {
    analysers_.emplace_back(capacity);
}

void Points::add_at(const Digest& digest, const wire::CmMessage* message, Place place) {
    const bool has_several = place.point > 0 || analysers_.size() > 1;
    while (has_several && analysers_.size() <= place.point) analysers_.emplace_back(capacity_);
    if (digest.has(Digest::kFollowsMiss)) {
        for (Analyser& each : analysers_) each.note_miss();
    }
    if (has_several && digest.is_new_frame()) return add_beside_others(digest, message, place);
    analysers_[place.point].add(digest, message, place.source);
}

void Points::add_beside_others(const Digest& digest, const wire::CmMessage* message, Place place) {
    const Analyser::Key key{Hosts::of(digest), digest.qpn};
    Analyser& own = analysers_[place.point];
    // One point may count a message by a frame that is lost, and the next by its retransmission.
    const bool is_known =
        place.is_seen_elsewhere || std::ranges::any_of(analysers_, [&](const Analyser& each) {
            if (&each == &own) return false;
            const auto found = each.directions().find(key);
            return found != each.directions().end() &&
                   found->second.sequence.could_be_answered_by(digest.psn());
        });
    if (!is_known) return own.add(digest, message, place.source);
    const auto messages_so_far = [&] {
        const auto found = own.directions().find(key);
        return found == own.directions().end()
                   ? Volume{}
                   : Volume{found->second.messages, found->second.message_bytes};
    };
    const Volume before = messages_so_far();
    own.add(digest, message, place.source);
    const Volume after = messages_so_far();
    Overlap& overlap = overlaps_[key];
    if (place.is_seen_elsewhere) overlap.frames.add(digest);
    overlap.messages += after.frames - before.frames;
    overlap.message_bytes += after.bytes - before.bytes;
}

std::optional<Overlaps> Points::take_overlaps() {
    if (!filter_.knows_all_shared(analysers_.size())) return std::nullopt;
    return std::move(overlaps_);
}

Direction merge_counts(std::span<const View> views, const View& merged, const Overlap* overlap) {
    Direction all = *merged.direction;
    const auto raise = [](auto& count, auto least) { count = std::max(count, least); };
    Overlap sum;
    std::uint64_t copies = 0;
    for (const View& view : views) {
        const Direction& each = *view.direction;
        for (const CountKind& kind : kCountKinds)
            raise(all.counts.*kind.count, each.counts.*kind.count);
        for (std::size_t i = 0; i < all.nak_kinds.size(); ++i)
            raise(all.nak_kinds[i], each.nak_kinds[i]);
        raise(all.messages, each.messages);
        raise(all.message_bytes, each.message_bytes);
        all.classes |= each.classes;
        sum.frames.frames += each.counts.frames;
        sum.frames.bytes += each.counts.bytes;
        sum.messages += each.messages;
        sum.message_bytes += each.message_bytes;
        copies += each.counts.copies;
    }
    if (overlap != nullptr) {
        const auto less = [](std::uint64_t whole, std::uint64_t part) {
            return whole - std::min(whole, part);
        };
        raise(all.counts.frames, less(sum.frames.frames, overlap->frames.frames));
        raise(all.counts.bytes, less(sum.frames.bytes, overlap->frames.bytes));
        raise(all.messages, less(sum.messages, overlap->messages));
        raise(all.message_bytes, less(sum.message_bytes, overlap->message_bytes));
    }
    all.counts.copies = copies + sum.frames.frames - all.counts.frames;
    // One loss lies after some points and before others, so these go by the conclusions.
    all.counts.lost_before = all.counts.lost_after = 0;
    for (const Finding& finding : merged.findings) {
        if (finding.kind == "loss_before") all.counts.lost_before += finding.weight;
        if (finding.kind == "loss_after" || finding.is_between_points)
            all.counts.lost_after += finding.weight;
    }
    return all;
}

}  // namespace rocegate::analysis
