#pragma once

#include "datapath/cache/direct_mapped.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::datapath {

/// Says which network a VXLAN packet belongs to. A network's VNIs pass only between its tunnel
/// ends. It is for one thread, since it caches its answers.
class TunnelEnds {
public:
    wire::NetworkId network_of(const Ruleset& rules, const wire::Frame& outer, std::uint32_t vni,
                               PortIndex port) {
        const wire::IpAddress source = outer.source();
        const wire::IpAddress destination = outer.destination();
        const Cache::Key key{
            source.high(),
            source.low(),
            destination.high(),
            destination.low(),
            Ingress::of(outer, port).link() | std::uint64_t{outer.ipv6} << Ingress::kLinkBits,
            std::uint64_t{vni} << 16U | port};
        return cache_.get(epoch_of(rules), key, cache_.place_of(key),
                          [&] { return look_up(rules, outer, vni, port); });
    }

private:
    using Cache = DirectMappedCache<6, wire::NetworkId, 32768>;

    static wire::NetworkId look_up(const Ruleset& rules, const wire::Frame& outer,
                                   std::uint32_t vni, PortIndex port);

    Cache cache_;
};

}  // namespace rocegate::datapath
