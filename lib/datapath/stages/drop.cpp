#include "datapath/stages/drop.hpp"

#include <rte_mbuf.h>

namespace rocegate::datapath {

namespace {

/// A burst that was dropped before the rules has no ruleset, and no sender either.
Identity tenant_of(const Result& result, const Burst& burst) {
    if (result.sender == policy::kNoEndpoint) return policy::kNoEndpoint;
    return burst.rules->identities().tenant_of(result.sender);
}

}  // namespace

void DropStage::run(Burst& burst) {
    if (!burst.has_exceptions) return;
    PortCounters& counters = counters_.ports[burst.account];
    std::array<rte_mbuf*, kBurst> dropped;
    unsigned count = 0;
    burst.remove_if([&](Packet& packet, rte_mbuf* mbuf) {
        const Verdict verdict = packet.result.verdict;
        if (verdict == Verdict::forward) return false;
        const bool is_tolerated = burst.passes(packet);
        if (is_drop(verdict) && verdict != Verdict::standby && burst.source == Source::wire) {
            sampler_.offer(mbuf, packet.result, tenant_of(packet.result, burst), burst.port,
                           is_tolerated, clock_.now());
        }
        (is_tolerated ? counters.tolerated : counters.verdicts)[index_of(verdict)].add();
        // A frame that only monitor mode lets through is no traffic of the partition.
        if (is_tolerated && verdict != Verdict::over_rate) packet.result.key = {};
        if (!is_tolerated) dropped[count++] = mbuf;
        return !is_tolerated;
    });
    rte_pktmbuf_free_bulk(dropped.data(), count);
}

}  // namespace rocegate::datapath
