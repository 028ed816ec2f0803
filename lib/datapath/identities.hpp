#pragma once

#include <memory>
#include <vector>

#include "policy/policy.hpp"

namespace rocegate::datapath {

/// A number that an endpoint or a part keeps through reloads, for as long as it keeps its name.
/// Connections and quotas go by it, so a reload need not renumber them.
using Identity = std::uint32_t;

/// A hash of a tenant's name, for what must outlast the tenant: its identity goes to another.
using TenantKey = std::uint64_t;
inline constexpr TenantKey kNoTenant = 0;

/// A tenant is a part with all its own and borrowed endpoints, or else one endpoint of the base.
/// Whatever the gateway shares out goes by tenant, so that more endpoints gain a part nothing.
class Identities {
public:
    /// A new endpoint or part gets a number that is not in use in `previous`.
    Identities(std::shared_ptr<const policy::Policy> policy, const Identities* previous);

    /// kNoEndpoint stands for itself in these three.
    Identity of(policy::EndpointId id) const {
        return id == policy::kNoEndpoint ? id : by_endpoint_[id];
    }
    Identity of_host(policy::EndpointId id) const {
        return id == policy::kNoEndpoint ? id : by_endpoint_[policy_->host_of(id)];
    }
    policy::EndpointId endpoint_with(Identity identity) const {
        return identity < endpoints_.size() ? endpoints_[identity] : policy::kNoEndpoint;
    }
    /// Null unless it is the identity of a part.
    const policy::PartQuota* part_with(Identity identity) const {
        if (identity >= parts_.size() || parts_[identity] == policy::kInBase) return nullptr;
        return &policy_->model().parts[parts_[identity]];
    }

    /// The identity of the endpoint's part, or else its own. It is kNoEndpoint for an ID that this
    /// policy lacks, which a frame may have if it has waited through a reload.
    Identity tenant_of(policy::EndpointId id) const {
        return id < tenants_.size() ? tenants_[id] : policy::kNoEndpoint;
    }
    /// kNoTenant if no endpoint has the identity.
    TenantKey tenant_key(Identity endpoint) const;
    std::size_t tenant_count() const { return tenant_count_; }

    /// All are lower than this.
    std::size_t end() const { return endpoints_.size(); }

private:
    bool is_in_use(Identity identity) const;

    std::shared_ptr<const policy::Policy> policy_;
    std::vector<Identity> by_endpoint_;
    std::vector<policy::EndpointId> endpoints_;  // by identity
    std::vector<policy::PartId> parts_;          // by identity
    std::vector<Identity> tenants_;              // by endpoint
    std::size_t tenant_count_ = 0;
};

/// A tenant's place in an array of policy::kMaxEndpoints, for threads that cannot grow one. Two
/// tenants share a place only when more identities than that are in use.
inline std::size_t share_of(Identity tenant) {
    return tenant % policy::kMaxEndpoints;
}

}  // namespace rocegate::datapath
