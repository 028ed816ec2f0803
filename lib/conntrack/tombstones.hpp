#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <vector>

#include "conntrack/record.hpp"
#include "conntrack/table_version.hpp"
#include "datapath/identities.hpp"
#include "flow/entry.hpp"

namespace rocegate::conntrack {

/// Names a connection, or an entry that belongs to none, in the same way on every member.
struct RecordName {
    static RecordName of(SavedConnection::Kind kind, const cm::Connection& connection);
    static RecordName of(const SavedConnection& saved) { return of(saved.kind, saved.connection); }

    /// Of the entry from the requester to the responder.
    flow::Key key() const;

    bool operator==(const RecordName& other) const {
        return std::memcmp(this, &other, sizeof other) == 0;
    }
    template <typename State>
    friend State AbslHashValue(State state, const RecordName& name) {
        return State::combine_contiguous(std::move(state), wire::bytes_of(name).data(),
                                         sizeof name);
    }

    SavedConnection::Kind kind;
    wire::Be64 network;
    std::array<wire::IpAddress::Bytes, 2> addresses;  // by cm::Role
    std::array<wire::Be24, 2> qpns;
    std::array<wire::Be32, 2> ids;
    wire::Be64 transaction;
};

/// Says that something has ended. This is also its form in messages and files.
struct Tombstone {
    enum class Cause : std::uint8_t { hosts, gateway, operator_command };

    RecordName name;
    /// How often something of this name has ended, since a name may be used again. A record that
    /// stands beside a tombstone in one table is newer than the tombstone.
    wire::Be32 count;
    Cause cause;
    PackedVersion made;
    PackedVersion forgotten;  // the newest that its account had to forget
};

/// The newest tombstone that each account had forgotten at some moment.
struct Horizon {
    /// Whatever of this tenant has ended after the result has a tombstone.
    TableVersion of(datapath::TenantKey tenant) const {
        const auto found = tenants.find(tenant);
        return found == tenants.end() ? of_operator : std::max(of_operator, found->second);
    }

    TableVersion of_operator;
    absl::flat_hash_map<datapath::TenantKey, TableVersion> tenants;
};

/// What a group has ended lately, so that a member with an older table does not bring it back.
///
/// Each tenant has an account, and the operator's removals have their own. An account that is full
/// forgets its oldest, and no other is affected.
class Tombstones {
public:
    static constexpr std::size_t kMostInAccount = 1U << 15U;
    static constexpr std::size_t kMostOfTenants = 1U << 17U;

    /// A place in the order in which they were added. It begins at 0.
    using Position = std::uint64_t;

    explicit Tombstones(std::size_t most_in_account = kMostInAccount,
                        std::size_t most_of_tenants = kMostOfTenants)
        : most_in_account_(most_in_account), most_of_tenants_(most_of_tenants) {}

    /// Adds one, in place of any with its name.
    void put(const Tombstone& tombstone, datapath::TenantKey tenant);
    std::uint32_t count_of(const RecordName& name) const;
    Horizon horizon() const;
    bool has_forgotten(datapath::TenantKey tenant) const;

    /// Returns up to `most` that come after `position`, and advances it. It leaves out those that
    /// the master has, if `only_news` is set.
    std::vector<Tombstone> since(Position& position, std::size_t most, bool only_news) const;
    bool has_more(Position position) const { return position < last_; }

    std::vector<Tombstone> of_operator() const;
    /// It changes whenever the result of of_operator() does.
    Position last_of_operator() const {
        return operator_.positions.empty() ? 0 : *operator_.positions.rbegin();
    }

    // For a member that follows a master.
    /// From now on the master is not known to have any.
    void change_master() { ++master_; }
    /// While it is set the limits are four times as high, so that the master's tombstones do not
    /// push out those that it has yet to be handed.
    void set_merging(bool is_merging);
    void note_that_master_has(const RecordName& name);
    /// Whether there is a tombstone of this name that the master lacks.
    bool is_news(const RecordName& name) const;

private:
    struct Item {
        Tombstone tombstone;
        datapath::TenantKey tenant;
        bool is_operators;
        std::uint32_t known_to_master = 0;
    };
    struct Account {
        absl::btree_set<Position> positions;
        TableVersion forgotten;
    };

    /// Changes an item's account, and keeps the order by size right.
    template <typename Edit>
    void edit_account(const Item& item, Edit change);
    Tombstone with_forgotten(const Item& item) const;
    void trim();
    void erase(Position position, bool is_forgotten);

    std::size_t most_in_account_;
    std::size_t most_of_tenants_;
    Position last_ = 0;
    std::uint32_t master_ = 1;
    bool is_merging_ = false;
    absl::btree_map<Position, Item> items_;
    absl::flat_hash_map<RecordName, Position> positions_;
    Account operator_;
    absl::flat_hash_map<datapath::TenantKey, Account> tenants_;
    absl::btree_set<std::pair<std::size_t, datapath::TenantKey>> by_size_;
};

}  // namespace rocegate::conntrack
