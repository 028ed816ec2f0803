#pragma once

#include "datapath/cache/endpoints.hpp"
#include "datapath/packet.hpp"
#include "flow/table.hpp"

namespace rocegate::datapath {

/// Whether the entry is the packet's, and its cached verdict covers the packet.
inline bool permits(const flow::Entry& entry, const Packet& packet, std::uint32_t generation) {
    if (entry.generation.load(std::memory_order_acquire) < generation) [[unlikely]] {
        return false;
    }
    // One branch for all the fields, since they nearly always agree.
    const flow::CachedVerdict& cached = entry.cached;
    return (entry.difference_from(packet.frame) | (entry.qp.word() ^ packet.qp.word()) |
            (cached.wire_key ^ packet.frame.pkey().value()) |
            (packet.operation & ~cached.operations) |
            packet.ingress.difference_from(ingress_of(cached), cached.ingress_parts)) == 0;
}

/// Permits each frame that matches its flow entry's cached verdict, and leaves
/// all others to the classify stage.
class FlowLookupStage {
public:
    FlowLookupStage(const flow::Table& table, const EndpointCache& endpoints)
        : table_(table), endpoints_(endpoints) {}

    /// Guesses each frame's entry from its hash, and starts to fetch it. For a frame with no entry
    /// it fetches what the classify stage will need. The ICRC stage runs meanwhile.
    void prefetch(Burst& burst) const;

    void run(Burst& burst) const;

private:
    const flow::Table& table_;
    const EndpointCache& endpoints_;
};

}  // namespace rocegate::datapath
