#include "datapath/trace/filter.hpp"

namespace rocegate::datapath {

void FilterFields::name_ends(const policy::Policy& policy, wire::NetworkId inner,
                             wire::NetworkId outer) {
    for (std::size_t end = 0; end < addresses.size(); ++end) {
        const auto& address = addresses[end];
        const auto id =
            address ? policy.endpoint_at(*address, end < 2 ? inner : outer) : policy::kNoEndpoint;
        if (id == policy::kNoEndpoint) continue;
        const policy::Endpoint& endpoint = policy.endpoint(id);
        endpoints[end] = endpoint.name;
        if (endpoint.tenant() != policy::kInBase)
            tenants[end] = policy.model().parts[endpoint.tenant()].name;
    }
}

bool TraceFilter::admits(const FilterFields& fields) const {
    const auto is_at_an_end = [](const auto& wanted, const auto& ends) {
        return !wanted || std::count(ends.begin(), ends.end(), *wanted) > 0;
    };
    const auto is_wanted_address = [&](const std::optional<wire::IpAddress>& each) {
        return !address || (each && address->contains(*each));
    };
    return is_at_an_end(endpoint, fields.endpoints) && is_at_an_end(tenant, fields.tenants) &&
           is_at_an_end(qpn, fields.qpns) &&
           std::ranges::any_of(fields.addresses, is_wanted_address) &&
           (!partition || *partition == fields.partition) &&
           (!network || *network == fields.network) && (!port || fields.is_at_wanted_port) &&
           (!verdicts || (*verdicts & fields.verdicts).any());
}

}  // namespace rocegate::datapath
