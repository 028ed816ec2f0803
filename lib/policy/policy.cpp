#include "policy/policy.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::policy {

using wire::PKey;

Policy::Policy(Model model, TextHashes hashes)
    : model_(std::move(model)),
      hashes_(std::move(hashes)),
      hosts_(model_.endpoints),
      guids_(model_.endpoints, hosts_),
      networks_(model_),
      rank_by_number_(PKey::kPartitionNumbers, kNoRank) {
    index_addresses();
    index_partitions();
    index_keys();
}

void Policy::index_addresses() {
    for (const auto& [name, prefixes] : model_.granted_addresses) {
        // A granted VLAN that nobody has may have been the network of any part.
        for (const wire::NetworkId network : {wire::network_named(name), wire::NetworkId::vacant}) {
            for (const wire::Prefix& prefix : prefixes)
                granted_addresses_[network].insert(prefix, 0);
        }
    }
    for (EndpointId id = 0; id < model_.endpoints.size(); ++id) {
        AddressMap& map =
            is_in_default_network(id) ? addresses_ : addresses_by_network_[endpoint(id).network];
        for (const auto& prefix : endpoint(id).addresses) {
            const EndpointId holder = map.insert(prefix, id);
            if (holder == id) continue;
            throw InputError("{}: endpoint {} lists {}, which endpoint {} has at {}",
                             endpoint(id).place, quote(endpoint(id).name), prefix.to_string(),
                             quote(endpoint(holder).name), endpoint(holder).place);
        }
    }
}

void Policy::index_partitions() {
    for (const auto& each : model_.partitions) ranked_.push_back(&each);
    std::stable_partition(ranked_.begin(), ranked_.end(),
                          [](const Partition* each) { return PKey(each->number).is_chosen(); });
    Rank rank = 0;
    for (const Partition* each : ranked_) {
        if (const Partition* holder = partition(each->number)) {
            throw InputError("{}: partition {} has P_Key {:#06x}, which partition {} has at {}",
                             each->place, quote(each->name), each->number, quote(holder->name),
                             holder->place);
        }
        rank_by_number_[each->number] = rank;
        if (each->everyone != kNone) open_to_everyone_.push_back({rank, each->everyone});
        for (const auto& group : each->groups) groups_[{group, each->network}].push_back(each);
        ++rank;
    }
}

void Policy::index_keys() {
    first_key_.assign(model_.endpoints.size() + 1, 0);
    for (const Partition* each : ranked_) {
        for (const Member& member : each->members) ++first_key_[member.endpoint + 1];
    }
    std::partial_sum(first_key_.begin(), first_key_.end(), first_key_.begin());
    keys_.resize(first_key_.back());
    auto next_key = first_key_;
    for (const Partition* each : ranked_) {
        for (const Member& member : each->members) {
            keys_[next_key[member.endpoint]++] = {rank_by_number_[each->number], member.membership};
        }
    }
}

EndpointId Policy::owner_on_link(const wire::IpAddress& address, wire::NetworkId network) const {
    if (address.is_v4() ? address.v4() == 0 || address.v4() == UINT32_MAX
                        : address.is_unspecified())
        return kNoEndpoint;
    const EndpointId id = endpoint_at(address, network);
    if (id == kNoEndpoint || !address.is_ipv6_link_local()) return id;
    const auto lists_it = [&](const wire::Prefix& prefix) {
        return prefix.address.is_ipv6_link_local() && prefix.contains(address);
    };
    return std::ranges::any_of(endpoint(id).addresses, lists_it) ? id : kNoEndpoint;
}

bool Policy::is_vacant(const wire::IpAddress& address, wire::NetworkId network) const {
    const auto granted = granted_addresses_.find(network);
    return granted != granted_addresses_.end() && granted->second.find(address) != kNoEndpoint &&
           endpoint_at(address, network) == kNoEndpoint;
}

Membership Policy::membership_at(EndpointId endpoint, Rank rank) const {
    const auto held_keys = keys_of(endpoint);
    const auto held =
        std::partition_point(held_keys.begin(), held_keys.end(),
                             [&](const PartitionKey& each) { return each.rank < rank; });
    if (held != held_keys.end() && held->rank == rank) return held->membership;
    const Membership everyone = ranked_[rank]->everyone;
    return everyone != kNone && is_among_everyone(endpoint) ? everyone : kNone;
}

Membership Policy::membership(EndpointId endpoint, const Partition& partition) const {
    return membership_at(endpoint, rank_by_number_[partition.number]);
}

std::span<const Partition* const> Policy::partitions_of_group(
    const wire::ScopedAddress& group) const {
    const auto found = groups_.find(group);
    if (found == groups_.end()) return {};
    return found->second;
}

std::vector<PKey> Policy::pkey_table(EndpointId endpoint) const {
    std::vector<const Partition*> held;
    visit_shared(endpoint, endpoint, [&](const Partition& each, Membership, Membership) {
        held.push_back(&each);
        return false;
    });
    // The partitions lie in one array in policy order, so their pointers compare in that order.
    std::sort(held.begin(), held.end(), [](const Partition* a, const Partition* b) {
        return std::pair(!a->first_in_tables, a) < std::pair(!b->first_in_tables, b);
    });
    std::vector<PKey> table;
    for (const Partition* each : held) {
        const Membership keys = membership(endpoint, *each);
        if ((keys & kFull) != 0) table.push_back(PKey::full(each->number));
        if ((keys & kLimited) != 0) table.push_back(PKey::limited(each->number));
    }
    return table;
}

}  // namespace rocegate::policy
