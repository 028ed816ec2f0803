#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <deque>
#include <optional>

#include "base/keyed_hash.hpp"
#include "datapath/identities.hpp"

namespace rocegate::conntrack {

/// Remembers the IDs of connections that the gateway does not track, though their responder may
/// hold them as established. Without this, a requester could make the gateway forget its connection
/// and then send the REJ that it was refused.
///
/// Each tenant has a budget, and beyond it loses its oldest orphan. If that was still to be
/// guarded, any REJ of this tenant counts as a match for the rest of that time. Other tenants are
/// not affected.
class Orphans {
public:
    static constexpr std::size_t kMostOfATenant = 1U << 16U;
    static constexpr std::size_t kMostInAll = 1U << 19U;

    struct Orphan {
        std::uint32_t requester_id;
        std::uint32_t responder_id;
        std::optional<wire::Guid> guid;  // the requester's, if its REQ was seen
    };

    explicit Orphans(std::size_t most_of_a_tenant = kMostOfATenant,
                     std::size_t most_in_all = kMostInAll)
        : most_of_a_tenant_(most_of_a_tenant), most_in_all_(most_in_all) {}

    /// It is guarded at least until `guarded_until`, and then for as long as there is room.
    void add(datapath::TenantKey tenant, const Orphan& orphan, Time guarded_until);

    /// Whether a REJ from this tenant could reach an orphan.
    bool match_rej(datapath::TenantKey sender, std::uint32_t requester_id,
                   std::uint32_t responder_id, Time now) const;
    /// The same for a REJ that cancels, which names a GUID and no responder.
    bool match_cancellation(datapath::TenantKey sender, wire::Guid guid, std::uint32_t requester_id,
                            Time now) const;

private:
    enum KeyKind : std::uint8_t { kByIds, kByGuid, kByTenant };

    struct Item {
        std::array<std::uint64_t, 2> keys;  // for a REJ, and for a cancellation
        Time guarded_until;
    };
    struct Account {
        std::deque<Item> items;  // oldest first
        Time overflow_ends = Time::min();
    };

    void forget_oldest(datapath::TenantKey tenant);
    bool has_overflowed(datapath::TenantKey tenant, Time now) const;

    std::size_t most_of_a_tenant_;
    std::size_t most_in_all_;
    std::size_t size_ = 0;
    KeyedHash hash_;
    absl::btree_multiset<std::uint64_t> keys_;
    absl::flat_hash_map<datapath::TenantKey, Account> accounts_;
    absl::btree_set<std::pair<std::size_t, datapath::TenantKey>> by_size_;
};

}  // namespace rocegate::conntrack
