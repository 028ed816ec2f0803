#include "datapath/identities.hpp"

#include <absl/hash/hash.h>

namespace rocegate::datapath {

using policy::kInBase;
using policy::kNoEndpoint;

Identities::Identities(std::shared_ptr<const policy::Policy> policy, const Identities* previous)
    : policy_(std::move(policy)) {
    using Names = absl::flat_hash_map<std::string_view, Identity>;
    Names endpoint_names;
    Names part_names;
    if (previous != nullptr) {
        endpoint_names.reserve(previous->by_endpoint_.size());
        for (Identity identity = 0; identity < previous->end(); ++identity) {
            if (const auto id = previous->endpoint_with(identity); id != kNoEndpoint)
                endpoint_names.emplace(previous->policy_->endpoint(id).name, identity);
            if (const auto* part = previous->part_with(identity))
                part_names.emplace(part->name, identity);
        }
    }
    Identity fresh = 0;
    const auto identity_for = [&](const Names& names, std::string_view name) {
        while (previous != nullptr && previous->is_in_use(fresh)) ++fresh;
        const auto known = names.find(name);
        const Identity identity = known != names.end() ? known->second : fresh++;
        if (identity >= end()) {
            endpoints_.resize(identity + 1, kNoEndpoint);
            parts_.resize(identity + 1, kInBase);
        }
        return identity;
    };
    std::vector<Identity> by_part;
    for (const policy::PartQuota& part : policy_->model().parts) {
        const Identity identity = identity_for(part_names, part.name);
        parts_[identity] = static_cast<policy::PartId>(by_part.size());
        by_part.push_back(identity);
    }
    tenant_count_ = by_part.size();
    for (const policy::Endpoint& endpoint : policy_->model().endpoints) {
        const Identity identity = identity_for(endpoint_names, endpoint.name);
        endpoints_[identity] = static_cast<policy::EndpointId>(by_endpoint_.size());
        by_endpoint_.push_back(identity);
        tenants_.push_back(endpoint.tenant() == kInBase ? identity : by_part[endpoint.tenant()]);
        if (endpoint.tenant() == kInBase) ++tenant_count_;
    }
}

bool Identities::is_in_use(Identity identity) const {
    return endpoint_with(identity) != kNoEndpoint || part_with(identity) != nullptr;
}

TenantKey Identities::tenant_key(Identity endpoint) const {
    const policy::EndpointId id = endpoint_with(endpoint);
    if (id == kNoEndpoint) return kNoTenant;
    const policy::PartQuota* part = part_with(tenant_of(id));
    using Name = std::pair<bool, std::string_view>;
    return absl::Hash<Name>()(part != nullptr ? Name(true, part->name)
                                              : Name(false, policy_->endpoint(id).name));
}

}  // namespace rocegate::datapath
