#pragma once

#include <atomic>
#include <deque>

#include "datapath/pipeline.hpp"
#include "gateway/lane.hpp"

namespace rocegate::gateway {

/// Polls some lanes on one core, and takes each frame from receive to transmit.
class Worker {
public:
    /// With `spins` it never sleeps, for the lowest latency after a pause.
    Worker(datapath::Shared& shared, unsigned index, bool spins);

    Lane& add_lane(Lane::Route route, const drivers::Pool& own_pool);

    /// Until stop(). The control core must go on serving until this has returned.
    void run();
    void stop() { stopping_.store(true, std::memory_order_relaxed); }

    datapath::Handoff& handoff() { return handoff_; }
    const datapath::Pipeline& pipeline() const { return pipeline_; }
    const std::deque<Lane>& lanes() const { return lanes_; }
    /// The time that it has spent finding nothing to do.
    Duration idle_time() const { return Duration(idle_nanoseconds_.get()); }

private:
    /// A frame that waits for the control core remembers its lane in its mbuf.
    Lane& lane_of(const rte_mbuf* frame);

    bool poll(Lane& lane, std::uint16_t lane_index);
    bool release_held();
    void finish(Lane& lane, rte_mbuf* frame, datapath::Ruling ruling);
    void free_dropped();
    void rest();
    void drain();

    datapath::Handoff handoff_;
    datapath::Pipeline pipeline_;
    std::deque<Lane> lanes_;
    bool spins_;
    std::atomic<bool> stopping_{false};
    unsigned dropped_count_ = 0;
    std::array<rte_mbuf*, datapath::kBurst> dropped_{};
    PagedArray<std::array<std::uint8_t, wire::kMaxFrameBytes>> copies_{datapath::kBurst};
    std::optional<Time> idle_since_;
    Time idle_counted_until_;
    Counter idle_nanoseconds_;
};

}  // namespace rocegate::gateway
