#include "analysis/copy_filter.hpp"

#include <absl/hash/hash.h>

#include "analysis/holes.hpp"

namespace rocegate::analysis {

using wire::Digest;

namespace {

constexpr std::uint32_t kQuickMicroseconds = 50;

/// Of the fields that neither a hop nor a snap length changes.
[[gnu::always_inline]] inline std::uint64_t fingerprint_of(const Digest& digest,
                                                           std::uint64_t qp_hash,
                                                           const wire::CmMessage* message) {
    const bool has_detail =
        digest.operation() == wire::kRead || wire::is_acknowledge(digest.opcode);
    return absl::HashOf(qp_hash,
                        std::uint64_t{digest.psn_word} << 32U | std::uint64_t{digest.ip_id} << 16U |
                            digest.payload_size,
                        std::uint64_t{has_detail ? digest.detail : 0} << 8U | digest.opcode,
                        message != nullptr ? std::uint64_t{message->sender_id} << 8U |
                                                 static_cast<std::uint8_t>(message->kind)
                                           : 0);
}

std::uint16_t hop_of(const Digest& digest) {
    return static_cast<std::uint16_t>(
        absl::HashOf(digest.hop_limit, wire::load_raw<std::uint32_t>(&digest.source_mac.bytes[2])));
}

}  // namespace

void CopyFilter::add(const Digest& digest, const wire::CmMessage* message, std::uint32_t source) {
    if (tracks_.size() > capacity_) [[unlikely]] {
        flush();
        tracks_.clear();
        senders_.clear();
        recent_.clear();
        older_.clear();
        sharing_.clear();
        shortest_memory_ = 0;
    }
    if (held_.size() == kHeldBack) release(held_[oldest_]);
    Held& held = held_.size() < kHeldBack
                     ? held_.emplace_back()
                     : held_[std::exchange(oldest_, (oldest_ + 1) % kHeldBack)];
    // Field by field, since a copy from the stack would wait for the stores that have made it.
    held.digest = digest;
    held.sender = nullptr;
    held.has_message = message != nullptr;
    held.was_marked = held.was_damaged = held.has_moved = held.is_seen_elsewhere = false;
    if (message != nullptr) messages_.push_back(*message);
    if (!digest.is_new_frame()) return;
    const std::uint64_t qp_hash = hash_of_qp(Hosts::of(digest), digest.qpn);
    held.key = fingerprint_of(digest, qp_hash, message);
    recent_.prefetch(held.key);
    older_.prefetch(held.key);
    const auto known = tracks_.find(qp_hash + source);
    Track& track =
        known != tracks_.end() ? known->second : add_track(digest, source, qp_hash + source);
    Sender& sender = *(held.sender = track.sender);
    sender.last = std::max(sender.last, digest.time);
    sender.has_several_ids = sender.has_several_ids || digest.ip_id != sender.first_ip_id;
    if (digest.is_nak()) sender.repeats.add_nak();

    sight(held, track);
    if (message != nullptr || !sharing_.empty()) [[unlikely]]
        compare(held, message);
}

/// Holds the work that the ordinary frames of a single source do not need.
[[gnu::noinline]] void CopyFilter::compare(Held& held, const wire::CmMessage* message) {
    const Digest& digest = held.digest;
    if (message != nullptr) held.sender->repeats.add_message(held.count);
    if (sharing_.empty()) return;
    held.is_seen_elsewhere = is_seen_elsewhere(
        held, fingerprint_of(digest, hash_of_qp(Hosts::of(digest), digest.qpn), message));
}

void CopyFilter::flush() {
    for (std::size_t i = 0; i < held_.size(); ++i) release(held_[(oldest_ + i) % kHeldBack]);
    held_.clear();
    oldest_ = 0;
}

CopyFilter::Track& CopyFilter::add_track(const Digest& digest, std::uint32_t source,
                                         std::uint64_t key) {
    constexpr std::size_t kComparedQps = 8;
    const Hosts hosts = Hosts::of(digest);
    std::list<Sender>& senders = senders_[hosts];
    auto sender = std::ranges::find(senders, source, &Sender::source);
    if (sender == senders.end()) {
        sender = senders.insert(sender, {source, digest.time, digest.time, digest.ip_id});
        for (Sender& back : senders_[hosts.reversed()]) {
            if (back.source != source) continue;
            back.reverse = &*sender;
            sender->reverse = &back;
        }
    }
    if (sender->first_qpns.size() < kComparedQps) sender->first_qpns.push_back(digest.qpn);
    return tracks_[key] = {&*sender, digest.psn(), digest.psn(), digest.psn()};
}

CopyFilter::Seen* CopyFilter::recall(std::uint64_t key) {
    if (const auto found = recent_.find(key); found != recent_.end()) return &found->second;
    const auto found = older_.find(key);
    return found != older_.end() ? &found->second : nullptr;
}

void CopyFilter::sight(Held& held, Track& track) {
    const Digest& digest = held.digest;
    Sender& sender = *held.sender;
    // Each source that has the frame takes the next key.
    std::array<std::uint32_t, kMostPoints> others;
    std::size_t other_count = 0;
    Seen* seen = recall(held.key);
    for (; seen != nullptr && seen->source != sender.source && other_count < kMostPoints;
         seen = recall(++held.key))
        others[other_count++] = seen->source;
    const std::uint32_t now = microseconds_of(digest);
    const std::uint16_t hop = hop_of(digest);
    Seen latest{
        sender.source, now, 1, hop, hop, digest.is_marked(), digest.has(Digest::kHasBadIcrc)};
    const bool is_request = (digest.operation() & (wire::kResponse | wire::kCongestion)) == 0;
    const bool is_cnp = digest.operation() == wire::kCongestion;
    if (seen == nullptr || seen->source != sender.source || seen->count == UINT16_MAX ||
        (is_cnp && is_another_cnp(sender, *seen, now))) {
        for (const std::uint32_t other : std::span(others).first(other_count))
            note_shared(digest, sender, other);
        if (recent_.size() >= kRemembered) forget_older(now);
        // Growing step by step would cost as much again.
        if (recent_.size() == kHeldBack) recent_.reserve(kRemembered);
        recent_[held.key] = latest;
        if (is_request && is_before(track.highest, digest.psn())) track.highest = digest.psn();
        held.count = 1;
        if (std::exchange(track.ip_id, digest.ip_id) == digest.ip_id && !is_cnp)
            ++sender.unchanged_ids;
        if (is_cnp && !sender.has_own_ids()) return;
        return sender.repeats.add({1});
    }
    held.count = latest.count = static_cast<std::uint16_t>(seen->count + 1);
    latest.first_hop = seen->first_hop;
    held.has_moved = hop != seen->first_hop;
    held.was_marked = seen->was_marked;
    held.was_damaged = seen->was_damaged;
    // Without IP IDs all CNPs of a QP are alike, so they say nothing of a mirror.
    if (is_cnp && !sender.has_own_ids()) {
        *seen = latest;
        return;
    }
    // Go-back-N repeats all up to the highest PSN before it sends anything new.
    const bool is_trailing = is_request && track.highest != track.highest_at_repeat &&
                             is_before(track.latest_repeat, digest.psn()) &&
                             !is_before(track.highest_at_repeat, digest.psn());
    if (is_request)
        std::tie(track.latest_repeat, track.highest_at_repeat) =
            std::pair(digest.psn(), track.highest);
    sender.repeats.add(
        {held.count, now - seen->time < kQuickMicroseconds, latest.hop != seen->hop, is_trailing});
    *seen = latest;
}

/// CNPs differ only in their IP IDs, which come round again after 65,536 frames.
bool CopyFilter::is_another_cnp(const Sender& sender, const Seen& seen, std::uint32_t now) {
    constexpr std::uint32_t kShortestRoundMicroseconds = 1000;
    return sender.has_own_ids() && now - seen.time > kShortestRoundMicroseconds &&
           seen.count >=
               std::max(sender.repeats.usual_count(),
                        sender.reverse != nullptr ? sender.reverse->repeats.usual_count() : 1);
}

void CopyFilter::forget_older(std::uint32_t now) {
    if (!older_.empty()) shortest_memory_ = std::min(shortest_memory_, now - recent_since_);
    recent_since_ = now;
    std::swap(recent_, older_);
    recent_.erase(recent_.begin(), recent_.end());  // clear() would free the memory
}

void CopyFilter::release(Held& held) {
    Place place{};
    if (held.sender != nullptr) {
        Sender& sender = *held.sender;
        if (!sender.point) sender.point = choose_point(Hosts::of(held.digest), sender);
        place = {sender.source, *sender.point, held.is_seen_elsewhere};
        mark_if_copy(held);
    }
    sink_(held.digest, held.has_message ? &messages_.front() : nullptr, place);
    if (held.has_message) messages_.pop_front();
}

void CopyFilter::mark_if_copy(Held& held) {
    constexpr std::uint64_t kFramesPerJudgement = 64;
    Sender& sender = *held.sender;
    const Repeats& repeats = sender.repeats;
    if (repeats.frames() >= sender.judged_until || repeats.frames() == 0) {
        sender.judged_until =
            repeats.frames() +
            std::min(kFramesPerJudgement, 1 + repeats.frames() / kFramesPerJudgement);
        sender.multiplicity =
            sender.has_own_ids()
                ? repeats.usual_count()
                : repeats.multiplicity(sender.reverse != nullptr ? &sender.reverse->repeats
                                                                 : nullptr);
    }
    Digest& digest = held.digest;
    if (sender.has_own_ids()) digest.flags |= Digest::kHasOwnId;
    if (held.count == 1) {
        const Seen* seen = sender.multiplicity > 1 ? recall(held.key) : nullptr;
        if (seen != nullptr && seen->count < sender.multiplicity)
            digest.flags |= Digest::kLacksCopy;
        return;
    }
    const bool is_copy =
        sender.has_own_ids() ||
        (sender.multiplicity > 1 &&
         (repeats.do_copies_move() ? held.has_moved
                                   : (held.count - 1U) % sender.multiplicity != 0));
    if (!is_copy) return;
    digest.flags |= Digest::kIsCopy;
    // A copy counts only for what has happened to the frame since it was last seen.
    if (held.was_marked) digest.traffic_class &= 0xfcU;
    if (held.was_damaged) digest.flags &= static_cast<std::uint16_t>(~Digest::kHasBadIcrc);
}

}  // namespace rocegate::analysis
