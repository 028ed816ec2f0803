#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/inlined_vector.h>

#include "policy/claim.hpp"
#include "policy/site_needs.hpp"

namespace rocegate::policy {

/// Records what the base and each admitted part have, so that one more part is judged in a time
/// that depends only on its own size. Any parts that it admits together make a valid policy, and it
/// would admit them in any order.
class Claims {
public:
    /// The base, the needs and each part must outlive it. `parts` is about how many will come.
    Claims(const Base& base, const SiteNeeds& needs, std::size_t parts);

    /// Throws InputError, and then changes nothing, if the part goes beyond its grant, does not fit
    /// the base or the site, or takes what is another's.
    void admit(const Part& part);
    /// The part must have been admitted.
    void release(const Part& part);

private:
    struct HeldPrefix {
        wire::Prefix prefix;
        Holder holder;
    };
    /// No prefix in it lies within another.
    using Prefixes =
        absl::btree_map<std::tuple<wire::NetworkId, bool, wire::IpAddress>, HeldPrefix>;

    static Prefixes outermost_prefixes(const Model& model, const Part* part);
    static const HeldPrefix* find_overlap(const Prefixes& prefixes, wire::NetworkId network,
                                          const wire::Prefix& prefix);

    void check_size(const Part& part) const;
    void check_imports(const Part& part) const;
    void check_members(const Part& part) const;
    void check_bindings(const Part& part) const;
    void check_claims(const Part& part) const;
    void check_addresses(const Part& part) const;
    void add(const Model& model, const Part* part);
    void count(const Model& model, std::ptrdiff_t sign);
    /// Null for the default network.
    const Network* home_of(const Endpoint& endpoint, const Part& part) const;

    const Base& base_;
    const SiteNeeds& needs_;
    absl::flat_hash_map<wire::NetworkId, const Network*> base_networks_;
    absl::flat_hash_map<std::string_view, const Endpoint*> granted_vteps_;
    absl::flat_hash_map<std::string_view, const Endpoint*> lendable_;
    absl::flat_hash_map<std::string_view, const Partition*> base_partitions_;
    /// The hosts that grants share, with the number of single addresses that each has.
    absl::flat_hash_map<std::string_view, std::size_t> shared_hosts_;
    absl::flat_hash_map<Claim, absl::InlinedVector<Holder, 1>> holders_;
    Prefixes base_prefixes_;
    Prefixes part_prefixes_;
    /// The routers and servers of the exceptions that are no endpoints of the base.
    std::vector<HeldPrefix> excepted_;
    std::size_t parts_ = 0;
    std::size_t endpoints_ = 0;
    std::size_t networks_ = 0;
};

}  // namespace rocegate::policy
