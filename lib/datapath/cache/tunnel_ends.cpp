#include "datapath/cache/tunnel_ends.hpp"

#include <algorithm>

namespace rocegate::datapath {

wire::NetworkId TunnelEnds::look_up(const Ruleset& rules, const wire::Frame& outer,
                                    std::uint32_t vni, PortIndex port) {
    const policy::Network* network = rules.policy().networks().of_vni(vni);
    if (network == nullptr) return wire::network_of_unlisted(vni);
    const auto tunnel_end_at = [&](const wire::IpAddress& address) {
        const policy::EndpointId id =
            rules.policy().endpoint_at(address, rules.network_of_vlan(outer.vlan()));
        const bool is_disguised = outer.ipv6 && address.is_v4();
        return !is_disguised && std::ranges::binary_search(network->vteps, id) ? std::optional(id)
                                                                               : std::nullopt;
    };
    const auto sender = tunnel_end_at(outer.source());
    if (!sender || !rules.may_send_from(*sender, Ingress::of(outer, port)))
        return wire::NetworkId::forged;
    return tunnel_end_at(outer.destination()) ? network->id : wire::NetworkId::misdirected;
}

}  // namespace rocegate::datapath
