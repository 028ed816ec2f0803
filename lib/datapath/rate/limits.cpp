#include "datapath/rate/limits.hpp"

namespace rocegate::datapath {

namespace {

bool sets_rates(const policy::Model& model) {
    const auto has_rate = [](const auto& each) { return each.rate.has_value(); };
    return std::ranges::any_of(model.partitions, has_rate) ||
           std::ranges::any_of(model.parts, has_rate) ||
           std::ranges::any_of(model.endpoints, has_rate);
}

}  // namespace

Rates::Rates(const policy::Policy& policy, const Identities& identities) {
    const policy::Model& model = policy.model();
    if (!sets_rates(model)) return;
    rates_.resize(kFirstOwnLimit + identities.end());
    is_limited_.resize(identities.end());
    for (const policy::Partition& partition : model.partitions) {
        rates_[partition.number] = partition.rate.value_or(0) / 8;
        limits_any_partition_ |= partition.rate.has_value();
    }
    for (policy::EndpointId id = 0; id < model.endpoints.size(); ++id) {
        const policy::Endpoint& endpoint = model.endpoints[id];
        double& own = rates_[kFirstOwnLimit + identities.of(id)];
        double& tenant = rates_[kFirstOwnLimit + identities.tenant_of(id)];
        own = endpoint.rate.value_or(0) / 8;
        if (endpoint.tenant() != policy::kInBase)
            tenant = model.parts[endpoint.tenant()].rate.value_or(0) / 8;
        is_limited_[identities.of(id)] = own != 0 || tenant != 0 ? 1 : 0;
    }
}

}  // namespace rocegate::datapath
