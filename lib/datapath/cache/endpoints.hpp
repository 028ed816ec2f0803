#pragma once

#include "datapath/cache/direct_mapped.hpp"
#include "datapath/rules.hpp"

namespace rocegate::datapath {

/// One thread's cache of the results of identify(). Refused frames have no table entry, and without
/// this a flood of them would cost more than twice what good traffic does.
class EndpointCache {
    using Cache = DirectMappedCache<6, EndpointPair, 16384>;

public:
    /// Returns the place for get().
    Cache::Place prefetch(const Packet& packet) const {
        const Cache::Place place = cache_.place_of(key_of(packet));
        cache_.prefetch(place);
        return place;
    }

    /// The answer lasts until the next call.
    const EndpointPair& get(const Ruleset& rules, const Packet& packet, Cache::Place place) {
        return cache_.get(epoch_of(rules), key_of(packet), place, [&] {
            return identify(rules, packet.frame, packet.network(), packet.ingress);
        });
    }
    const EndpointPair& get(const Ruleset& rules, const Packet& packet) {
        return get(rules, packet, cache_.place_of(key_of(packet)));
    }

private:
    [[gnu::always_inline]] static Cache::Key key_of(const Packet& packet) {
        static_assert(wire::kNetworkBits <= 40 && kMaxPorts <= 256);
        const wire::Frame& frame = packet.frame;
        const wire::IpAddress source = frame.source();
        const wire::IpAddress destination = frame.destination();
        return {source.high(),
                source.low(),
                destination.high(),
                destination.low(),
                packet.ingress.link() | std::uint64_t{frame.ipv6} << Ingress::kLinkBits,
                number(packet.network()) << 24U | std::uint64_t{packet.ingress.port()} << 16U |
                    frame.partition_key().value()};
    }

    Cache cache_;
};

}  // namespace rocegate::datapath
