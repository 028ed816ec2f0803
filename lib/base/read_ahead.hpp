#pragma once

#include <absl/cleanup/cleanup.h>

#include <array>
#include <condition_variable>
#include <future>
#include <mutex>

namespace rocegate {

/// Calls `fill` on another thread, a few batches ahead, and `use` on this one with each batch in
/// turn. `fill` returns false with the last batch. An exception from either ends both, and is
/// thrown here.
template <typename Batch, typename Fill, typename Use>
void read_ahead(Fill fill, Use use) {
    std::array<Batch, 16> batches;
    std::mutex mutex;
    std::condition_variable changed;
    std::size_t filled = 0;
    std::size_t used = 0;
    bool has_ended = false;
    const auto announce = [&](auto change) {
        const std::scoped_lock lock(mutex);
        change();
        changed.notify_one();
    };
    const auto end = [&] { announce([&] { has_ended = true; }); };
    const auto has_room = [&] {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return has_ended || filled - used < batches.size(); });
        return !has_ended;
    };
    const auto has_batch = [&] {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return has_ended || used < filled; });
        return used < filled;
    };

    auto filling = std::async(std::launch::async, [&] {
        const absl::Cleanup ending = end;
        for (bool has_more = true; has_more && has_room(); announce([&] { ++filled; }))
            has_more = fill(batches[filled % batches.size()]);
    });
    const absl::Cleanup ending = end;
    for (; has_batch(); announce([&] { ++used; })) use(batches[used % batches.size()]);
    filling.get();
}

}  // namespace rocegate
