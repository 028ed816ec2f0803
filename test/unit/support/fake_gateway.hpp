#pragma once

// A gateway's workers and control core on ports that are queues in memory.

#include <rte_mbuf.h>

#include <deque>
#include <mutex>
#include <thread>

#include "control/control_thread.hpp"
#include "control/table_commands.hpp"
#include "datapath/mbuf.hpp"
#include "drivers/eal/eal.hpp"
#include "drivers/eal/pool.hpp"
#include "forward/pairs.hpp"
#include "runtime/ledger.hpp"
#include "runtime/worker.hpp"
#include "test/unit/support/hosts.hpp"
#include "wire/group_frame.hpp"

namespace rocegate::test {

/// Small mbufs, so that long frames are chains. A process can have only one EAL, so it is kept.
inline const drivers::Pool& mbuf_pool() {
    constexpr std::uint32_t kRoom = 512;
    constexpr std::uint64_t kCount = 8192;
    static const auto* const eal = new drivers::Eal(
        {.memory_bytes = drivers::Pool::memory_needed(kCount, kRoom) + (32U << 20U)}, {});
    static const auto* const pool = new drivers::Pool(kCount, kRoom, SOCKET_ID_ANY);
    static_cast<void>(eal);
    return *pool;
}

/// Waits for something that other threads will bring about.
template <typename Condition>
bool eventually(Condition holds) {
    for (const Time end = steady_now() + std::chrono::seconds(30); steady_now() < end;
         std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
        if (holds()) return true;
    }
    return false;
}

class FakePort final : public datapath::Port {
public:
    FakePort() : datapath::Port(budgets()) {}

    void arrive(const Bytes& frame) {
        const std::lock_guard lock(mutex_);
        arriving_.push_back(frame);
    }
    std::vector<Bytes> sent() {
        const std::lock_guard lock(mutex_);
        return sent_;
    }
    bool has_arrivals() {
        const std::lock_guard lock(mutex_);
        return !arriving_.empty();
    }
    std::vector<Bytes> take_sent() {
        const std::lock_guard lock(mutex_);
        return std::exchange(sent_, {});
    }

    std::size_t receive(std::uint16_t, std::span<rte_mbuf*> frames) override {
        const std::lock_guard lock(mutex_);
        std::size_t count = 0;
        for (; count < frames.size() && !arriving_.empty(); arriving_.pop_front())
            frames[count++] = datapath::mbuf_of(mbuf_pool().get(), arriving_.front());
        return count;
    }
    std::size_t transmit(std::uint16_t, std::span<rte_mbuf*> frames) override {
        if (is_stuck || refuses) return 0;
        for (rte_mbuf* mbuf : frames) {
            Bytes frame;
            for (const rte_mbuf* part = mbuf; part != nullptr; part = part->next) {
                const auto* data = rte_pktmbuf_mtod(part, const std::uint8_t*);
                frame.insert(frame.end(), data, data + part->data_len);
            }
            rte_pktmbuf_free(mbuf);
            if (FakePort* other = neighbour) other->arrive(frame);
            const std::lock_guard lock(mutex_);
            if (wire::group_payload(frame).empty()) sent_.push_back(frame);
        }
        return frames.size();
    }
    Verdict refusal(std::uint16_t) const override {
        return refuses ? Verdict::tx_refused : Verdict::forward;
    }
    bool is_link_down() const override { return false; }
    bool is_backed_up(std::uint16_t) const override { return false; }
    bool is_replay() const override { return false; }
    std::uint32_t longest_received() const override { return wire::kMaxFrameBytes; }
    std::uint32_t longest_sent() const override { return longest; }

    std::atomic<bool> is_stuck{false};
    std::atomic<bool> refuses{false};
    std::atomic<FakePort*> neighbour{nullptr};  // on the same segment
    std::uint32_t longest = wire::kMaxFrameBytes;

private:
    static Budgets& budgets() {
        static Budgets shared;
        return shared;
    }

    std::mutex mutex_;
    std::deque<Bytes> arriving_;
    std::vector<Bytes> sent_;
};

/// The test runs the workers' rounds itself. Only the control core has a thread.
class FakeGateway {
    using Feed = datapath::TxQueue::Feed;

public:
    /// With `worker_per_port`, each worker has the queues of one port. Otherwise one has them all.
    FakeGateway(const std::string& policy_text, datapath::Forwarder& forwarder,
                const datapath::Site& site = {}, ha::ForwardingLease* lease = nullptr,
                bool worker_per_port = false, datapath::FlowCacheMode cache = {})
        : shared(1024, {}, cache),
          policy(policy::parse_policy(policy_text, "test.toml")),
          ports(forwarder.port_count()),
          context{shared, forwarder, {}, mbuf_pool().get(), lease, false, mbuf_pool().get()} {
        control::ControlThread::Wiring wiring;
        if (lease != nullptr) wiring.role = conntrack::GroupRole::standby;
        for (FakePort& port : ports) {
            context.ports.push_back(&port);
            wiring.ports.push_back(&port);
        }
        for (PortIndex port = 0; port < static_cast<PortIndex>(ports.size()); ++port) {
            if (port == 0 || worker_per_port)
                wiring.punt_queues.push_back(&workers.emplace_back(context, port).punt_queue());
            const auto peer = forwarder.peer_of(port);
            datapath::TxQueue& tx =
                workers.back().add_tx_queue(peer.value_or(port), 0, peer ? Feed::peer : Feed::many);
            workers.back().add_rx_queue(port, 0, peer ? &tx : nullptr);
        }
        std::vector<const datapath::Counters*> counters;
        for (const runtime::Worker& worker : workers) counters.push_back(&worker.counters());
        auto rules = std::make_unique<datapath::Ruleset>(policy, site);
        ledger.emplace(shared, counters).open_accounts(*rules, {});
        control.emplace(shared, std::move(rules), forwarder, std::move(wiring));
    }

    void reload(std::shared_ptr<const policy::Policy> next, const datapath::Site& site = {},
                Time now = {}) {
        control->call([&](control::Controller& controller) {
            auto rules = std::make_unique<datapath::Ruleset>(std::move(next), site,
                                                             &controller.rules().identities());
            ledger->open_accounts(*rules, now);
            controller.begin_reload(std::move(rules));
            while (!controller.continue_reload()) continue;
        });
    }
    void run_round(std::optional<Time> now = std::nullopt) {
        for (runtime::Worker& worker : workers) worker.run_round(now);
    }
    template <typename Condition>
    bool run_until(Condition holds) {
        return eventually([&] {
            run_round();
            return holds();
        });
    }
    std::uint64_t count(Verdict verdict) const {
        std::uint64_t sum = 0;
        for (const runtime::Worker& worker : workers) {
            for (std::size_t port = 0; port < ports.size(); ++port)
                sum += worker.counters().ports[port].verdicts[index_of(verdict)].get();
        }
        return sum;
    }

    datapath::Shared shared;
    std::shared_ptr<const policy::Policy> policy;
    std::deque<FakePort> ports;
    runtime::Worker::Context context;
    std::deque<runtime::Worker> workers;
    std::optional<runtime::Ledger> ledger;
    std::optional<control::ControlThread> control;
};

}  // namespace rocegate::test
