#include "gen/run/fairness.hpp"

#include <gtest/gtest.h>

namespace rocegate::fairness_test {
namespace {

using namespace std::chrono_literals;

TEST(Fairness, IsJainsIndex) {
    EXPECT_EQ(gen::fairness_of({5, 5, 5, 5}), 1.0);
    EXPECT_EQ(gen::fairness_of({5, 0, 0, 0}), 0.25);
    EXPECT_EQ(gen::fairness_of({1, 3}), 0.8);
    EXPECT_EQ(gen::fairness_of({0, 0}), std::nullopt);
}

TEST(Fairness, TheSettledOneCountsTheSecondHalfAlone) {
    gen::SettledFairness settled(Time(10s), Time(14s));
    const auto update = [&](Duration now, const std::vector<double>& bytes) {
        settled.update(Time(now), [&] { return bytes; });
    };
    update(11999ms, {90, 0});
    EXPECT_EQ(settled.index({95, 0}), std::nullopt);
    update(12s, {100, 0});
    update(13s, {105, 5});
    EXPECT_EQ(settled.index({110, 30}), 0.8);
}

TEST(Fairness, ATrialWithoutADurationHasNoSecondHalf) {
    gen::SettledFairness settled(Time(10s), Time::max());
    settled.update(Time(1000h), [] { return std::vector<double>{1, 1}; });
    EXPECT_EQ(settled.index({2, 2}), std::nullopt);
}

}  // namespace
}  // namespace rocegate::fairness_test
