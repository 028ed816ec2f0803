#include "forward/pairs.hpp"

#include "datapath/cache/direct_mapped.hpp"
#include "datapath/stages/forward.hpp"

namespace rocegate::forward {

namespace {

using datapath::Burst;
using datapath::Packet;

class PairsStage final : public datapath::ForwardStage {
public:
    explicit PairsStage(const Pairs& pairs) : pairs_(pairs) {}

    void run(Burst& burst) override {
        burst.egress = pairs_.peer_of(burst.port);
        if (burst.rules->has_egress_rules() && !burst.rules->monitors) check_bindings(burst);
    }

private:
    using Cache = datapath::DirectMappedCache<4, Verdict, 8192>;

    void check_bindings(Burst& burst);
    Verdict check_with_cache(const Burst& burst, const Packet& packet);

    const Pairs& pairs_;
    Cache cache_;
};

/// The paired port has to be one of the receiver's, and must not be where the source MAC belongs.
Verdict check_peer(const datapath::Ruleset& rules, PortIndex port, PortIndex peer,
                   const Packet& packet) {
    const datapath::EgressRules& egress = rules.egress();
    const wire::Frame& frame = packet.frame;
    if (egress.rightful_ports(frame.ethernet().source, frame.vlan(), port)[peer])
        return Verdict::spoofed_source;
    const std::uint16_t partition = packet.result.key.partition();
    const wire::NetworkId network = rules.network_of_vlan(frame.vlan());
    // Outside partitions, only a frame in a listed VNI has a receiver that the policy knows.
    if (partition == 0 && packet.network() == network) return Verdict::forward;
    const wire::IpAddress destination = frame.destination();
    const PortMask ports = destination.is_multicast()
                               ? egress.ports_of_members(partition)
                               : egress.ports_of(rules.policy().endpoint_at(destination, network));
    return ports.none() || ports[peer] ? Verdict::forward : Verdict::no_route;
}

Verdict PairsStage::check_with_cache(const Burst& burst, const Packet& packet) {
    const std::uint16_t partition = packet.result.key.partition();
    const auto check = [&] {
        return check_peer(*burst.rules, burst.port, burst.egress_of(packet), packet);
    };
    if (partition == 0) return check();
    const wire::IpAddress destination = packet.frame.destination();
    const Cache::Key key{destination.high(), destination.low(),
                         datapath::Ingress::of(packet.frame, burst.port).link(),
                         std::uint64_t{partition} << 16U | burst.port};
    return cache_.get(epoch_of(*burst.rules), key, cache_.place_of(key), check);
}

void PairsStage::check_bindings(Burst& burst) {
    constexpr std::uint32_t kOnlyVersion = 1;  // since the pairs never change
    for (Packet& packet : burst.packets()) {
        if (burst.cached_adjacency(packet).version == kOnlyVersion || !packet.result.is_permitted())
            continue;
        if (const Verdict verdict = check_with_cache(burst, packet); verdict != Verdict::forward) {
            burst.refuse(packet, verdict);
        } else {
            burst.note_adjacency(packet, {kOnlyVersion, burst.egress_of(packet)});
        }
    }
}

}  // namespace

std::unique_ptr<datapath::ForwardStage> Pairs::make_stage(datapath::RoundClock&) const {
    return std::make_unique<PairsStage>(*this);
}

datapath::Egress Pairs::explain_egress(const datapath::Ruleset& rules, PortIndex port,
                                       const Packet& packet) const {
    const PortIndex peer = peer_of(port).value_or(port);
    const Verdict verdict = rules.has_egress_rules() && !rules.monitors
                                ? check_peer(rules, port, peer, packet)
                                : Verdict::forward;
    if (verdict == Verdict::spoofed_source)
        return {"the source's MAC is bound to the paired port", verdict};
    if (verdict != Verdict::forward)
        return {"the destination is not bound to the pair of the source's port", verdict};
    return {"it is the pair of the source's port", verdict, {{{peer}}}};
}

}  // namespace rocegate::forward
