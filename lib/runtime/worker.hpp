#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>

#include "datapath/forwarder.hpp"
#include "datapath/pipeline.hpp"
#include "datapath/stages/count.hpp"
#include "datapath/stages/drop.hpp"
#include "datapath/stages/flood.hpp"
#include "datapath/stages/forward.hpp"
#include "datapath/stages/impair.hpp"
#include "datapath/stages/observe.hpp"
#include "datapath/stages/police.hpp"
#include "datapath/stages/receive.hpp"
#include "datapath/stages/rewrite.hpp"
#include "datapath/stages/trace.hpp"
#include "datapath/stages/transmit.hpp"
#include "ha/worker_agent.hpp"

namespace rocegate::runtime {

/// Polls some receive queues on one core, and takes each burst through all the stages.
class Worker {
public:
    /// What all workers of a gateway have in common.
    struct Context {
        datapath::Shared& shared;
        const datapath::Forwarder& forwarder;
        std::vector<datapath::Port*> ports;
        rte_mempool* own_pool;       // for the frames that the gateway makes
        ha::ForwardingLease* lease;  // null outside a group
        bool spins;                  // never sleeps, for the lowest latency after a pause
        /// Where ports do not pair up, for copies and for own frames that have to wait in a queue.
        rte_mempool* shared_pool = nullptr;
        bool analyses_flows = false;
    };

    /// The most mbufs that a worker keeps at a time for each port.
    static constexpr unsigned kMostHeld = datapath::TxQueue::kLongestBacklog;

    Worker(const Context& context, unsigned index);

    // One other thread at a time may change the queues, also while the worker runs.
    datapath::TxQueue& add_tx_queue(PortIndex port, std::uint16_t number,
                                    datapath::TxQueue::Feed feed);
    /// `tx` is the transmit queue that all its frames go to, if there is one.
    void add_rx_queue(PortIndex port, std::uint16_t number, datapath::TxQueue* tx);
    /// Has it forward the gateway's own frames that begin at this port.
    void add_own_frames(PortIndex port);
    /// Returns once the frames that came by the port no longer wait for a verdict or a rate.
    void stop_receiving(PortIndex port);
    void stop_sending(PortIndex port);

    /// Works until stop(). The control core must go on serving until this has returned.
    void run();
    void stop() { stopping_.store(true, std::memory_order_relaxed); }
    bool is_running() const { return is_running_.load(); }
    /// Gives every busy queue one turn. Returns whether there was anything to do. A test may say
    /// what time it is.
    bool run_round(std::optional<Time> now = std::nullopt);

    datapath::PuntQueue& punt_queue() { return pipeline_.punt().queue(); }
    /// Null outside a group.
    ha::WorkerAgent* agent() { return agent_.get(); }
    /// Null unless flows are analysed.
    datapath::DigestQueue* digests() { return observe_.queue(); }
    datapath::DropSampler& drops() { return drop_.sampler(); }
    const datapath::Counters& counters() const { return counters_; }
    /// Whether it has read all its replayed files to their ends.
    bool has_replayed_all() const;
    /// The time in which it has had frames to work on.
    Duration busy_time() const { return Duration(busy_nanoseconds_.get()); }

private:
    struct Queue {
        datapath::RxQueue rx;
        datapath::TxQueue* tx;
        std::uint16_t index;
    };

    using Job = absl::FunctionRef<void()>;

    void between_rounds(Job job);
    void do_job();
    bool poll(Queue& queue);
    bool resume_held_frames();
    bool resume_delayed_frames();
    bool forward_own_frames(PortIndex port);
    void forward_burst(std::optional<datapath::TracePath> waited);
    void choose_egress(std::optional<datapath::TracePath> waited);
    void send_burst();
    bool check_lease();
    bool poll_as_standby(Queue& queue);
    void count_busy_time();
    void idle();
    void drain();

    datapath::Burst burst_;
    datapath::Shared& shared_;
    std::vector<datapath::Port*> ports_;
    rte_mempool* shared_pool_;
    datapath::Counters counters_;
    datapath::RoundClock clock_;

    datapath::ReceiveStage receive_;
    datapath::Pipeline pipeline_;
    datapath::CountStage count_;
    datapath::ObserveStage observe_;
    datapath::PoliceStage police_;
    datapath::ImpairStage impair_;
    datapath::DropStage drop_;
    std::unique_ptr<datapath::ForwardStage> forward_;
    datapath::TraceStage trace_;
    datapath::FloodStage flood_;
    datapath::RewriteStage rewrite_;
    datapath::TransmitStage transmit_;
    std::unique_ptr<ha::WorkerAgent> agent_;
    datapath::PollList<Queue> queues_;
    datapath::PollList<PortIndex> unrouted_ports_;   // whose unrouted frames this worker forwards
    std::vector<datapath::TxQueue*> paired_queues_;  // by Queue::index
    std::vector<const datapath::RxQueue*> replays_;
    unsigned rounds_to_sweep_ = 0;
    bool has_pairs_;

    bool spins_;
    std::atomic<bool> stopping_{false};
    std::atomic<bool> is_running_{false};
    std::atomic<const Job*> job_{nullptr};
    std::uint16_t next_queue_index_ = 0;
    std::optional<Time> idle_since_;
    Time counted_until_;
    unsigned busy_rounds_ = 0;
    Counter busy_nanoseconds_;
};

}  // namespace rocegate::runtime
