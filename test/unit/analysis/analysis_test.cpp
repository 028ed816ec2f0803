// The analysis of flows, on stories that are told frame by frame.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "analysis/rows.hpp"
#include "base/random.hpp"

namespace rocegate::analysis_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using wire::Digest;

const wire::IpAddress asker_address = *wire::IpAddress::parse("192.0.2.1");
const wire::IpAddress answerer_address = *wire::IpAddress::parse("192.0.2.2");

/// Each word is a frame: a number is a SEND with that PSN, and a letter in front makes it a READ of
/// three packets (R), a large SEND (B), an ACK (a), a sequence NAK (n), an RNR NAK (r), or a READ's
/// first, middle or last response (f, m, l). "+N" lets N microseconds pass, and "qN" chooses a QP.
std::vector<Digest> frames_of(const std::string& story, std::uint32_t first_psn = 100) {
    const std::map<char, std::pair<std::uint8_t, std::uint32_t>> kinds{
        {'R', {IBV_OPCODE_RC_RDMA_READ_REQUEST, 3072}},
        {'a', {IBV_OPCODE_RC_ACKNOWLEDGE, wire::Aeth::kAck}},
        {'n', {IBV_OPCODE_RC_ACKNOWLEDGE, wire::Aeth::kSequenceError}},
        {'r', {IBV_OPCODE_RC_ACKNOWLEDGE, wire::Aeth::kRnrNak | 15}},
        {'f', {IBV_OPCODE_RC_RDMA_READ_RESPONSE_FIRST, 0}},
        {'m', {IBV_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE, 0}},
        {'l', {IBV_OPCODE_RC_RDMA_READ_RESPONSE_LAST, 0}}};
    std::vector<Digest> frames;
    std::istringstream words(story);
    Time now(1s);
    std::uint32_t qp = 0;
    for (std::string word; words >> word;) {
        const char letter = word[0];
        const auto value =
            static_cast<std::uint32_t>(std::stoi(word.substr(std::isdigit(letter) != 0 ? 0 : 1)));
        if (letter == '+') now += 1us * value;
        if (letter == 'q') qp = value;
        if (letter == '+' || letter == 'q') continue;
        const bool is_answer = std::islower(letter) != 0;
        Digest& frame = frames.emplace_back(Digest{is_answer ? answerer_address : asker_address,
                                                   is_answer ? asker_address : answerer_address});
        frame.qpn = wire::Qpn{(is_answer ? 0x200 : 0x100) + qp};
        frame.time = now += 10us;
        frame.psn_word = (is_answer ? 0 : 1U << 31U) | ((first_psn + value) & wire::kPsnMask);
        frame.opcode = IBV_OPCODE_RC_SEND_ONLY;
        if (kinds.contains(letter)) std::tie(frame.opcode, frame.detail) = kinds.at(letter);
        frame.payload_size = letter == 'B'             ? 4096
                             : !kinds.contains(letter) ? 64
                             : frame.detail == 0       ? 1024
                                                       : 0;
        frame.size = frame.payload_size + 58;
    }
    return frames;
}

std::vector<Digest> with_ip_ids(std::vector<Digest> frames) {
    for (std::uint16_t id = 65530; Digest & frame : frames) frame.ip_id = ++id;
    return frames;
}

struct Report {
    explicit Report(analysis::Snapshot snapshot) {
        snapshot.visit_rows(nullptr, [&](const Json& row) {
            rows.push_back(row);
            for (const Json& finding : row.at("findings")) {
                evidence[finding.at("kind")] += finding.at("evidence").get<std::string>();
            }
        });
    }

    std::string kinds() const {
        std::string text;
        for (const auto& entry : evidence) text += (text.empty() ? "" : " ") + entry.first;
        return text;
    }

    std::vector<Json> rows;
    std::map<std::string, std::string> evidence;  // by kind
};

/// Each list is a file of its own, with a name of one letter.
Report report_of(const std::vector<std::vector<Digest>>& files) {
    std::multimap<Time, std::pair<Digest, std::uint32_t>> merged;
    for (std::uint32_t source = 0; source < files.size(); ++source) {
        for (const Digest& frame : files[source])
            merged.emplace(frame.time, std::pair(frame, source));
    }
    analysis::Points points(1024);
    for (const auto& entry : merged) points.add(entry.second.first, nullptr, entry.second.second);
    return Report(analysis::Snapshot(points, {"A", "B", "C"}));
}

std::vector<Digest> later(std::vector<Digest> frames, Duration delay) {
    for (Digest& frame : frames) frame.time += delay;
    return frames;
}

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

TEST(Analysis, AnRnrConclusionGivesTheWait) {
    EXPECT_THAT(report_of({frames_of("0 r0")}).evidence.at("no_receive_buffers"),
                HasSubstr("1.92 ms"));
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

/// Opens a connection, sends a request and its answer, and may end it.
void connect(analysis::Analyser& analyser, std::uint32_t number, bool ends) {
    const auto frames = frames_of(fmt::format("q{} 0 a0", number));
    const auto tell = [&](Digest way, wire::CmMessage message) {
        way.qpn = wire::Qpn::cm;
        way.opcode = IBV_OPCODE_UD_SEND_ONLY;
        analyser.add(way, &message);
    };
    tell(frames[0], {.kind = wire::CmKind::req, .sender_id = number, .qpn = frames[1].qpn});
    tell(frames[1], {.kind = wire::CmKind::rep, .receiver_id = number, .qpn = frames[0].qpn});
    tell(frames[0], {.kind = wire::CmKind::rtu, .sender_id = number});
    for (const Digest& frame : frames) analyser.add(frame, nullptr);
    if (ends) tell(frames[0], {.kind = wire::CmKind::dreq, .qpn = frames[0].qpn});
}

TEST(Analysis, AFullTableMakesRoomFromConnectionsThatHaveEnded) {
    analysis::Analyser analyser(16);
    connect(analyser, 0, false);
    for (std::uint32_t number = 1; number < 200; ++number) connect(analyser, number, true);
    EXPECT_EQ(analyser.untracked(), 0U);
    EXPECT_LE(analyser.directions().size(), 16U);
    EXPECT_EQ(analyser.directions()
                  .at({{asker_address, answerer_address}, wire::Qpn{0x100}})
                  .counts.frames,
              1U);
}

TEST(Analysis, AFullTableMakesRoomFromIdleQpsThatHadNoHandshake) {
    analysis::Analyser analyser(16);
    for (std::uint32_t number = 0; number < 100; ++number) {
        for (const Digest& frame :
             later(frames_of(fmt::format("q{} 0 a0", number)), 300ms * number))
            analyser.add(frame, nullptr);
    }
    EXPECT_EQ(analyser.untracked(), 0U);
}

/// The flooder's traffic is in a VLAN, which here stands for its tenant.
struct SharedAnalysis : testing::Test {
    void flood(const std::string& story, const wire::CmMessage* message = nullptr) {
        for (Digest frame : frames_of(story)) {
            frame.scope = 7;
            if (message != nullptr) frame.qpn = wire::Qpn::cm;
            analyser.add(frame, message);
        }
    }
    const analysis::Direction& own(std::uint32_t qpn) const {
        return analyser.directions().at({{asker_address, answerer_address}, wire::Qpn{qpn}});
    }

    analysis::Analyser analyser{256, [](const analysis::Hosts& hosts) { return hosts.scope; }};
};

TEST_F(SharedAnalysis, OneTenantsQpsNeitherKeepOutNorEvictAnothers) {
    for (const Digest& frame : frames_of("q90 0 a0")) analyser.add(frame, nullptr);
    for (int qp = 0; qp < 600; ++qp) flood(fmt::format("+3000000 q{} 0", qp));
    for (std::uint32_t number = 0; number < 40; ++number) {
        connect(analyser, number, false);
        for (int qp = 0; qp < 9; ++qp) flood(fmt::format("+3000000 q{} 0", 1000 + 9 * number + qp));
    }
    EXPECT_EQ(own(0x100 + 90).counts.frames, 1U);
    for (std::uint32_t number = 0; number < 40; ++number) {
        EXPECT_TRUE(own(0x100 + number).has_handshake);
        EXPECT_EQ(own(0x100 + number).counts.frames, 1U);
    }
    EXPECT_LE(analyser.directions().size(), 256U);
}

TEST_F(SharedAnalysis, OneTenantsRequestsLeaveRoomForAnothersHandshake) {
    for (std::uint32_t id = 0; id < 600; ++id) {
        const wire::CmMessage request{.kind = wire::CmKind::req, .sender_id = id};
        flood("0", &request);
    }
    connect(analyser, 0, false);
    EXPECT_TRUE(own(0x100).has_handshake);
}

TEST(Analysis, AnOwnerHasLimitedTimeToSearchAmongManyQps) {
    analysis::Shares shares([](const analysis::Hosts& hosts) { return hosts.scope; });
    std::array<analysis::Direction, 2> directions;
    directions[1].hosts.scope = 1;
    for (analysis::Direction& each : directions) shares.add(each);
    unsigned searches = 0;
    for (int i = 0; i < 9000; ++i) searches += shares.may_search(0, 1000, Time(9s)) ? 1 : 0;
    EXPECT_EQ(searches, 5000U);
    EXPECT_TRUE(shares.may_search(0, 4, Time(9s)));
    EXPECT_TRUE(shares.may_search(1, 1000, Time(9s)));
    EXPECT_TRUE(shares.may_search(0, 1000, Time(9s + 1ms)));
}

TEST_F(SharedAnalysis, AHandshakeWhoseAnswerMayHaveBeenMissedSaysSo) {
    Digest frame = frames_of("0").front();
    frame.qpn = wire::Qpn::cm;
    const wire::CmMessage request{.kind = wire::CmKind::req};
    analyser.add(frame, &request);
    flood("+2000000 0");
    const auto evidence = [&] {
        return Report(analysis::Snapshot(analyser)).evidence.at("unanswered_handshake");
    };
    EXPECT_THAT(evidence(), testing::Not(HasSubstr("missed")));
    analyser.note_miss();
    EXPECT_THAT(evidence(), HasSubstr("missed"));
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
