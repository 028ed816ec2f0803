#include "analysis/shares.hpp"

namespace rocegate::analysis {

void Shares::add(Direction& direction) {
    if (!owner_of_) return;
    direction.owner = owner_of_(direction.hosts);
    std::vector<Direction*>& own = shares_[direction.owner].directions;
    direction.place_in_share = static_cast<std::uint32_t>(own.size());
    own.push_back(&direction);
    rank(direction.owner, own.size() - 1, own.size());
}

void Shares::remove(const Direction& direction) {
    if (!owner_of_) return;
    std::vector<Direction*>& own = shares_.at(direction.owner).directions;
    own.back()->place_in_share = direction.place_in_share;
    own[direction.place_in_share] = own.back();
    own.pop_back();
    if (own.size() < own.capacity() / 4) own.shrink_to_fit();
    rank(direction.owner, own.size() + 1, own.size());
    erase_if_unused(direction.owner);
}

void Shares::rank(Owner owner, std::size_t before, std::size_t after) {
    by_directions_.erase({before, owner});
    if (after > 0) by_directions_.emplace(after, owner);
}

void Shares::erase_if_unused(Owner owner) {
    const Share& share = shares_.at(owner);
    if (share.directions.empty() && share.entries[kHandshakes] + share.entries[kConversations] == 0)
        shares_.erase(owner);
}

std::size_t Shares::directions_of(Owner owner) const {
    const auto found = shares_.find(owner);
    return found != shares_.end() ? found->second.directions.size() : 0;
}

const Direction* Shares::victim_for(Owner owner) const {
    // With this margin, two owners do not take turns to evict each other.
    constexpr std::size_t kMargin = 3;
    if (by_directions_.empty()) return nullptr;
    const auto [most, largest] = *by_directions_.rbegin();
    return most > directions_of(owner) + kMargin ? shares_.at(largest).directions.back() : nullptr;
}

bool Shares::has_few(Owner owner, std::size_t all) const {
    return owner_of_ && 2 * directions_of(owner) * by_directions_.size() < all;
}

bool Shares::take(Table table, Owner owner, std::size_t free) {
    if (!owner_of_ || free == 0) return free > 0;
    std::size_t& held = shares_[owner].entries.at(table);
    if (held >= free) return false;
    ++held;
    return true;
}

void Shares::give_back(Table table, Owner owner) {
    if (!owner_of_) return;
    --shares_.at(owner).entries.at(table);
    erase_if_unused(owner);
}

bool Shares::may_search(Owner owner, std::size_t qps, Time now) {
    constexpr std::size_t kFreeQps = 16;
    // A comparison takes about a twentieth of this.
    constexpr Duration kChargePerQp = std::chrono::nanoseconds(200);
    constexpr Duration kLongestCredit = std::chrono::seconds(1);
    if (!owner_of_ || qps <= kFreeQps) return true;
    Time& paid_until = shares_.at(owner).paid_until;
    const Time due =
        std::max(paid_until, now - kLongestCredit) + kChargePerQp * static_cast<std::int64_t>(qps);
    if (due > now) return false;
    paid_until = due;
    return true;
}

}  // namespace rocegate::analysis
