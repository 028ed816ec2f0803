#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "policy/address_map.hpp"
#include "policy/guid_map.hpp"
#include "policy/host_map.hpp"
#include "policy/model.hpp"
#include "policy/network_map.hpp"

namespace rocegate::policy {

/// What a policy was made from. They tell which of it a reload has left as it was.
struct TextHashes {
    std::size_t base = 0;  // 0 if it was made from no text
    std::vector<std::size_t> parts;
};

/// A checked and indexed policy. It never changes, so any thread may read it.
class Policy {
public:
    /// Throws InputError if an address or a key is given twice, or a host has too many addresses.
    explicit Policy(Model model, TextHashes hashes = {});
    Policy(const Policy&) = delete;
    Policy& operator=(const Policy&) = delete;

    const Model& model() const { return model_; }
    const Endpoint& endpoint(EndpointId id) const { return model_.endpoints[id]; }

    /// The part that an endpoint belongs to or is lent to. Empty if there is none, also for
    /// kNoEndpoint.
    std::string_view tenant_of(EndpointId id) const {
        const PartId part = id == kNoEndpoint ? kInBase : endpoint(id).tenant();
        return part == kInBase ? std::string_view() : model_.parts[part].name;
    }

    const TextHashes& text_hashes() const { return hashes_; }

    /// A multicast address belongs to no endpoint, even if an endpoint's prefix covers it.
    EndpointId endpoint_at(const wire::IpAddress& address, wire::NetworkId network) const {
        if (address.is_multicast()) return kNoEndpoint;
        if (network == wire::NetworkId::standard) return addresses_.find(address);
        const auto found = addresses_by_network_.find(network);
        return found == addresses_by_network_.end() ? kNoEndpoint : found->second.find(address);
    }

    /// As endpoint_at(), for the addresses that hosts use without being given them. No endpoint has
    /// 0.0.0.0, 255.255.255.255 or ::, and a prefix such as ::/0 does not give it link-local ones.
    EndpointId owner_on_link(const wire::IpAddress& address, wire::NetworkId network) const;

    /// Whether a grant gives the address out in this network, and no endpoint has it.
    bool is_vacant(const wire::IpAddress& address, wire::NetworkId network) const;

    const NetworkMap& networks() const { return networks_; }

    /// Whether any endpoint names a host, or is one with two addresses.
    bool has_hosts() const { return !hosts_.empty(); }
    /// If none is named, an alias is always of the other family.
    bool has_named_hosts() const { return hosts_.has_named_hosts(); }
    /// An endpoint that names no host is a machine by itself.
    HostId host_of(EndpointId id) const { return hosts_.host_of(id); }
    /// Whether the policy gives the GUID to any endpoint of this endpoint's machine.
    bool owns_guid(EndpointId id, wire::Guid guid) const { return guids_.gives(guid, host_of(id)); }
    /// The first endpoint of a machine that the policy gives the GUID to, or kNoEndpoint.
    EndpointId owner_of_guid(wire::Guid guid) const { return guids_.owner_of(guid); }
    /// The other single addresses of the host that has this single address, in any network.
    /// Empty if the address's endpoint is not one host, or has the address only within a prefix.
    std::span<const wire::ScopedAddress> aliases_of(const wire::ScopedAddress& address) const {
        return hosts_.aliases_of(address);
    }

    /// Null if there is none with this number.
    const Partition* partition(std::uint16_t number) const {
        const Rank rank = rank_by_number_[number];
        return rank == kNoRank ? nullptr : ranked_[rank];
    }

    Membership membership(EndpointId endpoint, const Partition& partition) const;

    /// The partitions that list a multicast group, in order of choice.
    std::span<const Partition* const> partitions_of_group(const wire::ScopedAddress& group) const;

    /// Calls `visit(partition, membership of a, membership of b)` for the partitions that hold
    /// both, in order of choice (policy order with the default partition last), until it returns
    /// true.
    template <typename Visit>
    void visit_shared(EndpointId a, EndpointId b, Visit visit) const {
        // A server may be in thousands of partitions, so go through the shorter list.
        const bool swapped = keys_of(b).size() < keys_of(a).size();
        const auto held_keys = keys_of(swapped ? b : a);
        auto held = held_keys.begin();
        auto open = is_among_everyone(swapped ? b : a) ? open_to_everyone_.begin()
                                                       : open_to_everyone_.end();
        while (held != held_keys.end() || open != open_to_everyone_.end()) {
            const bool listed = held != held_keys.end() &&
                                (open == open_to_everyone_.end() || held->rank <= open->rank);
            const PartitionKey own = listed ? *held++ : *open;
            if (open != open_to_everyone_.end() && open->rank == own.rank) ++open;
            const Membership other = membership_at(swapped ? a : b, own.rank);
            if (own.membership == kNone || other == kNone) continue;
            if (visit(*ranked_[own.rank], swapped ? other : own.membership,
                      swapped ? own.membership : other)) {
                return;
            }
        }
    }

    /// In policy order, full before limited, an indx0 partition first.
    std::vector<wire::PKey> pkey_table(EndpointId endpoint) const;

private:
    using Rank = std::uint16_t;  // a partition's place in the order of choice
    static constexpr Rank kNoRank = 0xffff;

    struct PartitionKey {
        Rank rank;
        Membership membership;
    };

    void index_addresses();
    void index_partitions();
    void index_keys();

    std::span<const PartitionKey> keys_of(EndpointId endpoint) const {
        return {keys_.data() + first_key_[endpoint], keys_.data() + first_key_[endpoint + 1]};
    }
    bool is_in_default_network(EndpointId id) const {
        return networks_.empty() || endpoint(id).network == wire::NetworkId::standard;
    }
    /// Whether OpenSM's ALL includes it. A part's endpoint gets in only by a join.
    bool is_among_everyone(EndpointId id) const {
        return (model_.parts.empty() || endpoint(id).part == kInBase) && is_in_default_network(id);
    }
    Membership membership_at(EndpointId endpoint, Rank rank) const;

    Model model_;
    TextHashes hashes_;
    HostMap hosts_;
    GuidMap guids_;
    NetworkMap networks_;
    AddressMap addresses_;  // of the default network
    absl::flat_hash_map<wire::NetworkId, AddressMap> addresses_by_network_;
    absl::flat_hash_map<wire::NetworkId, AddressMap> granted_addresses_;
    std::vector<const Partition*> ranked_;
    std::vector<Rank> rank_by_number_;
    std::vector<PartitionKey> keys_;  // by endpoint, then by rank
    std::vector<std::uint32_t> first_key_;
    std::vector<PartitionKey> open_to_everyone_;
    absl::flat_hash_map<wire::ScopedAddress, std::vector<const Partition*>> groups_;
};

}  // namespace rocegate::policy
