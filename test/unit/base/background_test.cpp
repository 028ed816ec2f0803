#include <gtest/gtest.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>

#include "base/background_job.hpp"
#include "base/read_ahead.hpp"
#include "mgmt/log.hpp"

namespace rocegate {
namespace {

TEST(ReadAheadThreads, EveryBatchIsUsedOnceAndInOrder) {
    int filled = 0;
    int used = 0;
    read_ahead<int>([&](int& batch) { return (batch = ++filled) < 1000; },
                    [&](int batch) { EXPECT_EQ(batch, ++used); });
    EXPECT_EQ(used, 1000);
}

TEST(ReadAheadThreads, AnExceptionOnEitherSideEndsBoth) {
    const auto fails_late = [calls = 0](int&) mutable {
        if (++calls == 100) throw std::range_error("late");
        return true;
    };
    const auto never_fails = [](int&) { return true; };
    EXPECT_THROW(read_ahead<int>(fails_late, never_fails), std::range_error);
    EXPECT_THROW(read_ahead<int>(never_fails, fails_late), std::range_error);
}

TEST(BackgroundJobThreads, ARunOnRequestSeesWhatCameBefore) {
    std::atomic<int> given = 0;
    std::atomic<int> seen = 0;
    const auto copy = [&] {
        seen = given.load();
        return std::chrono::hours(1);
    };
    BackgroundJob job("test", copy, std::chrono::hours(1));
    while (++given < 100) {
        ASSERT_TRUE(job.run_now());
        ASSERT_EQ(seen, given);
    }
}

TEST(BackgroundJobThreads, NobodyWaitsForAStuckRun) {
    std::promise<void> release;
    const std::future<void> released = release.get_future();
    const auto hang = [&] {
        released.wait();
        return std::chrono::hours(1);
    };
    BackgroundJob job("test", hang, std::chrono::milliseconds(10));
    EXPECT_FALSE(job.run_now());
    EXPECT_TRUE(job.is_stuck());
    release.set_value();
}

/// The queue holds 8,192 lines, and the pipe fewer than 2,000.
[[noreturn]] void flood_an_unread_log() {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0 || dup2(ends[1], STDERR_FILENO) < 0) std::abort();
    {
        const mgmt::BackgroundLog log;
        for (int line = 0; line < 12'000; ++line) spdlog::info("nobody reads line {}", line);
    }
    const auto lost = mgmt::lost_log_lines();
    std::_Exit(lost > 1800 && lost < 4000 ? 0 : 1);
}

TEST(BackgroundLogDeathTest, AnUnreadLogLosesLinesAndCountsThem) {
    EXPECT_EXIT(flood_an_unread_log(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace rocegate
