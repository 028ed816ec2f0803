// The frames with which the gateway ends a connection, and those that it keeps from the hosts.

#include <gmock/gmock.h>

#include "conntrack/snapshot.hpp"
#include "test/unit/support/fabric.hpp"
#include "wire/refusal.hpp"

namespace rocegate::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Reported = conntrack::Change::Kind;
using enum Verdict;

constexpr const char* kNobody = "";
constexpr double kDreqTimeout = 4.84;

/// The kinds of the frames that the gateway has made since the last call.
std::vector<CmKind> take_kinds(Fabric& fabric) {
    std::vector<CmKind> kinds;
    for (const Bytes& bytes : std::exchange(fabric.answers, {}))
        kinds.push_back(read_cm(bytes).kind);
    return kinds;
}

/// The server is behind the second port.
Verdict send_dreps(Fabric& fabric) {
    EXPECT_EQ(fabric.send(cm_frame(CmKind::drep, kClient, kListener), 0), drep);
    return fabric.send(cm_frame(CmKind::drep, kListener, kClient), 1);
}

CmMessage cancellation_by(const Host& host) {
    CmMessage rej = message(CmKind::rej, host, {kServer});
    rej.reason = wire::kRejectTimeout;
    return rej;
}

TEST(Teardown, EachHostGetsItsPeersDreqAndItsDrepIsConsumed) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    fabric.reload(kNobody);
    EXPECT_EQ(fabric.send_data(kClient, kListener), unknown_source);
    fabric.wait(0.02);
    EXPECT_THAT(fabric.answer_ports, ElementsAre(0, 1));
    const auto fields = [&](std::size_t index) {
        const CmMessage dreq = read_cm(fabric.answers.at(index));
        return std::tuple(dreq.kind, dreq.sender_id, dreq.receiver_id, number(dreq.qpn));
    };
    EXPECT_EQ(fields(0), std::tuple(CmKind::dreq, kListener.id, kClient.id, kClient.qpn));
    EXPECT_EQ(fields(1), std::tuple(CmKind::dreq, kClient.id, kListener.id, kListener.qpn));
    EXPECT_EQ(send_dreps(fabric), drep);
    fabric.wait(100);
    EXPECT_EQ(fabric.answers.size(), 2U);
    EXPECT_THAT(fabric.events, ElementsAre(Reported::revoked));
    EXPECT_EQ(fabric.send(CmKind::drep, kClient, kListener), unknown_source);
}

TEST(Teardown, ADrepFromAnotherPlaceOrWithOtherNumbersStopsNothing) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    fabric.reload(kNobody);
    wire::Path tagged = path(kAlice, kServer);
    tagged.link.add_tag(7);
    const CmMessage right = message(CmKind::drep, kClient, kListener);
    EXPECT_EQ(fabric.send(cm_frame(kAlice, kServer, right), 1), unknown_source);
    for (const Bytes& wrong :
         {build_cm(tagged, right), cm_frame(kBob, kServer, right), cm_frame(kAlice, kBob, right),
          cm_frame(CmKind::drep, kClient, {kServer, 0x999})}) {
        EXPECT_EQ(fabric.send(wrong), unknown_source);
    }
    fabric.wait(0.02);
    EXPECT_THAT(take_kinds(fabric), ElementsAre(CmKind::dreq, CmKind::dreq));
}

TEST(Teardown, ASilentHostIsAskedAsOftenAsTheReqSaysAndThenGivenUp) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    fabric.reload(kNobody);
    fabric.wait(0.02);
    ASSERT_EQ(fabric.send(cm_frame(CmKind::drep, kListener, kClient), 1), drep);
    fabric.answers.clear();
    for (int retry = 0; retry < 15; ++retry) {
        fabric.wait(kDreqTimeout - 0.1);
        ASSERT_THAT(take_kinds(fabric), IsEmpty());
        fabric.wait(0.1);
        ASSERT_THAT(take_kinds(fabric), ElementsAre(CmKind::dreq));
        ASSERT_EQ(fabric.answer_ports.back(), 0);
    }
    fabric.wait(kDreqTimeout);
    EXPECT_THAT(take_kinds(fabric), IsEmpty());
    EXPECT_THAT(fabric.events, ElementsAre(Reported::revoked, Reported::dreq_unanswered));
    EXPECT_THAT(fabric.connections().teardown_timers(), IsEmpty());
}

TEST(Teardown, EachStateGetsWhatARealPeerCouldSend) {
    using enum CmKind;
    const std::vector<std::pair<std::vector<CmKind>, std::vector<CmKind>>> cases{
        {{sidr_req}, {sidr_rep}},
        {{req}, {rej, rej}},
        {{req, rtu}, {rej}},  // the REP has gone another way, so the responder is established
        {{req, rep}, {dreq, dreq}},
        {{req, rep, rtu}, {dreq, dreq}},
        {{req, rep, rtu, dreq}, {dreq, dreq}},
        {{req, rep, rtu, dreq, CmKind::drep}, {}}};
    for (const auto& [passed, expected] : cases) {
        Fabric fabric;
        for (const CmKind kind : passed) {
            const bool is_back = kind == rep || kind == CmKind::drep;
            fabric.send(kind, is_back ? kListener : kClient, is_back ? kClient : kListener);
        }
        fabric.reload(kNobody);
        fabric.wait(0.2);
        fabric.wait(0.6);
        EXPECT_EQ(take_kinds(fabric), expected) << passed.size();
    }
}

TEST(Teardown, AResponderThatWasStillAcceptingGetsADreqAfterItsRep) {
    for (const double rep_delay : {0.0, 0.3}) {
        Fabric fabric;
        fabric.send(CmKind::req, kClient, kListener);
        fabric.reload(kNobody);
        fabric.wait(rep_delay);
        EXPECT_EQ(fabric.send(cm_frame(CmKind::rep, kListener, kClient), 1), unknown_source);
        fabric.wait(0.01);
        EXPECT_THAT(fabric.answer_ports, ElementsAre(0, 1));
        EXPECT_EQ(number(read_cm(fabric.answers.back()).qpn), kListener.qpn);
        EXPECT_THAT(take_kinds(fabric), ElementsAre(CmKind::rej, CmKind::dreq));
        EXPECT_EQ(fabric.send(cm_frame(CmKind::drep, kListener, kClient), 1), drep);
        EXPECT_THAT(fabric.connections().teardown_timers(), IsEmpty());
    }
}

TEST(Teardown, AnIserTargetGetsTheRtuThatItWaitsForFirst) {
    Fabric fabric;
    CmMessage req = message(CmKind::req, kClient, kListener);
    req.service = wire::rdma_cm_service(3260, false);
    fabric.send(cm_frame(kAlice, kServer, req));
    fabric.send(CmKind::rep, kListener, kClient);
    fabric.reload(kNobody);
    fabric.wait(0.2);
    EXPECT_THAT(take_kinds(fabric), ElementsAre(CmKind::dreq, CmKind::rtu, CmKind::dreq));
}

TEST(Teardown, ManyAtOnceArePacedAndNoneIsLost) {
    constexpr std::uint32_t kCount = 2000;
    Fabric fabric(star_policy(), 4 * kCount);
    for (std::uint32_t n = 2; n < 2 + kCount; ++n)
        fabric.connect({kAlice, n, n, 1}, {kServer, n, n, 2});
    fabric.reload(kNobody);
    fabric.wait(0.011);
    EXPECT_LE(fabric.answers.size(), conntrack::TeardownSender::kLongestBurst + 2);
    for (int millisecond = 0; millisecond < 40; ++millisecond) fabric.wait(0.001);
    EXPECT_NEAR(static_cast<double>(fabric.answers.size()), 128 + 40 * 50, 4);
    for (int millisecond = 0; millisecond < 60; ++millisecond) fabric.wait(0.001);
    EXPECT_EQ(fabric.answers.size(), 2 * kCount);
}

TEST(Teardown, MonitorModeTellsNobody) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    fabric.reload("mode = 'monitor'");
    fabric.wait(1);
    EXPECT_THAT(fabric.answers, IsEmpty());
}

TEST(Teardown, ANewHandshakeWithTheSameIdsEndsIt) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    remove_qp(fabric.gateway.controller(), fabric.connections()[0].ends[0].entry);
    EXPECT_EQ(fabric.send(CmKind::rep, kListener, kClient), unknown_qp);
    fabric.connect(kClient, kListener);
    fabric.wait(10);
    EXPECT_THAT(fabric.answers, IsEmpty());
    EXPECT_EQ(fabric.send_data(kClient, kListener), forward);
}

TEST(Teardown, ItsRecordGoesOnElsewhere) {
    Fabric first;
    first.connect(kClient, kListener);
    first.reload(kNobody);
    first.send(cm_frame(CmKind::drep, kClient, kListener));
    const conntrack::Record record = encode(saved_form_of(first.tables(), 0));
    EXPECT_EQ(record[0], 0);

    Fabric second;
    second.tables().role = conntrack::GroupRole::standby;
    restore(second.tables(), std::array{conntrack::decode(record).value()});
    second.wait(100);
    EXPECT_THAT(take_kinds(second), IsEmpty());
    EXPECT_EQ(second.send_data(kClient, kListener), unknown_qp);
    second.tables().role = conntrack::GroupRole::master;
    second.wait(0.01);
    EXPECT_THAT(second.answer_ports, ElementsAre(1));
    EXPECT_EQ(second.send(cm_frame(CmKind::drep, kListener, kClient), 1), drep);
}

TEST(LateRej, NoneReachesAResponderThatMayBeEstablished) {
    const std::vector<std::function<void(Fabric&)>> stories{
        [](Fabric& fabric) { fabric.send(CmKind::rtu, kClient, kListener); },
        [](Fabric& fabric) { fabric.send_data(kClient, kListener); },
        [](Fabric& fabric) {
            remove_qp(fabric.gateway.controller(), fabric.connections()[0].ends[0].entry);
            fabric.send(CmKind::rtu, kClient, kListener);
        },
        // In the rest, the requester first makes the gateway forget the connection.
        [](Fabric& fabric) {
            fabric.send(CmKind::rtu, kClient, kListener);
            fabric.send(CmKind::dreq, kClient, kListener);
            fabric.wait(1000);
        },
        [](Fabric& fabric) {
            fabric.send(CmKind::rtu, kClient, kListener);
            fabric.send(CmKind::req, {kAlice, kClient.id, 0x99, kClient.guid}, kListener);
            fabric.wait(10);
        },
        [](Fabric& fabric) {
            fabric.send(CmKind::rtu, kClient, kListener);
            fabric.connect({kAlice, 0x101, kClient.qpn, 0xd}, {kServer, 0x201, 0x23, 0xb});
        },
        [](Fabric& fabric) {
            fabric.send(CmKind::rej, kClient, kListener);  // which need not arrive
            fabric.wait(10);
            fabric.send(CmKind::rtu, kClient, kListener);
        },
        [](Fabric& fabric) {
            fabric.send(CmKind::rtu, kClient, kListener);
            fabric.reload(kNobody);
            fabric.reload(star_policy());
        }};
    for (std::size_t story = 0; story <= stories.size(); ++story) {
        for (const CmMessage& rej :
             {message(CmKind::rej, kClient, kListener), cancellation_by(kClient)}) {
            Fabric fabric;
            fabric.send(CmKind::req, kClient, kListener);
            fabric.send(CmKind::rep, kListener, kClient);
            const bool is_late = story < stories.size();
            if (is_late) stories[story](fabric);
            EXPECT_EQ(fabric.send(cm_frame(kAlice, kServerAlias, rej)),
                      is_late ? cm_invalid : forward)
                << story;
            EXPECT_EQ(fabric.send(cm_frame(kAlice, kServer, rej)), is_late ? cm_invalid : forward)
                << story;
        }
    }
}

TEST(LateRej, NothingCanOvertakeOneThatHasBeenPermitted) {
    Fabric fabric(star_policy(""));
    fabric.send(CmKind::req, kClient, kListener);
    fabric.send(CmKind::rep, kListener, kClient);
    ASSERT_EQ(fabric.send(CmKind::rej, kClient, kListener), forward);
    EXPECT_EQ(fabric.send(CmKind::rtu, kClient, kListener), cm_invalid);
    fabric.reload(star_policy(""));
    EXPECT_EQ(fabric.send_data(kClient, kListener), unknown_qp);
}

TEST(LateRej, TheGatewayCancelsNoRequestWhoseIdAnEstablishedConnectionHas) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    fabric.send(CmKind::req, {kAlice, kClient.id, 0x99, kClient.guid}, kListener);
    fabric.reload(kNobody);
    fabric.wait(0.2);
    fabric.wait(0.6);
    EXPECT_THAT(fabric.answer_ports, ElementsAre(0));
}

Bytes request_with(CmKind kind, std::uint16_t port, std::string_view private_data) {
    CmMessage request = message(kind, kClient, kRival);
    request.service = wire::rdma_cm_service(port, kind == CmKind::sidr_req);
    return build_cm(path(kAlice, kBob), request, private_data);
}

using namespace std::string_view_literals;
constexpr auto kNvmeData = "\0\0\1\0\x80\0\x7f\0"sv;
constexpr auto kLibfabricData = "\2\0\x12\x34\0\0\0\x22"sv;  // it names QP 0x22

TEST(Refusal, AClientThatParsesItsDataIsToldThatNothingListens) {
    const std::vector<std::tuple<Bytes, int, bool>> cases{
        {request_with(CmKind::req, 4420, ""), 8, false},
        {request_with(CmKind::req, 4421, kNvmeData), 8, false},
        {request_with(CmKind::req, 4421, kLibfabricData), 8, false},
        {request_with(CmKind::sidr_req, 4421, kLibfabricData), 1, false},
        {request_with(CmKind::req, 4420, wire::kOwnRequestData), 28, true},
        {request_with(CmKind::req, 20049, "\xf6\xab\x0e\x18\1"), 28, true}};
    for (const auto& [request, reason, has_text] : cases) {
        Fabric fabric;
        EXPECT_EQ(fabric.send(request), limited_pair);
        wire::Frame frame;
        wire::parse(fabric.answers.at(0), frame);
        const CmMessage answer = read_cm(fabric.answers[0]);
        EXPECT_EQ(answer.reason, reason);
        EXPECT_EQ(text_of_refusal(frame, answer).empty(), !has_text);
    }
}

TEST(Sidr, LibfabricSharesAConnectedQpWithoutEndingItsConnection) {
    Fabric fabric;
    const Host sharer{kAlice, 0x101};
    const auto share = [&] {
        fabric.send(build_cm(path(kAlice, kServer), message(CmKind::sidr_req, sharer, kListener),
                             kLibfabricData));
        return fabric.send(CmKind::sidr_rep, kListener, sharer);
    };
    EXPECT_EQ(share(), unknown_qp);
    fabric.connect(kClient, kListener);
    EXPECT_EQ(share(), forward);
    EXPECT_EQ(fabric.send(data(kAlice, kServer, kListener.qpn, 0xffff, 0xa4)), forward);
    EXPECT_EQ(fabric.send_data(kListener, kClient), forward);
}

}  // namespace
}  // namespace rocegate::test
