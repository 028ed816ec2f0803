#pragma once

#include <algorithm>
#include <atomic>
#include <optional>

#include "base/pages.hpp"
#include "base/relaxed.hpp"
#include "base/time.hpp"
#include "datapath/rate/limits.hpp"

namespace rocegate::datapath {

/// A count that halves with each period.
struct alignas(8) RecentBytes {
    std::uint32_t in(std::uint32_t now) const {
        // Another worker's clock may be a little ahead.
        const std::uint32_t age = now + 1 == period ? 0 : now - period;
        return age < 32 ? bytes >> age : 0;
    }

    std::uint32_t period;
    std::uint32_t bytes;
};

/// A limit's state, for all workers together.
struct alignas(kCacheLine) Meter {
    std::atomic<Time> paid_until;   // the time up to which its traffic has used up its rate
    Relaxed<RecentBytes> heaviest;  // of any one contender
};

/// One worker's access to the meters. It draws credit in portions, so that a shared meter is
/// rarely written. rte_meter is for one core, and would split a rate evenly among them.
class RateMeter {
public:
    enum class Colour : std::uint8_t { green, yellow, red };

    static constexpr Duration kBurst = std::chrono::milliseconds(10);
    /// How far over its rate a limit's traffic may go with marks alone.
    static constexpr Duration kGrace = std::chrono::milliseconds(100);

    explicit RateMeter(PagedArray<Meter>& meters) : meters_(meters) {}

    /// Pays for a frame that leaves now, unless the answer is red. `rate` is in bytes a second.
    Colour admit(LimitId limit, double rate, std::uint32_t bytes, Time now) {
        Credit& credit = credits_[place_of_limit(limit)];
        if (credit.bytes < bytes) {
            const std::uint32_t portion = portion_for(rate, bytes);
            const auto paid = pay(limit, from_seconds(portion / rate), now, now + kGrace);
            if (!paid) return Colour::red;
            credit = {credit.bytes + portion, *paid > now ? Colour::yellow : Colour::green};
        }
        credit.bytes -= bytes;
        return credit.colour;
    }

    /// Pays for bytes that leave later, and returns when. Empty if that would be after `latest`.
    std::optional<Time> reserve(LimitId limit, double rate, std::uint32_t bytes, Time now,
                                Time latest) {
        const auto paid = pay(limit, from_seconds(bytes / rate), now, latest + kGrace);
        return paid ? std::optional(*paid - kGrace) : std::nullopt;
    }

    /// Gives back what a frame has paid. Up to a portion stays with this worker, so a flood that
    /// is dropped at once does not write the shared meter.
    void refund(LimitId limit, double rate, std::uint32_t bytes) {
        Credit& credit = credits_[place_of_limit(limit)];
        credit.bytes += bytes;
        if (credit.bytes <= portion_for(rate, bytes) + bytes) return;
        const Duration excess = from_seconds((credit.bytes - bytes) / rate);
        credit.bytes = bytes;
        std::atomic<Time>& paid_until = meters_[place_of_limit(limit)].paid_until;
        Time paid = paid_until.load(std::memory_order_relaxed);
        while (!paid_until.compare_exchange_weak(paid, paid - excess)) continue;
    }

private:
    static constexpr double kPortionSeconds = 50e-6;

    struct Credit {
        std::uint32_t bytes;
        Colour colour;
    };

    static std::uint32_t portion_for(double rate, std::uint32_t bytes) {
        return std::max(bytes, static_cast<std::uint32_t>(rate * kPortionSeconds));
    }

    /// Returns the meter's earlier time. It pays nothing if that is beyond `most`.
    std::optional<Time> pay(LimitId limit, Duration cost, Time now, Time most) {
        std::atomic<Time>& paid_until = meters_[place_of_limit(limit)].paid_until;
        Time paid = paid_until.load(std::memory_order_relaxed);
        do {
            if (paid > most) return std::nullopt;
        } while (!paid_until.compare_exchange_weak(paid, std::max(paid, now - kBurst) + cost));
        return paid;
    }

    PagedArray<Meter>& meters_;
    PagedArray<Credit> credits_{kLimitPlaces, kSparse};
};

}  // namespace rocegate::datapath
