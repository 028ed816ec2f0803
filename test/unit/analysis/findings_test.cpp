// The conclusions from one point of capture.

#include "test/unit/analysis/stories.hpp"

namespace rocegate::analysis_test {
namespace {

TEST(Analysis, EachStoryHasItsConclusionAcrossTheWrapOfPsns) {
    for (const auto& [story, kinds] : std::vector<std::pair<std::string, std::string>>{
             {"0 1 2 a2", ""},
             {"0 2 3 n1 1 2 3 a3", "loss_before"},
             {"0 2 3 1 2 3", "loss_before"},
             {"0 a0 2 3 n1 1 a3", "loss_before"},
             {"0 1 2 3 n1 1 2 3 a3", "loss_after"},
             {"0 3 1 2 4 a4", "reordering"},
             {"0 a0 2 1 3 n1 1 2 3 a3", "reordering"},
             {"0 a0 1 2 n1 a1 1 2 a2", "reordering"},
             {"0 a0 2 3 1 n1 a1 2 3 a3", "reordering"},
             {"R0 f0 l2 m1 3 a3", "reordering"},
             {"R0 f0 l2 +2000 R3 f3 m4 l5", ""},
             {"0 1 2 3 q1 f0 m1 l2 f3 q0 a3", ""},
             {"R0 f0 m1 l2 +9000 R0 +9000 R0 +9000 R0 +9000 R0", "loss_after peer_silent"},
             {"0 3 4 a4", "capture_gaps"},
             {"0 a0 1 +9000 1 +9000 1 +9000 1", "peer_silent"},
             {"B0 a0 B1 +9000 B1 +9000 B1 +9000 B1", "peer_silent"},
             {"0 a0 B1 +9000 B1 +9000 B1 +9000 B1", "mtu_mismatch peer_silent"},
             {"0 a0 B1 +9000 B1 +9000 B1 +9000 B1 q1 500 a500", "mtu_mismatch"},
             {"1 +9000 1 +9000 1 +9000 1", "retransmission"},
             {"0 +2000 0 +9000 a0 +2000 a0", "early_retransmission"},
             {"0 +2000 0 +9000 a0 1 +1900 1 a0 +9000 a1", "early_retransmission"},
             {"0 a0 +900 0 a0 1 a1 +900 1 a1 2 a2 +900 2 a2", "early_retransmission"},
             {"0 a0 1 2 +9000 1 2 a2 a2", "loss_after"},
             {"R0 f0 m1 l2 2 a2", "psn_reused"},
             {"R0 1 f0 m1 l2 a2", "psn_reused"},
             {"R0 f0 m1 l2 R1", "psn_reused"},
             {"0 a0 +100 B0 a0", "psn_reused"},
             {"0 1 r0 +2000 0 1 a1", "no_receive_buffers"}}) {
        for (const std::uint32_t first : {100U, wire::kPsnMask - 1}) {
            EXPECT_EQ(report_of({frames_of(story, first)}).kinds(), kinds) << story;
            EXPECT_EQ(report_of({with_ip_ids(frames_of(story, first))}).kinds(), kinds) << story;
        }
    }
}

TEST(Analysis, LateFramesAreNotRetransmitted) {
    const Json row = report_of({frames_of("0 3 1 2 4 a4")}).rows.at(0);
    EXPECT_EQ(row.at("reordered"), 2);
    EXPECT_EQ(row.at("retransmitted"), 0);
    EXPECT_EQ(row.at("messages"), 5);
}

TEST(Analysis, EveryRequestThatIsNotPastTheHighestIsRetransmittedOrLate) {
    for (const auto& [story, repeats] :
         std::vector<std::pair<std::string, int>>{{"0 0 a0", 1},
                                                  {"0 1 2 0 1 2 a2", 3},
                                                  {"0 2 a2 1", 1},
                                                  {"5 6 7 3 4", 2},
                                                  {"0 a0 +100 B0 a0", 1}}) {
        const Json row = report_of({frames_of(story)}).rows.at(0);
        EXPECT_EQ(row.at("retransmitted"), repeats) << story;
        EXPECT_EQ(row.at("copies"), 0) << story;
    }
    for (std::uint64_t seed = 0; seed < 200; ++seed) {
        Random random(seed);
        std::string story;
        std::uint64_t expected = 0;
        for (std::uint32_t word = 0, next = 0; word < 60; ++word) {
            const std::uint32_t psn = word / 2 + random.below(8);
            const char letter = random.pick(std::string_view("00000anr"));
            story += fmt::format("{}{} +{} ", letter, psn, random.pick(std::array{0, 0, 2000}));
            if (letter != '0') continue;
            expected += psn < next ? 1 : 0;
            next = std::max(next, psn + 1);
        }
        std::uint64_t counted = 0;
        for (const Json& row : report_of({with_ip_ids(frames_of(story, wire::kPsnMask - 9))}).rows)
            counted +=
                row.at("retransmitted").get<unsigned>() + row.at("reordered").get<unsigned>();
        EXPECT_EQ(counted, expected) << story;
    }
}

TEST(Analysis, AnRnrConclusionGivesTheWait) {
    EXPECT_THAT(report_of({frames_of("0 r0")}).evidence.at("no_receive_buffers"),
                HasSubstr("1.92 ms"));
}

TEST(Analysis, ADamagedFrameIsNoLossAsWell) {
    const auto sent = frames_of("0 +50 a0 1 2 +50 n1 1 2 +50 a2");
    auto received = frames_of("+20 0 a0 +50 1 2 n1 +50 1 2 a2");
    received[2].flags = Digest::kHasBadIcrc;
    EXPECT_EQ(report_of({received}).kinds(), "damage");
    EXPECT_EQ(report_of({sent, received}).kinds(), "copies damage");
    auto repeated = frames_of("0 a0 1 n1 1 a1 +9000 1 a1");
    repeated[2].flags = Digest::kHasBadIcrc;
    EXPECT_EQ(report_of({repeated}).kinds(), "damage loss_after");
    for (Digest& frame : received) frame.flags = Digest::kHasBadIcrc;
    EXPECT_EQ(report_of({received}).kinds(), "damage loss_after");
}

TEST(Analysis, AResponseToAReadFromBeforeTheMtuWasKnownIsLostLikeAnyOther) {
    auto frames = frames_of("R0 R3 R6 f0 m1 l2 f3 l5 R4 R6 f6 m7 l8 f4 l5 f6 m7 l8");
    frames[8].detail = 2048;
    for (const auto& each : {frames, with_ip_ids(frames)}) {
        const Report report = report_of({each});
        EXPECT_EQ(report.kinds(), "loss_before");
        EXPECT_EQ(report.rows.at(0).at("messages"), 3);
    }
}

TEST(Analysis, QpsWithTheSamePsnsPairCorrectlyOrNotAtAll) {
    const auto peers = [](const std::string& story) {
        std::vector<Json> found;
        for (const Json& row : report_of({frames_of(story, 0)}).rows) {
            if (row.at("qpn") < 0x200) found.push_back(row.at("peer_qpn"));
        }
        return to_line(Json(found));
    };
    EXPECT_EQ(peers("q0 0 q1 0 a0 q0 a0"), "[null,null]");
    EXPECT_EQ(peers("q0 0 a0 q1 0 a0"), "[512,513]");
    // The capture has missed the second QP's PSN 1, so its ACK fits only the first.
    EXPECT_EQ(peers("q0 0 1 q1 0 a1"), "[null,null]");
    EXPECT_EQ(peers("q0 0 q1 0 1 2 3 4 a1 a2 a3 a4 q0 a0"), "[512,513]");
    // Their answers support no conclusion.
    EXPECT_EQ(report_of({frames_of("q0 0 q1 0 a0 q0 r0 +2000 0 r0 +2000 0 r0", 0)}).kinds(),
              "no_receive_buffers");
}

TEST(Analysis, LinuxsUdpPortPairsThem) {
    auto frames = frames_of("q2 0 q3 0 a0", 0);
    frames[0].qpn = wire::Qpn{0x26};
    // As in a capture of NCCL over Soft-RoCE.
    frames[1].qpn = wire::Qpn{0x27};
    frames[2].qpn = wire::Qpn{0x23};
    frames[2].udp_source_port = 50517;
    EXPECT_EQ(report_of({frames}).rows.at(2).at("peer_qpn"), 0x27);
}

TEST(Analysis, TheGatewaysOwnDropsAreNoLoss) {
    auto frames = frames_of("0 a0 1 1 2 n1 1 2 a2");
    frames[3].flags = Digest::kDroppedByRate;
    const Report report = report_of({frames});
    EXPECT_EQ(report.kinds(), "policed");
    EXPECT_EQ(report.rows.at(0).at("lost_after"), 0);
    EXPECT_DOUBLE_EQ(report.rows.at(0).at("pps").get<double>(), 3 / 70e-6);
}

TEST(Analysis, EveryFrameOfANonsensicalStoryIsCountedOnce) {
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
        Random random(seed);
        std::string story;
        for (int word = 0; word < 400; ++word) {
            const char letter = random.pick(std::string_view("000RBanrfml+q"));
            const std::uint32_t bound =
                letter == 'q' ? 3 : random.pick(std::array{8U, 8U, 300U, 1U << 24U});
            story += fmt::format("{}{} ", letter, random.below(bound));
        }
        const auto frames = frames_of(story, random.next());
        std::uint64_t counted = 0;
        for (const Json& row : report_of({frames, later(frames, 1ms * (seed % 3))}).rows) {
            counted +=
                row.at("frames").get<std::uint64_t>() + row.at("copies").get<std::uint64_t>();
            EXPECT_LE(row.at("lost_after"), frames.size()) << seed;
        }
        EXPECT_EQ(counted, 2 * frames.size()) << seed;
    }
}

TEST(Analysis, PausesFromManyMacsGiveAFlowFewConclusionsAndInLineNone) {
    for (const std::uint32_t scope : {0U, 3U}) {
        analysis::Analyser analyser(16);
        for (const Digest& frame : frames_of("0 a0")) analyser.add(frame, nullptr);
        Digest pause{.scope = scope, .detail = 1, .payload_size = 65535, .flags = Digest::kIsPause};
        for (std::uint32_t mac = 300; mac-- > 0; pause.time += 1us) {
            wire::store_raw(pause.source_mac.bytes.data(), mac);
            analyser.add(pause, nullptr);
        }
        const Report report{analysis::Snapshot(analyser)};
        ASSERT_EQ(report.rows.size(), 3U);
        EXPECT_EQ(report.rows[0].at("frames"), 0);
        EXPECT_EQ(report.rows[1].at("findings").size(), scope == 0 ? 4U : 0U);
        EXPECT_THAT(report.evidence.at("pause"),
                    HasSubstr(scope == 0 ? "00:00:00:00:00:00" : "port 2"));
    }
}

TEST(Analysis, APauseCountsOnlyIfItStopsSomething) {
    const auto paused = [](std::vector<std::uint8_t> body) {
        body.insert(body.begin(), {1, 0x80, 0xc2, 0, 0, 1, 2, 0, 0, 0, 0, 9, 0x88, 0x08});
        body.resize(60);
        return Digest::of_pause(body, Time(1s)).value_or(Digest{}).detail;
    };
    EXPECT_EQ(paused({0, 1, 0, 9}), Digest::kWholeLink);
    EXPECT_EQ(paused({0, 1, 0, 0}), 0U);
    EXPECT_EQ(paused({1, 1, 0, 3, 0, 0, 0, 9, 0, 9}), 2U);
    EXPECT_EQ(paused({0, 2, 0, 9}), 0U);
}

}  // namespace
}  // namespace rocegate::analysis_test
