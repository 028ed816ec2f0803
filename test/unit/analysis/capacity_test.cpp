// A full table of directions, and each tenant's share of it.

#include "test/unit/analysis/stories.hpp"

namespace rocegate::analysis_test {
namespace {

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

}  // namespace
}  // namespace rocegate::analysis_test
