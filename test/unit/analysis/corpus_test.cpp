// A sample of the corpus that test/flow_corpus measures in full.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "test/corpus/score.hpp"

namespace rocegate::corpus_test {
namespace {

TEST(Corpus, ASampleMeetsTheTargetsOverAllKinds) {
    corpus::Score score;
    score.add_corpus(0, 60, 6, 1);
    corpus::Score::Kind all;
    for (const auto& [name, kind] : score.kinds) {
        // The sample is too small to measure one kind, but none may be missed as a rule.
        EXPECT_GE(4 * kind.found, 3 * kind.shown) << name;
        all.conclusions += kind.conclusions;
        all.true_ones += kind.true_ones;
        all.shown += kind.shown;
        all.found += kind.found;
    }
    SCOPED_TRACE(fmt::format("{}", fmt::join(score.mistakes, "\n")));
    EXPECT_EQ(score.false_in_healthy, 0U);
    EXPECT_EQ(score.false_pairs, 0U);
    EXPECT_GT(all.shown, 300U);
    EXPECT_GE(100 * all.true_ones, 99 * all.conclusions);
    EXPECT_GE(10 * all.found, 9 * all.shown);
}

TEST(Corpus, QpsFromPsn0ArePairedRightlyOrNotAtAllInACaptureBegunMidway) {
    using corpus::Fault;
    corpus::Score score;
    for (corpus::Scenario each :
         {corpus::Scenario(31164060, {Fault::short_timer, Fault::small_link}),
          corpus::Scenario(41134560, {Fault::short_timer}),
          corpus::Scenario(41259900, {Fault::damage})}) {
        ASSERT_TRUE(each.begins_at_psn_0 && each.begins_midway);
        for (const bool has_two_udp_ports : {false, true}) {
            each.has_two_udp_ports = has_two_udp_ports;
            score.add(each);
        }
    }
    EXPECT_EQ(score.false_pairs, 0U);
}

TEST(Corpus, AShortCaptureOfASecondPointIsNoRetransmission) {
    corpus::Score score;
    score.add({51016810, {}});
    EXPECT_EQ(score.false_in_healthy, 0U);
}

}  // namespace
}  // namespace rocegate::corpus_test
