// Which sources watch the same traffic from different points.

#include "analysis/copy_filter.hpp"

namespace rocegate::analysis {

void CopyFilter::note_shared(const wire::Digest& digest, Sender& sender, std::uint32_t other) {
    constexpr std::size_t kComparedHosts = 64;
    if (sender.shared[other]++ > 0) return;
    std::vector<Hosts>& all = sharing_[std::minmax(sender.source, other)];
    if (all.size() < kComparedHosts) all.push_back(Hosts::of(digest));
}

/// Without IP IDs a retransmission has its original's key, so the counts must match as well.
bool CopyFilter::is_seen_elsewhere(const Held& held, std::uint64_t first_key) {
    for (std::uint64_t key = first_key; const Seen* seen = recall(key); ++key) {
        if (seen->source == held.sender->source || seen->count < held.count) continue;
        longest_lag_ = std::max(longest_lag_, microseconds_of(held.digest) - seen->time);
        return true;
    }
    return false;
}

std::uint64_t CopyFilter::shared_by(const Sender* one, const Sender* other) {
    if (one == nullptr || other == nullptr) return 0;
    const auto had_earlier = [](const Sender& later, const Sender& earlier) {
        const auto found = later.shared.find(earlier.source);
        return found != later.shared.end() ? found->second : 0;
    };
    return had_earlier(*one, *other) + had_earlier(*other, *one);
}

/// Retransmissions at the start of a rotated file are shared too, unless IP IDs set them apart.
bool CopyFilter::share_traffic(const Sender& one, const Sender& other) {
    const std::uint64_t shared = shared_by(&one, &other);
    if (shared == 0) return false;
    if ((one.first <= other.last && other.first <= one.last) || one.has_own_ids()) return true;
    const std::uint64_t most = std::max(one.repeats.distinct(), other.repeats.distinct());
    const std::uint64_t least = std::min(one.repeats.distinct(), other.repeats.distinct());
    if (shared > 1 && 2 * shared > most) return true;
    // A requester seldom repeats what was answered, and hardly ever just where a file ends.
    const auto has_repeats = [](const Sender& each) {
        return each.repeats.frames() > each.repeats.distinct();
    };
    // Nor does it repeat all that a file holds, and just once.
    if (shared == least && shared > 1 && !has_repeats(one) && !has_repeats(other)) return true;
    return shared_by(one.reverse, other.reverse) > 0 && 8 * shared >= least &&
           !(has_repeats(one) && has_repeats(other));
}

bool CopyFilter::share_other_traffic(std::uint32_t source, std::uint32_t other_source) const {
    const auto found =
        sharing_.find(std::pair(std::min(source, other_source), std::max(source, other_source)));
    return found != sharing_.end() && std::ranges::any_of(found->second, [&](const Hosts& hosts) {
               const std::list<Sender>& all = senders_.at(hosts);
               const auto one = std::ranges::find(all, source, &Sender::source);
               const auto other = std::ranges::find(all, other_source, &Sender::source);
               return one != all.end() && other != all.end() && share_traffic(*one, *other);
           });
}

bool CopyFilter::are_different_points(const Hosts& hosts, const Sender& one,
                                      const Sender& other) const {
    if (share_traffic(one, other)) return true;
    const bool has_same_qp =
        shared_by(&one, &other) > 0 || std::ranges::any_of(one.first_qpns, [&](wire::Qpn qpn) {
            return tracks_.contains(hash_of_qp(hosts, qpn) + other.source);
        });
    if (!has_same_qp) return false;
    // The two clocks may be so far apart that the shared frames are forgotten.
    const bool are_simultaneous =
        one.first < other.last && other.first < one.last &&
        std::min(one.repeats.distinct(), other.repeats.distinct()) >= kHeldBack / 16;
    return are_simultaneous || share_other_traffic(one.source, other.source);
}

/// Both directions of a source share a point, so that its answers meet its requests.
std::uint32_t CopyFilter::choose_point(const Hosts& hosts, const Sender& sender) const {
    if (sender.reverse != nullptr && sender.reverse->point) return *sender.reverse->point;
    std::uint32_t taken = 0;
    for (const auto& [way, own] :
         {std::pair(hosts, &sender), std::pair(hosts.reversed(), sender.reverse)}) {
        if (own == nullptr) continue;
        for (const Sender& other : senders_.at(way)) {
            const auto point =
                other.point || other.reverse == nullptr ? other.point : other.reverse->point;
            if (point && are_different_points(way, *own, other)) taken |= 1U << *point;
        }
    }
    return std::min<std::uint32_t>(std::countr_one(taken), kMostPoints - 1);
}

}  // namespace rocegate::analysis
