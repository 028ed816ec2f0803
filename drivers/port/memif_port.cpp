#include "drivers/port/memif_port.hpp"

#include <dlfcn.h>
#include <rte_interrupts.h>

#include <atomic>
#include <thread>

#include "base/time.hpp"

namespace rocegate::drivers {

namespace {

struct alignas(RTE_CACHE_LINE_SIZE) BurstCount {
    std::atomic<unsigned> value{0};
};

/// The calls of the driver that are under way. Each thread has a counter, so workers share no line.
std::array<BurstCount, 128> memif_bursts;

class MemifBurst {
public:
    MemifBurst() { ++count_; }
    ~MemifBurst() { count_.fetch_sub(1, std::memory_order_release); }
    MemifBurst(const MemifBurst&) = delete;
    MemifBurst& operator=(const MemifBurst&) = delete;

private:
    static std::atomic<unsigned>& own_count() {
        static std::atomic<std::size_t> threads{0};
        thread_local BurstCount& own = memif_bursts[threads++ % memif_bursts.size()];
        return own.value;
    }

    std::atomic<unsigned>& count_ = own_count();
};

/// Returns once every call that began earlier has ended.
void await_memif_bursts() {
    for (BurstCount& count : memif_bursts) {
        // A read-modify-write orders the driver's own stores before the read.
        while (count.value.fetch_add(0) != 0)
            std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
}

}  // namespace

std::size_t MemifPort::receive(std::uint16_t queue, std::span<rte_mbuf*> frames) {
    const MemifBurst burst;
    return EthdevPort::receive(queue, frames);
}

std::size_t MemifPort::transmit(std::uint16_t queue, std::span<rte_mbuf*> frames) {
    const MemifBurst burst;
    return EthdevPort::transmit(queue, frames);
}

/// DPDK's server panics if a client leaves before it has been greeted, and its client crashes if it
/// is closed during the handshake. So a client that has started waits for the end of that.
void MemifPort::start_queues(const PortNeeds& needs) {
    EthdevPort::start_queues(needs);
    const bool is_client = spec_.arguments.find("role=server") == std::string::npos;
    const Time end = steady_now() + std::chrono::seconds(2);
    while (is_client && !is_own_link_up() && steady_now() < end)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace rocegate::drivers

/// When a peer leaves, DPDK's interrupt thread marks the port as disconnected, calls this, and then
/// unmaps the rings, whether or not a worker is still reading them. The driver offers no hook, so
/// this stands in for DPDK's function and waits for such workers.
extern "C" [[gnu::visibility("default")]] int rte_intr_callback_unregister(
    const rte_intr_handle* intr_handle, rte_intr_callback_fn cb, void* cb_arg) {
    static auto* const dpdks_own = reinterpret_cast<decltype(&rte_intr_callback_unregister)>(
        dlsym(RTLD_NEXT, "rte_intr_callback_unregister"));
    rocegate::drivers::await_memif_bursts();
    return dpdks_own(intr_handle, cb, cb_arg);
}
