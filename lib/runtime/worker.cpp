#include "runtime/worker.hpp"

#include <rte_pause.h>

#include <thread>

#include "base/yielder.hpp"
#include "datapath/mbuf.hpp"
#include "drivers/port/port_needs.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::runtime {

namespace {

// A gap in a busy stream must cost no latency, so sleep begins late and grows slowly.
constexpr Duration kIdleBeforeSleep = std::chrono::microseconds(200);
constexpr Duration kLongestNap = drivers::kLongestNap;
constexpr unsigned kRoundsPerClockRead = 1024;
/// While it is busy, a worker looks at its idle queues once in so many rounds.
constexpr unsigned kRoundsPerSweep = 16;
constexpr Duration kLongestDrain = std::chrono::milliseconds(100);

/// Gives way now and then, in case the control core shares this CPU.
void wait_a_moment() {
    thread_local unsigned calls = 0;
    thread_local Yielder yielder;
    if (++calls % 64 == 0 && !yielder.try_yield())
        std::this_thread::sleep_for(std::chrono::microseconds(1));
    rte_pause();
}

}  // namespace

Worker::Worker(const Context& context, unsigned index)
    : shared_(context.shared),
      ports_(context.ports),
      shared_pool_(context.shared_pool),
      receive_(counters_),
      pipeline_(context.shared, index, counters_, wait_a_moment),
      count_(context.shared.table, counters_),
      observe_(context.analyses_flows, !context.forwarder.ever_sends(), clock_),
      police_(context.shared, counters_, clock_),
      impair_(context.shared.impairments),
      drop_(counters_, clock_),
      forward_(context.forwarder.make_stage(clock_)),
      trace_(context.shared, ports_, *forward_, clock_),
      flood_(context.shared_pool, counters_),
      rewrite_(counters_),
      transmit_(context.ports, context.own_pool, counters_),
      agent_(context.lease == nullptr ? nullptr
                                      : std::make_unique<ha::WorkerAgent>(*context.lease)),
      has_pairs_(context.forwarder.peer_of(0).has_value()),
      spins_(context.spins) {}

datapath::TxQueue& Worker::add_tx_queue(PortIndex port, std::uint16_t number,
                                        datapath::TxQueue::Feed feed) {
    auto made = transmit_.make_queue(port, number, feed);
    datapath::TxQueue& queue = made.front().queue;
    between_rounds([&] { transmit_.add_queues(made); });
    if (number == 0 && !has_pairs_) add_own_frames(port);
    return queue;
}

void Worker::add_own_frames(PortIndex port) {
    decltype(unrouted_ports_)::Entries made;
    made.emplace_back(port);
    between_rounds([&] { unrouted_ports_.add(made); });
}

void Worker::add_rx_queue(PortIndex port, std::uint16_t number, datapath::TxQueue* tx) {
    decltype(queues_)::Entries made;
    // The index only tells the queues of held frames apart, so it may wrap round.
    made.emplace_back(Queue{{ports_[port], port, number, tx == nullptr ? nullptr : &tx->port()},
                            tx,
                            next_queue_index_++});
    // Pairs and replays are there from the start.
    if (has_pairs_) paired_queues_.push_back(tx);
    if (made.front().queue.rx.is_replay) replays_.push_back(&made.front().queue.rx);
    between_rounds([&] { queues_.add(made); });
}

void Worker::stop_receiving(PortIndex port) {
    decltype(queues_)::Entries taken;
    std::uint64_t newest = 0;
    between_rounds([&] {
        queues_.take_out(taken, [&](const Queue& queue) { return queue.rx.port_index == port; });
        newest = punt_queue().newest_number();
    });
    for (bool holds_frames = !taken.empty(); holds_frames;)
        between_rounds([&] { holds_frames = punt_queue().contains(newest); });
    between_rounds([&] { police_.abandon(Verdict::link_down, port); });
}

void Worker::stop_sending(PortIndex port) {
    decltype(unrouted_ports_)::Entries own_frames;
    datapath::TransmitStage::Queues queues;
    between_rounds([&] {
        unrouted_ports_.take_out(own_frames, [&](PortIndex each) { return each == port; });
        transmit_.take_out_queues(port, queues);
    });
}

/// The caller sees to it that the worker neither starts nor stops meanwhile.
void Worker::between_rounds(Job job) {
    if (!is_running()) return job();
    job_.store(&job, std::memory_order_release);
    while (job_.load(std::memory_order_acquire) != nullptr)
        std::this_thread::sleep_for(std::chrono::microseconds(50));
}

inline void Worker::do_job() {
    const Job* job = job_.load(std::memory_order_acquire);
    if (job == nullptr) [[likely]]
        return;
    (*job)();
    job_.store(nullptr, std::memory_order_release);
}

void Worker::run() {
    counted_until_ = steady_now();
    pipeline_.reader().online();
    is_running_ = true;
    while (!stopping_.load(std::memory_order_relaxed)) {
        const bool has_worked = run_round();
        pipeline_.reader().quiescent();
        do_job();
        if (has_worked) {
            idle_since_.reset();
            if (++busy_rounds_ == kRoundsPerClockRead) count_busy_time();
        } else {
            idle();
        }
    }
    drain();
    pipeline_.reader().offline();
    is_running_ = false;
}

bool Worker::run_round(std::optional<Time> now) {
    clock_.begin_round(now);
    trace_.begin_round();
    const bool is_master = !agent_ || check_lease();
    const bool is_sweep = rounds_to_sweep_ == 0;
    bool has_worked = resume_held_frames();
    has_worked |= is_master && unrouted_ports_.poll(is_sweep, [this](PortIndex port) {
        return !ports_[port]->unrouted_frames.empty() && forward_own_frames(port);
    });
    has_worked |= transmit_.flush(is_sweep);
    has_worked |= queues_.poll(
        is_sweep, [&](Queue& queue) { return is_master ? poll(queue) : poll_as_standby(queue); });
    rounds_to_sweep_ = !has_worked ? 0 : is_sweep ? kRoundsPerSweep - 1 : rounds_to_sweep_ - 1;
    return has_worked;
}

bool Worker::poll(Queue& queue) {
    // While earlier frames wait for the port, new ones are better off in the receive queue.
    if (queue.tx != nullptr && queue.tx->has_backlog()) return false;
    if (!receive_.run(queue.rx, burst_)) return false;
    burst_.rx_queue = queue.index;
    if (!has_pairs_ && forward_->admit(burst_)) {
        trace_.after_admission(burst_);
        drop_.run(burst_);
        receive_.reattach(burst_);
    }
    pipeline_.classify(burst_);  // flow cache, parse, ICRC, flow lookup, classify and charge
    trace_.after_classification(burst_, pipeline_.flow_cache());
    pipeline_.consult_control_core(burst_);
    forward_burst(std::nullopt);
    pipeline_.remember(burst_);
    send_burst();
    return true;
}

bool Worker::resume_held_frames() {
    bool has_resumed = police_.holds_frames() && resume_delayed_frames();
    for (; pipeline_.punt().resume(burst_); has_resumed = true) {
        receive_.reattach(burst_);
        pipeline_.charge(burst_);
        forward_burst(datapath::TracePath::after_control_core);
        send_burst();
    }
    if (has_pairs_) return has_resumed;
    burst_.rules = shared_.rules.load(std::memory_order_acquire);
    for (; forward_->resume(burst_); has_resumed = true) send_burst();
    return has_resumed;
}

/// A frame's permission may have been revoked while it waited for a rate, so it is judged again.
bool Worker::resume_delayed_frames() {
    bool has_resumed = false;
    burst_.rules = shared_.rules.load(std::memory_order_acquire);
    for (; police_.resume(burst_); has_resumed = true) {
        receive_.reattach(burst_);
        pipeline_.judge_again(burst_);
        count_.count_refusals(burst_);
        police_.settle(burst_);
        observe_.note_rates(burst_, true);
        if (agent_ && !agent_->may_forward(steady_now()))
            ha::WorkerAgent::refuse_as_standby(burst_);
        choose_egress(datapath::TracePath::after_rate);
        send_burst();
    }
    return has_resumed;
}

bool Worker::forward_own_frames(PortIndex port) {
    std::size_t count = 0;
    for (datapath::OwnFrame own; count < datapath::kBurst && ports_[port]->unrouted_frames.pop(own);
         ++count) {
        const auto bytes = std::span(own.bytes).first(own.size);
        rte_mbuf* mbuf =
            clock_.now() < own.expires ? datapath::mbuf_of(shared_pool_, bytes) : nullptr;
        if (mbuf == nullptr) continue;
        datapath::Packet packet{.size = own.size};
        wire::parse(bytes, packet.frame);
        if (wire::find_inner_frame(bytes)) packet.frame.kind = wire::Frame::Kind::tunnel;
        burst_.reset(port,
                     packet.frame.carries_roce() ? datapath::kOriginated : datapath::kUncounted,
                     own.source);
        burst_.rules = shared_.rules.load(std::memory_order_acquire);
        burst_.receiver = own.receiver;
        burst_.slots[0] = packet;
        burst_.mbufs[burst_.size++] = mbuf;
        forward_->run(burst_);
        send_burst();
    }
    return count > 0;
}

/// Runs the stages from each frame's verdict to the choice of its way out.
void Worker::forward_burst(std::optional<datapath::TracePath> waited) {
    // The process may have stood still since the round began, and lost its lease meanwhile.
    if (agent_ && !agent_->may_forward(steady_now())) ha::WorkerAgent::refuse_as_standby(burst_);
    count_.run(burst_);
    observe_.run(burst_);
    police_.run(burst_);
    observe_.note_rates(burst_, false);
    choose_egress(waited);
}

inline void Worker::choose_egress(std::optional<datapath::TracePath> waited) {
    trace_.before_forward(burst_, waited);
    impair_.run(burst_);
    datapath::ParseStage::leave_tunnels(burst_);
    if (agent_) agent_->observe(burst_, clock_.now());
    forward_->run(burst_);
}

/// Runs the stages that follow the choice of each frame's way out.
void Worker::send_burst() {
    const auto leave = [this](datapath::Burst& burst) {
        if (!has_pairs_) forward_->finish(burst);
        rewrite_.run(burst);
        transmit_.run(burst, has_pairs_ ? paired_queues_[burst.rx_queue] : nullptr);
    };
    trace_.after_forward(burst_);
    drop_.run(burst_);
    if (burst_.flood_count > 0) return flood_.run(burst_, leave);
    leave(burst_);
}

/// Returns whether this member of a group may forward. One that may not sends none of the frames
/// that it has queued or held, since its successor may already be forwarding later ones.
bool Worker::check_lease() {
    constexpr unsigned kMostStaleBursts = 256;
    const bool has_taken_over = agent_->begin_round();
    const bool is_master = agent_->may_forward(clock_.now());
    transmit_.send_group_frames(clock_.now());
    if (is_master && !has_taken_over) return true;

    pipeline_.punt().abandon_held_frames();
    police_.abandon(Verdict::standby);
    forward_->abandon_held_frames(Verdict::standby);
    transmit_.discard(Verdict::standby);
    // The old master may have forwarded what is waiting in the receive queues.
    queues_.for_each([&](Queue& queue) {
        for (unsigned turn = 0; has_taken_over && turn < kMostStaleBursts; ++turn) {
            if (!poll_as_standby(queue)) break;
        }
    });
    agent_->confirm_term();
    return is_master;
}

bool Worker::poll_as_standby(Queue& queue) {
    if (queue.rx.is_replay || !receive_.run(queue.rx, burst_)) return false;  // a file can wait
    ha::WorkerAgent::refuse_as_standby(burst_);
    agent_->observe(burst_, clock_.now());
    trace_.after_admission(burst_);
    drop_.run(burst_);
    return true;
}

bool Worker::has_replayed_all() const {
    return std::ranges::all_of(replays_, [](const auto* queue) { return queue->is_drained.get(); });
}

void Worker::count_busy_time() {
    const Time now = clock_.now();
    busy_nanoseconds_.add((now - std::exchange(counted_until_, now)).count());
    busy_rounds_ = 0;
}

void Worker::idle() {
    if (busy_rounds_ > 0) count_busy_time();
    counted_until_ = clock_.now();
    if (!idle_since_) idle_since_ = clock_.now();
    const Duration idle_time = clock_.now() - *idle_since_;
    if (spins_ || idle_time < kIdleBeforeSleep) {
        if (!punt_queue().is_empty()) wait_a_moment();
        return;
    }
    pipeline_.reader().offline();
    std::this_thread::sleep_for(std::min(idle_time / 16, kLongestNap));
    pipeline_.reader().online();
    counted_until_ = steady_now();
}

/// Forwards or drops every pending frame before the worker exits.
void Worker::drain() {
    const Time deadline = steady_now() + kLongestDrain;
    for (bool has_sent = true; !punt_queue().is_empty() ||
                               (steady_now() < deadline &&
                                (has_sent || transmit_.has_backlog() || police_.holds_frames()));) {
        clock_.begin_round();
        if (agent_) check_lease();
        resume_held_frames();
        has_sent = transmit_.flush();
        pipeline_.reader().quiescent();
        wait_a_moment();
    }
    police_.abandon(Verdict::over_rate);
    forward_->abandon_held_frames(Verdict::no_route);
    resume_held_frames();
    transmit_.discard(Verdict::tx_full);
}

}  // namespace rocegate::runtime
