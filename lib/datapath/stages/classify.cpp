#include "datapath/stages/classify.hpp"

#include "datapath/non_roce.hpp"

namespace rocegate::datapath {

void ClassifyStage::run(Burst& burst) {
    if (!burst.has_exceptions) return;
    const Ruleset& rules = *burst.rules;
    for (const std::size_t i : burst.uncached()) {
        Packet& packet = burst.slots[i];
        if (packet.entry != flow::kNoSlot || !packet.result.is_permitted()) continue;
        if (packet.frame.is_roce()) {
            const EndpointPair& pair = endpoints_.get(rules, packet, burst.endpoint_places[i]);
            packet.result = classify_roce(rules, table_, packet, pair);
            continue;
        }
        const NonRoceResult other =
            classify_non_roce(rules, packet.frame, packet.size,
                              Ingress::of(packet.frame, burst.port), packet.network());
        if (other.is_tunnelled_roce) counters_.tunnelled_roce.add();
        packet.result = Result::of(other.access, policy::kNoEndpoint);
    }
}

void ClassifyStage::run_again(const Ruleset& rules, Packet& packet) {
    packet.entry = flow::kNoSlot;
    packet.result = classify_roce(rules, table_, packet, endpoints_.get(rules, packet));
}

}  // namespace rocegate::datapath
