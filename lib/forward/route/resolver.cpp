#include "forward/route/resolver.hpp"

#include <cerrno>

#include "forward/route/neighbour_queue.hpp"

namespace rocegate::forward {

namespace {
/// In case the notification of an entry's end is lost.
constexpr Duration kLongestResolution = std::chrono::seconds(10);
/// `ip neighbour flush` repeats until no entry is left, so it needs a pause to end.
constexpr Duration kRetryInterval = std::chrono::milliseconds(200);
constexpr Duration kFullTableReport = std::chrono::seconds(30);
}  // namespace

void NeighbourResolver::add(const Request& request, Time now) {
    if (request.is_notice) return charge(request.key, request.owner, now);
    waiting_[request].expires = now + NeighbourQueue::kLongestWait;
}

bool NeighbourResolver::admits(SenderId owner, std::uint32_t table_size, Time now) {
    const FairShare share{.capacity = table_size, .shared = table_size, .guaranteed = 2};
    if (share.has_room(owned_by_[owner].get(), owned_count_.get())) return true;
    full_until_.set(now + kFullTableReport);
    return false;
}

void NeighbourResolver::charge(const NeighbourKey& key, SenderId owner, Time now) {
    if (!owned_.try_emplace(key, Owned{owner, now + kLongestResolution}).second) return;
    owned_by_[owner].add();
    owned_count_.add();
}

void NeighbourResolver::release_removed(Time now, IsResolved is_resolved) {
    if (now < next_release_) return;
    next_release_ = now + std::chrono::seconds(1);
    absl::erase_if(owned_, [&](const auto& entry) {
        if (now < entry.second.expires || is_resolved(entry.first)) return false;
        owned_by_[entry.second.owner].subtract();
        owned_count_.subtract();
        return true;
    });
}

void NeighbourResolver::finish(const NeighbourKey& key) {
    const auto found = incomplete_.find(key);
    if (found == incomplete_.end()) return;
    --incomplete_by_sender_[found->second.sender];
    incomplete_.erase(found);
}

void NeighbourResolver::serve(Time now, std::uint32_t table_size, IsResolved is_resolved, Ask ask) {
    release_removed(now, is_resolved);
    absl::erase_if(incomplete_, [&](const auto& entry) {
        // The owner pays only once it has answered, so that no other tenant can use up its share.
        const bool has_answered = is_resolved(entry.first);
        if (has_answered) charge(entry.first, entry.second.owner, now);
        const bool is_over = has_answered || now >= entry.second.expires;
        if (is_over) --incomplete_by_sender_[entry.second.sender];
        return is_over;
    });
    const FairShare share{.capacity = table_size, .shared = table_size / 4, .guaranteed = 2};
    absl::erase_if(waiting_, [&](auto& entry) {
        const auto& [key, sender, owner, is_notice, forbidden] = entry.first;
        if (now >= entry.second.expires || is_resolved(key)) return true;
        // A request outlasts an attempt that is under way, since that may be about to fail.
        if (incomplete_.contains(key) || now < entry.second.next_attempt ||
            !share.has_room(incomplete_by_sender_[sender], incomplete_.size()))
            return false;
        if (!owned_.contains(key) && !admits(owner, table_size, now)) return true;
        const int error = ask(key);
        if (error == ENOBUFS) full_until_.set(now + kFullTableReport);
        if (error != 0) return true;
        incomplete_[key] = {sender, owner, now + kLongestResolution};
        ++incomplete_by_sender_[sender];
        // Its frames still wait if a flush or a change of the link ends the attempt.
        entry.second.next_attempt = now + kRetryInterval;
        return false;
    });
}

}  // namespace rocegate::forward
