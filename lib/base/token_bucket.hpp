#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.hpp"

namespace rocegate {

/// Limits events to a rate, with bursts of up to one second's worth. Time is passed in.
class TokenBucket {
public:
    bool take(Time now, std::uint32_t per_second) {
        if (per_second == 0) return false;
        constexpr Duration kBurst = std::chrono::seconds(1);
        const Time due = std::max(paid_until_, now - kBurst) + kBurst / per_second;
        if (due > now) return false;
        paid_until_ = due;
        return true;
    }

private:
    Time paid_until_ = Time::min();
};

}  // namespace rocegate
