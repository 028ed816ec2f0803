#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>

#include "base/descriptor.hpp"
#include "base/relaxed.hpp"
#include "base/time.hpp"

namespace rocegate {

/// Lets one thread sleep until there is work. Ringing costs a system call only while it sleeps.
class Doorbell {
public:
    /// To be called after the work has been published.
    void ring() {
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (asleep_.load(std::memory_order_relaxed) && asleep_.exchange(false)) {
            eventfd_write(event_.get(), 1);
        }
    }

    template <typename HasWork>
    void sleep(std::chrono::milliseconds longest, HasWork has_work) {
        asleep_.store(true);
        std::atomic_thread_fence(std::memory_order_seq_cst);
        pollfd event{event_.get(), POLLIN, 0};
        if (!has_work() && poll(&event, 1, static_cast<int>(longest.count())) > 0) {
            eventfd_t rings = 0;
            eventfd_read(event_.get(), &rings);
        }
        asleep_.store(false);
    }

private:
    alignas(kCacheLine) std::atomic<bool> asleep_{false};
    Descriptor event_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd"};
};

}  // namespace rocegate
