// Frames that are seen again, from a mirror or from several points.

#include "test/unit/analysis/stories.hpp"

namespace rocegate::analysis_test {
namespace {

TEST(Analysis, AnIpIdForEachQpDoesNotMakeCopiesOfRetransmissions) {
    auto frames = frames_of("0 1 2 3 n1 1 2 3 a3 q1 500 a500");
    for (Digest& frame : frames) frame.ip_id = static_cast<std::uint16_t>(number(frame.qpn));
    const Report report = report_of({frames});
    EXPECT_EQ(report.kinds(), "loss_after");
    EXPECT_EQ(report.rows.at(0).at("retransmitted"), 3);
}

TEST(Analysis, ANakThatComesAgainIsNoCopy) {
    EXPECT_EQ(report_of({frames_of("0 r0 0 r0 0 r0")}).rows.at(1).at("rnr_naks"), 3);
    EXPECT_EQ(report_of({frames_of("0 2 n1 n1 1 2")}).rows.at(1).at("naks"), 2);
}

TEST(Analysis, CnpsAreNotCopiesOfEachOther) {
    for (const auto& [count, id_step] : {std::pair<unsigned, std::uint16_t>(4, 0), {70000, 1}}) {
        auto frames = frames_of("0 1 a1");
        Digest cnp = frames.back();
        frames.pop_back();
        cnp.opcode = wire::kOpcodeCnp;
        for (unsigned i = 0; i < count; ++i, cnp.time += 4us, cnp.ip_id += id_step)
            frames.push_back(cnp);
        const Report report = report_of({frames});
        EXPECT_EQ(report.rows.at(1).at("cnps"), count);
        EXPECT_EQ(report.kinds(), "congestion");
    }
}

TEST(Analysis, CopiesCountOnceAtAnyDistanceAndInAnyNumber) {
    for (const Duration distance : std::vector<Duration>{1us, 25us, 5s}) {
        for (const unsigned number : {2U, 5U}) {
            const auto original = with_ip_ids(frames_of("0 1 2 a2 3 5 n4 4 5 a5"));
            std::vector<Digest> frames;
            for (unsigned copy = 0; copy < number; ++copy)
                std::ranges::copy(later(original, distance * copy), std::back_inserter(frames));
            const Report report = report_of({frames});
            EXPECT_EQ(report.kinds(), "copies loss_before");
            EXPECT_EQ(report.rows.at(0).at("frames"), 7);
            EXPECT_EQ(report.rows.at(0).at("copies"), 7 * (number - 1));
            EXPECT_EQ(report.rows.at(0).at("retransmitted"), 2);
        }
    }
}

TEST(Analysis, WithoutIpIdsOnlyAMirrorOfEveryFrameMakesCopies) {
    EXPECT_EQ(report_of({frames_of("0 1 0 2 1 2 a2 a2")}).kinds(), "copies");
    EXPECT_EQ(report_of({frames_of("0 1 +900 0 1 a1 a1 2 3 +900 2 3 a3 a3")}).kinds(), "copies");
    EXPECT_EQ(report_of({frames_of("0 1 n0 0 1 a1")}).kinds(), "loss_after");
}

TEST(Analysis, AMarkOnACopyCounts) {
    auto frames = with_ip_ids(frames_of("0 1"));
    frames.push_back(frames.back());
    frames.back().traffic_class = wire::kCongestionExperienced;
    EXPECT_EQ(report_of({frames}).rows.at(0).at("ecn_marked"), 1);
}

TEST(Analysis, SeveralPointsSayBetweenWhichTwoAFrameWasLostWhateverTheirClocks) {
    const auto sender = frames_of("0 +50 a0 1 2 3 +50 n2 2 3 +50 a3");
    const auto middle = frames_of("0 +20 a0 1 2 3 +20 n2 2 3 +20 a3");
    const auto receiver = frames_of("0 a0 1 3 n2 2 3 a3");
    for (const Duration offset : std::vector<Duration>{0s, 7us, -40us, 3s}) {
        const Report report =
            report_of({later(receiver, offset), sender, later(middle, -offset / 4)});
        ASSERT_EQ(report.kinds(), "copies loss");
        EXPECT_THAT(report.evidence.at("loss"), HasSubstr("between C and A"));
        EXPECT_EQ(report.rows.size(), 2U);
    }
}

std::uint64_t sum_of(const Report& report, const char* key) {
    std::uint64_t sum = 0;
    for (const Json& row : report.rows) sum += row.at(key).get<std::uint64_t>();
    return sum;
}

TEST(Analysis, CapturesThatBeginAndEndAtDifferentTimesAddUp) {
    std::string story;
    for (int psn = 0; psn < 12; ++psn) story += fmt::format("{0} a{0} +1000 ", psn);
    for (const auto& all : {frames_of(story), with_ip_ids(frames_of(story))}) {
        for (const Duration offset : std::vector<Duration>{0s, 3ms, -900ms, 2s}) {
            const Report report = report_of(
                {{all.begin(), all.begin() + 14}, later({all.begin() + 8, all.end()}, offset)});
            EXPECT_EQ(report.kinds(), "copies");
            EXPECT_EQ(sum_of(report, "frames"), 24U);
            EXPECT_EQ(sum_of(report, "copies"), 6U);
            EXPECT_EQ(sum_of(report, "messages"), 12U);
        }
    }
}

TEST(Analysis, TwoPointsBlameOnlyTheDirectionThatHasLostAFrame) {
    for (const Duration offset : std::vector<Duration>{0s, -900ms, 2s}) {
        const Report ack_lost =
            report_of({frames_of("0 +50 a0 1 +9000 1 +50 a1"),
                       later(frames_of("+20 0 a0 +50 1 a1 +9000 1 a1"), offset)});
        EXPECT_EQ(ack_lost.kinds(), "copies loss");
        EXPECT_THAT(ack_lost.evidence.at("loss"), HasSubstr("from 192.0.2.2 to 192.0.2.1"));
        EXPECT_EQ(sum_of(ack_lost, "lost_after"), 1U);
        const Report dead = report_of({frames_of("0 +50 a0 1 +9000 1 +9000 1 +9000 1"),
                                       later(frames_of("+20 0 a0"), offset)});
        EXPECT_EQ(dead.kinds(), "copies loss peer_silent");
        EXPECT_THAT(dead.evidence.at("loss"), HasSubstr("from 192.0.2.1 to 192.0.2.2"));
        EXPECT_EQ(sum_of(dead, "frames"), 6U);
    }
}

TEST(Analysis, ARowHasWhatOnlyTheSecondPointHasSeen) {
    auto receiver = frames_of("+20 0 2 1 3 a3");
    receiver[1].traffic_class = wire::kCongestionExperienced;
    const Json row = report_of({frames_of("0 1 2 3 +50 a3"), receiver}).rows.at(0);
    EXPECT_EQ(row.at("ecn_marked"), 1);
    EXPECT_EQ(row.at("reordered"), 1);
    EXPECT_EQ(row.at("messages"), 4);
}

TEST(Analysis, AWholeCaptureThatComesAgainMayBeAMirrors) {
    for (const char* story :
         {"0 1 2 a0 a1 a2 +900 0 1 2 a0 a1 a2", "0 1 +900 0 1 +9000 a0 a1 +900 a0 a1"}) {
        const Report report = report_of({frames_of(story)});
        ASSERT_FALSE(report.evidence.empty());
        for (const auto& entry : report.evidence) EXPECT_THAT(entry.second, HasSubstr("mirror"));
    }
}

TEST(Analysis, RotatedFilesAreOnePoint) {
    const auto frames = frames_of("0 a0 1 a1 2 +9000 2 +9000 2 +9000 2");
    EXPECT_EQ(
        report_of({{frames.begin(), frames.end() - 2}, {frames.end() - 2, frames.end()}}).kinds(),
        "peer_silent");
}

}  // namespace
}  // namespace rocegate::analysis_test
