#include "conntrack/tombstones.hpp"

namespace rocegate::conntrack {

RecordName RecordName::of(SavedConnection::Kind kind, const cm::Connection& connection) {
    RecordName name{.kind = kind,
                    .network = wire::big_endian(number(connection.network)),
                    .transaction = wire::big_endian(connection.transaction)};
    for (const cm::Role role : {cm::kRequester, cm::kResponder}) {
        const cm::End& end = connection.ends[role];
        name.addresses[role] = end.address.bytes();
        name.qpns[role].set(number(end.qpn));
        name.ids[role].set(end.id);
    }
    return name;
}

flow::Key RecordName::key() const {
    return {wire::IpAddress::from_v6(addresses[cm::kRequester].data()),
            wire::IpAddress::from_v6(addresses[cm::kResponder].data()),
            wire::Qpn{qpns[cm::kResponder].get()}, wire::NetworkId{network.get()}};
}

template <typename Edit>
void Tombstones::edit_account(const Item& item, Edit change) {
    if (item.is_operators) return change(operator_);
    Account& account = tenants_[item.tenant];
    by_size_.erase(std::pair(account.positions.size(), item.tenant));
    change(account);
    by_size_.emplace(account.positions.size(), item.tenant);
}

void Tombstones::put(const Tombstone& tombstone, datapath::TenantKey tenant) {
    Item item{tombstone, tenant, tombstone.cause == Tombstone::Cause::operator_command};
    if (const auto old = positions_.find(tombstone.name); old != positions_.end()) {
        // A name that the operator has removed stays out of the tenant's reach.
        item.is_operators |= items_.at(old->second).is_operators;
        erase(old->second, false);
    }
    positions_.emplace(tombstone.name, ++last_);
    items_.emplace_hint(items_.end(), last_, item);
    edit_account(item, [&](Account& account) {
        account.positions.insert(account.positions.end(), last_);
        account.forgotten = std::max(account.forgotten, tombstone.forgotten.get());
    });
    trim();
}

void Tombstones::set_merging(bool is_merging) {
    is_merging_ = is_merging;
    trim();
}

void Tombstones::trim() {
    const std::size_t factor = is_merging_ ? 4 : 1;
    while (operator_.positions.size() > factor * most_in_account_)
        erase(*operator_.positions.begin(), true);
    // The tenant that has the most pays for the room, so one with an even share never does.
    while (!by_size_.empty() &&
           (by_size_.rbegin()->first > factor * most_in_account_ ||
            items_.size() - operator_.positions.size() > factor * most_of_tenants_))
        erase(*tenants_.at(by_size_.rbegin()->second).positions.begin(), true);
}

void Tombstones::erase(Position position, bool is_forgotten) {
    const Item item = items_.extract(position).mapped();
    positions_.erase(item.tombstone.name);
    edit_account(item, [&](Account& account) {
        account.positions.erase(position);
        if (is_forgotten)
            account.forgotten = std::max(account.forgotten, item.tombstone.made.get());
    });
}

std::uint32_t Tombstones::count_of(const RecordName& name) const {
    const auto found = positions_.find(name);
    return found == positions_.end() ? 0 : items_.at(found->second).tombstone.count.get();
}

Horizon Tombstones::horizon() const {
    Horizon horizon{operator_.forgotten};
    for (const auto& [tenant, account] : tenants_) {
        if (account.forgotten != TableVersion{}) horizon.tenants[tenant] = account.forgotten;
    }
    return horizon;
}

bool Tombstones::has_forgotten(datapath::TenantKey tenant) const {
    const auto account = tenants_.find(tenant);
    return account != tenants_.end() && account->second.forgotten != TableVersion{};
}

Tombstone Tombstones::with_forgotten(const Item& item) const {
    Tombstone tombstone = item.tombstone;
    tombstone.forgotten =
        PackedVersion::of((item.is_operators ? operator_ : tenants_.at(item.tenant)).forgotten);
    return tombstone;
}

std::vector<Tombstone> Tombstones::since(Position& position, std::size_t most,
                                         bool only_news) const {
    std::vector<Tombstone> found;
    auto next = items_.upper_bound(position);
    for (; next != items_.end() && found.size() < most; ++next) {
        position = next->first;
        if (!only_news || next->second.known_to_master != master_)
            found.push_back(with_forgotten(next->second));
    }
    if (next == items_.end()) position = last_;
    return found;
}

std::vector<Tombstone> Tombstones::of_operator() const {
    std::vector<Tombstone> found;
    for (const Position position : operator_.positions) {
        found.push_back(with_forgotten(items_.at(position)));
        found.back().cause = Tombstone::Cause::operator_command;
    }
    return found;
}

void Tombstones::note_that_master_has(const RecordName& name) {
    if (const auto found = positions_.find(name); found != positions_.end())
        items_.at(found->second).known_to_master = master_;
}

bool Tombstones::is_news(const RecordName& name) const {
    const auto found = positions_.find(name);
    return found != positions_.end() && items_.at(found->second).known_to_master != master_;
}

}  // namespace rocegate::conntrack
