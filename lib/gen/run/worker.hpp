#pragma once

#include "drivers/port/port_set.hpp"
#include "gen/engine/receiver.hpp"
#include "gen/plan/load.hpp"
#include "gen/rc/reliable.hpp"
#include "gen/run/layout.hpp"

struct rte_mbuf;

namespace rocegate::gen {

/// Sends one engine's frames on its own queues, and checks what comes back on its own queues.
class Worker {
public:
    static constexpr unsigned kBurst = 32;

    /// What all workers of a run have in common.
    struct Context {
        drivers::PortSet& ports;
        Flows& flows;
        Signalling& signalling;
        rc::Ends* ends;  // null in open loop
        bool is_checked;
    };
    /// Other threads may read it during a trial.
    struct Progress {
        Counter frames;
        Counter data_frames;
        Counter good;
        Counter failed_qps;
        Relaxed<std::int64_t> finished_at;  // on the steady clock; 0 while it has work
    };
    struct PortCounts {
        std::uint64_t sent = 0;
        std::uint64_t received = 0;
    };

    /// Throws InputError.
    Worker(const Context& context, Assignment assignment);
    ~Worker();
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    /// The load's rate must be in frames or bits.
    void begin(const Load& load, Time now);
    /// Begins no more messages.
    void stop() { engine_->stop(); }
    /// Sends and receives a burst. Returns whether there was anything to do.
    bool run_round(Time now);
    /// Whether a port has refused the waiting frames for 3 s.
    bool is_stuck(Time now) const;
    /// Whether that has happened at any time in this trial.
    bool was_stuck() const { return was_stuck_; }
    bool has_backlog() const { return has_backlog_; }
    /// Whether the next frame is due so soon that the worker should not yield its CPU.
    bool is_nearly_due(Time now) const;

    const Progress& progress() const { return progress_; }
    const Engine& engine() const { return *engine_; }
    const Tally& tally() const { return tally_; }
    const PortCounts& counts_of(std::size_t port) const { return tx_queues_[port].counts; }
    Duration blocked_time() const { return blocked_time_; }

private:
    struct TxQueue {
        drivers::Port* port;
        std::optional<std::uint16_t> queue;
        unsigned count = 0;
        std::array<rte_mbuf*, kBurst> frames{};
        PortCounts counts;
    };

    TemplateId& template_id_of(rte_mbuf* mbuf) const;
    unsigned fill(Time now);
    unsigned write_control_frames(std::span<const Buffer> buffers, FrameDescriptor* frames,
                                  Time now);
    void flush();
    unsigned receive();

    drivers::PortSet& ports_;
    int template_id_offset_;
    Signalling& signalling_;
    Tally tally_;
    double share_of_flows_;
    std::vector<std::pair<std::uint8_t, std::uint16_t>> rx_queues_;
    std::vector<TxQueue> tx_queues_;
    std::unique_ptr<Engine> engine_;
    Receiver receiver_;
    Pacer pacer_;

    unsigned mbufs_used_ = kBurst;  // counted from the start
    std::array<rte_mbuf*, kBurst> free_mbufs_{};
    std::array<Buffer, kBurst> buffers_;  // the data areas of `free_mbufs_`
    bool has_backlog_ = false;
    bool was_stuck_ = false;
    Time last_round_;
    Time last_taken_;
    Duration blocked_time_{};
    alignas(kCacheLine) Progress progress_;
};

}  // namespace rocegate::gen
