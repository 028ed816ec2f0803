#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <set>

#include "analysis/direction.hpp"

namespace rocegate::analysis {

using OwnerOf = std::function<Owner(const Hosts&)>;

/// Shares a running gateway's analysis among tenants, so that none can use up another's room or
/// time. A capture has no owners, and then this sets no limits.
class Shares {
public:
    enum Table : std::uint8_t { kHandshakes, kConversations };

    explicit Shares(OwnerOf owner_of) : owner_of_(std::move(owner_of)) {}

    Owner owner_of(const Hosts& hosts) const { return owner_of_ ? owner_of_(hosts) : 0; }

    /// The direction must stay where it is until it is removed.
    void add(Direction& direction);
    void remove(const Direction& direction);
    /// A direction of the owner that has most, if it has clearly more than this one. Otherwise
    /// null.
    const Direction* victim_for(Owner owner) const;
    /// Whether the owner has less than half the mean of so many directions.
    bool has_few(Owner owner, std::size_t all) const;

    /// Takes an entry of the table, unless the owner has as many as are still free.
    bool take(Table table, Owner owner, std::size_t free);
    void give_back(Table table, Owner owner);

    /// Whether the owner has time left to compare an answer with so many QPs.
    bool may_search(Owner owner, std::size_t qps, Time now);

private:
    struct Share {
        std::vector<Direction*> directions;
        std::array<std::size_t, 2> entries{};  // by table
        Time paid_until = Time::min();
    };

    std::size_t directions_of(Owner owner) const;
    void rank(Owner owner, std::size_t before, std::size_t after);
    void erase_if_unused(Owner owner);

    OwnerOf owner_of_;
    absl::flat_hash_map<Owner, Share> shares_;
    std::set<std::pair<std::size_t, Owner>> by_directions_;
};

}  // namespace rocegate::analysis
