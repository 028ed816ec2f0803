#include "forward/route/hold.hpp"

#include "forward/route/error_output.hpp"
#include "forward/route/output.hpp"

namespace rocegate::forward {

bool NeighbourHold::hold(const RouteStep& step, std::size_t index, const NeighbourKey& neighbour) {
    datapath::Burst& burst = step.burst;
    datapath::Packet& packet = burst.slots[index];
    const SenderId sender = step.sender_of(packet.frame).id;
    const NeighbourQueue::Outcome outcome =
        queue_.push(neighbour,
                    {packet, burst.mbufs[index], burst.port, burst.account, burst.source,
                     burst.rules->stamp_for(packet.frame), sender, burst.charges[index]},
                    step.clock.now());
    if (outcome == NeighbourQueue::Outcome::no_room) burst.refuse(packet, Verdict::no_route);
    if (outcome == NeighbourQueue::Outcome::held_and_unrequested) {
        const Interface& link = *step.tables.interface(neighbour.interface);
        const auto known = step.tables.neighbours.find(neighbour);
        const bool is_forbidden =
            known != step.tables.neighbours.end() && step.find_neighbour(neighbour) == nullptr;
        step.kernel.resolve(neighbour, sender, owner_id_of(*burst.rules, link, neighbour.address),
                            is_forbidden ? std::optional(known->second.mac) : std::nullopt);
    }
    return outcome != NeighbourQueue::Outcome::no_room;
}

bool NeighbourHold::resume(const RouteStep& step) {
    constexpr Duration kScanInterval = std::chrono::milliseconds(100);
    if (queue_.waiting().empty()) return false;
    const Time now = step.clock.now();
    if (step.tables.version == scanned_version_ && now < next_scan_) return false;
    for (NeighbourQueue::Waiting& waiting : queue_.waiting()) {
        if (waiting.refusal == Verdict::forward && now < waiting.deadline &&
            step.find_neighbour(waiting.key) == nullptr) {
            continue;
        }
        release(step, waiting);
        return true;
    }
    scanned_version_ = step.tables.version;
    next_scan_ = now + kScanInterval;
    return false;
}

/// Takes out the oldest frames of one neighbour, as far as they came by one port.
void NeighbourHold::release(const RouteStep& step, NeighbourQueue::Waiting& waiting) {
    datapath::Burst& burst = step.burst;
    const NeighbourEntry* neighbour = step.find_neighbour(waiting.key);
    const Interface* way = step.tables.interface(waiting.key.interface);
    const Verdict refusal = waiting.refusal;
    burst.reset(waiting.first->port, waiting.first->account, waiting.first->source);
    burst.egress.reset();
    for (std::size_t left = std::min(waiting.size, datapath::kBurst); left > 0; --left) {
        const NeighbourQueue::Held& held = *waiting.first;
        if (held.port != burst.port || held.account != burst.account) break;
        const std::size_t index = burst.size++;
        datapath::Packet& packet = burst.slots[index] = held.packet;
        packet.frame.data = datapath::head_of(burst.mbufs[index] = held.mbuf);
        burst.charges[index] = held.charge;
        if (refusal != Verdict::forward) {
            burst.refuse(packet, refusal);
        } else if (burst.source == datapath::Source::wire &&
                   held.stamp != burst.rules->stamp_for(packet.frame)) {
            burst.refuse(packet, Verdict::no_route);  // the new policy may forbid it
        } else if (neighbour == nullptr) {
            refuse_with_error(step, index, {IcmpError::Kind::no_neighbour});
        } else {
            send_to({.port = way->port, .vlan = way->vlan, .macs = {neighbour->mac, way->mac}},
                    burst, index);
            burst.egress = way->port;
        }
        queue_.pop(waiting);
    }
}

void NeighbourHold::abandon(Verdict reason) {
    for (NeighbourQueue::Waiting& waiting : queue_.waiting()) waiting.refusal = reason;
    next_scan_ = Time::min();
}

}  // namespace rocegate::forward
