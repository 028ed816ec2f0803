#pragma once

#include <chrono>
#include <csignal>
#include <initializer_list>

#include "base/time.hpp"

namespace rocegate {

/// Blocks some signals, so that they can be waited for. It must be made before any other thread.
class Signals {
public:
    Signals(std::initializer_list<int> numbers) {
        sigemptyset(&set_);
        for (const int number : numbers) sigaddset(&set_, number);
        pthread_sigmask(SIG_BLOCK, &set_, nullptr);
    }

    /// The signal that came, or a negative number if none did.
    int wait(Duration longest) const {
        const auto nanoseconds = std::max(longest, Duration::zero()).count();
        const timespec timeout{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
        return sigtimedwait(&set_, nullptr, &timeout);
    }

private:
    sigset_t set_{};
};

}  // namespace rocegate
