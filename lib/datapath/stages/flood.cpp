#include "datapath/stages/flood.hpp"

#include <rte_mbuf.h>

#include "datapath/forwarded.hpp"

namespace rocegate::datapath {

void FloodStage::run(const Burst& burst, Next next) {
    part_.port = burst.port;
    part_.rx_queue = burst.rx_queue;
    part_.rules = burst.rules;
    part_.is_congested = burst.is_congested;
    part_.source = burst.source;
    for (std::size_t i = 0; i < burst.size; ++i) {
        Packet packet = burst.slots[i];
        if (packet.egress < kFirstFlood) {
            add(packet, burst.mbufs[i], burst.charges[i], burst.account, next);
            continue;
        }
        const PortMask& ports = burst.floods[packet.egress - kFirstFlood];
        for (PortIndex port = next_port(ports); port < kMaxPorts; port = next_port(ports, ++port)) {
            packet.egress = port;
            if (rte_mbuf* copy = rte_pktmbuf_copy(burst.mbufs[i], pool_, 0, UINT32_MAX))
                add(packet, copy, {}, kUncounted, next);
        }
        count_forwarded(counters_, burst.account, ForwardedFrame::of(burst, i));
        rte_pktmbuf_free(burst.mbufs[i]);
    }
    pass_on(next);
}

void FloodStage::add(const Packet& packet, rte_mbuf* mbuf, Charge charge, PortIndex account,
                     Next next) {
    if (part_.size == kBurst || part_.account != account) pass_on(next);
    part_.account = account;
    part_.slots[part_.size] = packet;
    part_.charges[part_.size] = charge;
    part_.mbufs[part_.size++] = mbuf;
}

void FloodStage::pass_on(Next next) {
    if (part_.size > 0) next(part_);
    part_.size = 0;
}

}  // namespace rocegate::datapath
