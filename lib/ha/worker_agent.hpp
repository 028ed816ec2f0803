#pragma once

#include "datapath/packet.hpp"
#include "datapath/ring.hpp"
#include "ha/heartbeat_filter.hpp"
#include "ha/lease.hpp"

namespace rocegate::ha {

/// The election's part of one worker. It checks the forwarding lease, and passes announcements and
/// hosts' MACs to the election's thread.
class WorkerAgent {
public:
    explicit WorkerAgent(ForwardingLease& lease) : lease_(lease) {}

    // For the worker.
    /// Returns whether this gateway has become master since the last round.
    bool begin_round();
    /// Whether the lease that the round began with is still valid.
    bool may_forward(Time now) const {
        return term_ % 2 == 1 && term_ == lease_.term.load(std::memory_order_relaxed) &&
               now < lease_.expires.load(std::memory_order_relaxed);
    }
    /// Tells the election that the worker has dropped all frames from before the lease changed.
    void confirm_term() { confirmed_term_.store(term_, std::memory_order_release); }
    /// Takes the place of the pipeline on a standby, which wants only the announcements.
    static void refuse_as_standby(datapath::Burst& burst);
    /// Passes on the announcements and the source MACs of a burst that has its verdicts.
    void observe(const datapath::Burst& burst, Time now);

    // For the election.
    std::uint64_t rounds() const { return rounds_.get(); }
    std::uint64_t roce_bursts() const { return roce_bursts_.get(); }
    bool has_confirmed_term() const { return confirmed_term_.load() == lease_.term.load(); }
    bool pop(ReceivedAnnouncement& received) { return heard_.pop(received); }
    bool pop(MacEntry& host) { return hosts_.pop(host); }
    bool has_heard() const { return !heard_.empty(); }

private:
    struct RecentMac {
        MacEntry host;
        std::uint32_t period;
    };

    static constexpr unsigned kRecentMacBits = 12;

    void hear(const datapath::Packet& packet, std::uint8_t port, Time now);
    void learn_mac(const datapath::Packet& packet, std::uint8_t port, Time now);

    ForwardingLease& lease_;
    std::uint32_t term_ = 0;
    Counter rounds_;
    Counter roce_bursts_;
    std::atomic<std::uint32_t> confirmed_term_{0};
    HeartbeatFilter filter_;
    PagedArray<RecentMac> recent_macs_{1U << kRecentMacBits};
    datapath::Ring<ReceivedAnnouncement> heard_{4095};
    datapath::Ring<MacEntry> hosts_{4095};
};

}  // namespace rocegate::ha
