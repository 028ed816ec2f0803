// Handshakes between tenants who do not trust each other.

#include <fmt/core.h>

#include <thread>

#include "conntrack/guards.hpp"
#include "test/unit/support/fabric.hpp"
#include "wire/icrc.hpp"
#include "wire/parser.hpp"

namespace rocegate::test {
namespace {

using cm::State;
using enum Verdict;

constexpr std::uint32_t kQkey = 0x01234567;

CmMessage read_answer(const Bytes& bytes, const char* from, const char* to) {
    wire::Frame frame;
    EXPECT_EQ(wire::parse(bytes, frame), forward);
    EXPECT_EQ(found_icrc(frame), expected_icrc(frame));
    EXPECT_EQ(frame.source(), ip(from));
    EXPECT_EQ(frame.destination(), ip(to));
    return parse_cm(frame).value();
}

bool mentions(const Bytes& bytes, std::string_view text) {
    return std::search(bytes.begin(), bytes.end(), text.begin(), text.end()) != bytes.end();
}

TEST(Refusal, ARefusedRequestIsAnsweredWithItsCause) {
    Fabric fabric;
    for (const CmKind kind : {CmKind::req, CmKind::sidr_req}) {
        CmMessage request = message(kind, kClient, kRival);
        request.service = wire::rdma_cm_service(7174, kind == CmKind::sidr_req);
        EXPECT_EQ(fabric.send(cm_frame(kAlice, kBob, request)), limited_pair);
    }
    ASSERT_EQ(fabric.answers.size(), 2U);
    const CmMessage rej = read_answer(fabric.answers[0], kBob, kAlice);
    EXPECT_EQ(std::tuple(rej.kind, rej.reason, rej.subject, rej.sender_id, rej.receiver_id),
              std::tuple(CmKind::rej, 28, wire::CmSubject::req, 0U, kClient.id));
    const CmMessage rep = read_answer(fabric.answers[1], kBob, kAlice);
    EXPECT_EQ(std::tuple(rep.kind, rep.reason, rep.receiver_id),
              std::tuple(CmKind::sidr_rep, 2, kClient.id));
    for (const Bytes& answer : fabric.answers)
        EXPECT_TRUE(mentions(answer, "rocegate: limited_pair"));
    EXPECT_TRUE(fabric.is_empty());
}

TEST(Refusal, NeverGoesToAnUnknownOrSpoofedSource) {
    Fabric fabric("endpoint = [{name = 'alice', addresses = ['192.0.2.2'], port = 'right'}]");
    EXPECT_EQ(fabric.send(CmKind::req, kRival, kClient), unknown_source);
    EXPECT_EQ(fabric.send(CmKind::req, kClient, kRival), spoofed_source);
    EXPECT_EQ(fabric.send(cm_frame(CmKind::req, kClient, {"233.252.0.1"}), 1), unknown_destination);
    EXPECT_TRUE(fabric.answers.empty());
}

TEST(Refusal, IsRateLimitedForEachEndpoint) {
    Fabric fabric;
    for (int i = 0; i < 1000; ++i) fabric.send(CmKind::req, kClient, kRival);
    EXPECT_EQ(fabric.answers.size(), 100U);
    fabric.send(CmKind::req, kRival, kClient);
    fabric.wait(0.01);
    fabric.send(CmKind::req, kClient, kRival);
    EXPECT_EQ(fabric.answers.size(), 102U);
}

TEST(Isolation, NoMessageOfAnotherEndpointNamesATrackedConnection) {
    for (const char* target : {kServer, kServerAlias}) {
        for (const CmKind kind : {CmKind::mra, CmKind::rej, CmKind::rep, CmKind::rtu, CmKind::dreq,
                                  CmKind::drep, CmKind::sidr_rep, CmKind::lap, CmKind::apr}) {
            SCOPED_TRACE(testing::Message() << name_of(kind) << " to " << target);
            Fabric fabric;
            fabric.connect(kClient, kListener);
            CmMessage forged = message(kind, kClient, kListener);
            forged.guid = {kRival.guid};
            EXPECT_EQ(fabric.send(cm_frame(kBob, target, forged)), cm_invalid);
            EXPECT_EQ(fabric.state(), State::established);
        }
    }
}

TEST(Isolation, NobodyElseAnswersOrCancelsARequest) {
    Fabric fabric;
    const Host server_as_client{kServer, 0x400, 0x44, 0xb};
    ASSERT_EQ(fabric.send(CmKind::req, server_as_client, kClient), forward);
    EXPECT_EQ(fabric.send(CmKind::rep, kRival, server_as_client), cm_invalid);
    EXPECT_EQ(fabric.send(CmKind::rej, kRival, server_as_client), cm_invalid);

    // The listener's ID has not been on the wire yet, but it can be guessed.
    ASSERT_EQ(fabric.send(CmKind::req, kClient, kListener), forward);
    const Host mimic{kBob, kClient.id, kRival.qpn, kRival.guid};
    EXPECT_EQ(fabric.send(CmKind::rej, mimic, kListener), cm_invalid);
    ASSERT_EQ(fabric.send(CmKind::req, mimic, kListener), forward);
    EXPECT_EQ(fabric.send(CmKind::rej, mimic, kListener), cm_invalid);
}

TEST(Isolation, NobodyBorrowsAGuid) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    EXPECT_EQ(fabric.send(CmKind::req, {kBob, kRival.id, kClient.qpn, kClient.guid}, kListener),
              cm_invalid);
    EXPECT_EQ(
        fabric.send(CmKind::req, {kBob, kClient.id, kRival.qpn, kClient.guid}, {kServerAlias}),
        cm_invalid);
    CmMessage cancellation = message(CmKind::rej, kClient, {kServer});
    cancellation.reason = wire::kRejectTimeout;
    EXPECT_EQ(fabric.send(cm_frame(kBob, kServer, cancellation)), cm_invalid);

    // A REP can be stale just as a REQ can.
    const Host server_as_client{kServer, 0x400, 0x44, 0xb};
    ASSERT_EQ(fabric.send(CmKind::req, server_as_client, kRival), forward);
    EXPECT_EQ(
        fabric.send(CmKind::rep, {kBob, kRival.id, kClient.qpn, kClient.guid}, server_as_client),
        cm_invalid);
    EXPECT_TRUE(fabric.answers.empty());

    // Containers on one adapter share its GUID.
    EXPECT_EQ(fabric.send(CmKind::req, {kBob, kRival.id, kRival.qpn, kClient.guid}, kListener),
              forward);
}

TEST(Isolation, TheGuardOnAGuidAndQpNumberLapsesAndThatOnAnIdDoesNot) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    const Host heir{kBob, kRival.id, kClient.qpn, kClient.guid};
    fabric.wait(11 * 3600);
    EXPECT_EQ(fabric.send(CmKind::req, heir, kListener), cm_invalid);
    fabric.wait(2 * 3600);
    fabric.send_data(kClient, kListener);
    EXPECT_EQ(fabric.send(CmKind::req, heir, kListener), cm_invalid);
    fabric.wait(20);
    fabric.wait(13 * 3600);
    EXPECT_EQ(fabric.send(CmKind::req, {kBob, kClient.id, kRival.qpn, kClient.guid}, kListener),
              cm_invalid);
    EXPECT_EQ(fabric.send(CmKind::req, heir, kListener), forward);
}

TEST(Isolation, TheGuardOnAGuidAndQpNumberYieldsToTheOperator) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    remove_qp(fabric.gateway.controller(), fabric.connections()[0].ends[0].entry);
    EXPECT_EQ(fabric.send(CmKind::req, {kBob, kRival.id, kClient.qpn, kClient.guid}, kListener),
              forward);
}

TEST(Isolation, EndpointsOfOneHostShareTheirClaimsAndGuards) {
    for (const std::string host : {"", "host = 'nas',"}) {
        Fabric fabric(fmt::format(R"(
            endpoint = [{{{0} name = "a", addresses = ["192.0.2.1"]}}, {{{0} name = "b", addresses = ["192.0.2.11"]}},
                        {{name = "alice", addresses = ["192.0.2.2"]}}, {{name = "bob", addresses = ["192.0.2.3"]}}]
            partition = [{{name = "p", pkey = 1, full = ["a", "alice"]}}, {{name = "q", pkey = 2, full = ["b", "bob"]}}])",
                                  host));
        const Host alias{kServerAlias, kListener.id, kListener.qpn, kListener.guid};
        ASSERT_EQ(fabric.send_data(kRival, alias), forward);
        fabric.connect(kClient, kListener);
        EXPECT_EQ(fabric.send_data(kRival, alias), host.empty() ? forward : qp_mismatch);
        const Host mimic{kBob, kClient.id, kClient.qpn, kClient.guid};
        for (const CmKind kind : {CmKind::dreq, CmKind::req})
            EXPECT_EQ(fabric.send(kind, mimic, alias), host.empty() ? forward : cm_invalid);
    }
}

Bytes mad_frame(const char* to, unsigned management_class, std::size_t size = wire::kMadBytes) {
    Bytes mad(size);
    mad[0] = 1;
    mad[1] = static_cast<std::uint8_t>(management_class);
    return build(path(kAlice, to),
                 {.opcode = IBV_OPCODE_UD_SEND_ONLY, .qpn = Qpn::cm, .payload = mad});
}

TEST(Isolation, OtherMadsPassBetweenMembersWithoutTheControlCore) {
    Fabric fabric;
    for (unsigned kind = 0; kind <= 0xff; ++kind) {
        const bool is_managed = kind == 0x01 || kind == 0x07 || kind == 0x81;
        for (const std::size_t size : {24, 256}) {
            EXPECT_EQ(fabric.send(mad_frame(kServer, kind, size)),
                      is_managed ? cm_invalid : forward);
            EXPECT_EQ(fabric.last.punt, datapath::PuntReason::none);
        }
        EXPECT_EQ(fabric.send(mad_frame(kServer, kind, 260)), cm_invalid);
        EXPECT_EQ(fabric.send(mad_frame(kBob, kind)), limited_pair);
    }
    EXPECT_TRUE(fabric.is_empty());
    const Bytes bytes = mad_frame(kServer, 0x81);
    wire::Frame frame;
    wire::parse(bytes, frame);
    EXPECT_EQ(why_not_cm(frame), "it is a MAD of class 0x81, which is a subnet manager's");
}

TEST(Isolation, ServicesLetNoOtherDataPassUnlessThePolicySaysLearn) {
    EXPECT_EQ(Fabric(star_policy("services = [4420]")).send_data(kClient, kListener), unknown_qp);
    EXPECT_EQ(Fabric(star_policy("services = [4420]\nqps = 'learn'")).send_data(kClient, kListener),
              forward);
}

TEST(Isolation, AnEndpointWithOneAddressOfEachFamilyIsOneHost) {
    const auto through_ipv6 = [](const std::string& addresses) {
        Fabric fabric("endpoint = [{name = 'server', addresses = [" + addresses + R"(]},
                                   {name = "alice", addresses = ["192.0.2.2"]},
                                   {name = "bob", addresses = ["2001:db8::3"]}]
            partition = [{name = "a", pkey = 1, full = ["server", "alice"]},
                         {name = "b", pkey = 2, full = ["server", "bob"]}])");
        fabric.connect(kClient, kListener);
        return fabric.send(data("2001:db8::3", "2001:db8::1", kListener.qpn));
    };
    EXPECT_EQ(through_ipv6("'2001:db8::1', '192.0.2.1'"), qp_mismatch);
    // These may be several machines, which number their QPs alike.
    EXPECT_EQ(through_ipv6("'2001:db8::1', '192.0.2.1', '192.0.2.11'"), forward);
}

TEST(Isolation, ASquatterCannotLockOutTheOwnerOfAGuid) {
    std::string policy = star_policy();
    policy.insert(policy.find("name = \"alice\""), "guid = '0xa', ");
    Fabric fabric;
    ASSERT_EQ(fabric.send(CmKind::req, {kBob, kRival.id, kClient.qpn, kClient.guid}, kListener),
              forward);
    fabric.reload(policy);
    fabric.connect(kClient, kListener);
    EXPECT_EQ(fabric.send(CmKind::req, {kBob, 0x301, kClient.qpn, kClient.guid}, kListener),
              cm_invalid);
}

std::string star_policy_with(const std::string& alices_keys, const std::string& bobs_keys) {
    std::string text = star_policy();
    text.insert(text.find("name = \"alice\""), alices_keys);
    return text.insert(text.find("name = \"bob\""), bobs_keys);
}

TEST(Isolation, NobodyUsesAGuidThatThePolicyGivesToAnotherHost) {
    const Host thief{kBob, kRival.id, kRival.qpn, 0x000000fffe000002};
    const std::string guid = "guid = '0x000000fffe000002', ";
    const std::string mac = "mac = ['00:00:00:00:00:00', '02:00:00:00:00:02'], ";
    const std::string host = "host = 'one', ";
    const auto in_base = [](const std::string& alices_keys, const std::string& bobs_keys) {
        return policy::parse_policy(star_policy_with(alices_keys, bobs_keys), "");
    };
    const std::vector<std::pair<std::shared_ptr<const policy::Policy>, Verdict>> cases{
        {in_base(guid, ""), cm_invalid},
        {in_base(mac, ""), cm_invalid},
        {in_base(guid, guid), forward},
        {in_base(guid, mac), forward},
        {in_base(guid + host, host), forward},
        {with_part(star_policy_with(guid, ""), "alice"), cm_invalid},
        // A part chooses its MACs, so they neither win it a GUID nor take one from others.
        {with_part(star_policy_with(guid, mac), "bob"), cm_invalid},
        {with_part(star_policy_with(mac, ""), "alice"), forward}};
    CmMessage cancellation = message(CmKind::rej, thief, {kServer});
    cancellation.reason = wire::kRejectTimeout;
    for (const auto& each : cases) {
        SCOPED_TRACE(&each - cases.data());
        const auto& [policy, verdict] = each;
        Fabric fabric(policy);
        EXPECT_EQ(fabric.send(CmKind::req, thief, kListener), verdict);
        EXPECT_EQ(fabric.send(cm_frame(kBob, kServer, cancellation)), verdict);
        ASSERT_EQ(fabric.send(CmKind::req, kListener, thief), forward);
        const Bytes rep = cm_frame(CmKind::rep, thief, kListener);
        EXPECT_EQ(fabric.send(rep), verdict);
        EXPECT_TRUE(fabric.answers.empty());
        const std::string why =
            conntrack::why_guid_is_refused(*policy, fabric.gateway.packet().frame, {});
        EXPECT_EQ(
            why.starts_with("the policy gives its GUID 0x000000fffe000002 to endpoint \"alice\""),
            verdict == cm_invalid);
    }
}

TEST(Isolation, MessagesOfUntrackedConnectionsPassAndOpenNothing) {
    Fabric fabric(star_policy(""));
    for (const CmKind kind : {CmKind::rep, CmKind::rtu, CmKind::dreq, CmKind::sidr_rep}) {
        EXPECT_EQ(fabric.send(kind, kListener, kClient), forward);
    }
    EXPECT_TRUE(fabric.is_empty());
}

TEST(Isolation, AReplyWhoseDataWouldBeDroppedIsRefusedAndTheRetryConnects) {
    Fabric fabric;
    EXPECT_EQ(fabric.send(CmKind::rep, kListener, kClient), unknown_qp);
    EXPECT_EQ(fabric.send(CmKind::sidr_rep, kListener, kClient), unknown_qp);
    CmMessage failure = message(CmKind::sidr_rep, kListener, kClient);
    failure.reason = wire::kSidrReject;
    EXPECT_EQ(fabric.send(cm_frame(kServer, kAlice, failure)), forward);
    EXPECT_TRUE(fabric.answers.empty());
    fabric.connect(kClient, kListener);
    EXPECT_EQ(fabric.send_data(kClient, kListener), forward);
}

TEST(LifeCycle, BothEndsMayHaveTheSameNumbers) {
    Fabric fabric;
    const Host twin{kServer, kClient.id, kClient.qpn, kListener.guid};
    fabric.connect(kClient, twin);
    EXPECT_EQ(fabric.send_data(kClient, twin), forward);
    EXPECT_EQ(fabric.send_data(twin, kClient), forward);
    for (const CmKind kind : {CmKind::dreq, CmKind::drep}) {  // crossing
        EXPECT_EQ(fabric.send(kind, kClient, twin), forward);
        EXPECT_EQ(fabric.send(kind, twin, kClient), forward);
    }
    fabric.wait(2);
    EXPECT_TRUE(fabric.is_empty());
}

TEST(LifeCycle, ARebootedServerGivesItsQpToAnotherClient) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    const Host rebooted{kServer, 0x201, kListener.qpn, kListener.guid};
    fabric.connect(kRival, rebooted);
    EXPECT_EQ(fabric.send_data(kRival, rebooted), forward);
    EXPECT_EQ(fabric.send_data(kClient, kListener), qp_mismatch);
    EXPECT_EQ(fabric.connections().size(), 1U);
}

TEST(LifeCycle, ARebootedClientUsesAllItsNumbersAgain) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    CmMessage again = message(CmKind::req, kClient, kListener);
    again.transaction += 1;
    const Host next{kServer, 0x201, 0x23, kListener.guid};
    ASSERT_EQ(fabric.send(cm_frame(kAlice, kServer, again)), forward);
    ASSERT_EQ(fabric.send(CmKind::rep, next, kClient), forward);
    ASSERT_EQ(fabric.send(CmKind::rtu, kClient, next), forward);
    fabric.wait(5);
    EXPECT_EQ(fabric.send_data(next, kClient), forward);
    EXPECT_EQ(fabric.send_data(kClient, kListener), unknown_qp);
    EXPECT_EQ(fabric.connections().size(), 1U);
}

TEST(LifeCycle, ADreqForAnotherQpEndsNothing) {
    Fabric fabric;
    fabric.connect(kClient, kListener);
    EXPECT_EQ(fabric.send(CmKind::dreq, kClient, {kServer, kListener.id, 0x99}), forward);
    EXPECT_EQ(fabric.state(), State::established);
}

TEST(LifeCycle, AnXrcReplyNamesItsQpInTheEecnField) {
    Fabric fabric;
    CmMessage req = message(CmKind::req, kClient, kListener);
    req.transport = wire::CmTransport::extended;
    CmMessage rep = message(CmKind::rep, kListener, kClient);
    rep.xrc_qpn = Qpn{0x77};
    ASSERT_EQ(fabric.send(cm_frame(kAlice, kServer, req)), forward);
    ASSERT_EQ(fabric.send(cm_frame(kServer, kAlice, rep)), forward);
    EXPECT_EQ(fabric.send(data(kAlice, kServer, 0x77, 0xffff, 0xa4)), forward);
    EXPECT_EQ(fabric.send(data(kAlice, kServer, kListener.qpn, 0xffff, 0xa4)), unknown_qp);
}

TEST(Sidr, OpensItsQpToTheRequesterWhoseDatagramsOpenTheWayBack) {
    Fabric fabric;
    ASSERT_EQ(fabric.send(CmKind::sidr_req, kClient, kListener), forward);
    ASSERT_EQ(fabric.send(CmKind::sidr_rep, kListener, kClient), forward);
    EXPECT_EQ(fabric.send(datagram(kAlice, kServer, 0x22, 0x55, kQkey + 1)), qp_mismatch);
    EXPECT_EQ(fabric.send(datagram(kServer, kAlice, 0x55, 0x22, kQkey)), unknown_qp);
    EXPECT_EQ(fabric.send(datagram(kAlice, kServer, 0x22, 0x55, kQkey)), forward);
    EXPECT_EQ(fabric.send(datagram(kServer, kAlice, 0x55, 0x22, kQkey)), forward);

    EXPECT_EQ(fabric.send(datagram(kBob, kServer, 0x22, 0x66, kQkey)), qp_mismatch);
    ASSERT_EQ(fabric.send(CmKind::sidr_req, kRival, kListener), forward);
    ASSERT_EQ(fabric.send(CmKind::sidr_rep, kListener, kRival), forward);
    EXPECT_EQ(fabric.send(datagram(kBob, kServer, 0x22, 0x66, kQkey)), forward);
    EXPECT_EQ(fabric.send(datagram(kAlice, kServer, 0x22, 0x55, kQkey)), forward);
}

TEST(Sidr, AQpThatTwoClientsHaveResolvedStaysClaimedWhileTheyUseIt) {
    Fabric fabric(star_policy(""));
    for (const Host& client : {kClient, kRival}) {
        fabric.send(CmKind::sidr_req, client, kListener);
        fabric.send(CmKind::sidr_rep, kListener, client);
    }
    for (const int pause : {0, 1000}) {
        fabric.wait(pause);
        for (int round = 0; round < 30; ++round) {
            for (const char* client : {kAlice, kBob})
                ASSERT_EQ(fabric.send(datagram(client, kServer, 0x22, 0x55, kQkey)), forward);
            fabric.wait(10);
        }
        EXPECT_EQ(fabric.send(datagram(kServerAlias, kServer, 0x22, 0x55, kQkey)), qp_mismatch);
    }
}

TEST(Reload, RevokesWhatTheNewPolicyForbidsAndTellsBothHosts) {
    Fabric fabric;
    const Host second{kServer, 0x201, 0x23, kListener.guid};
    fabric.connect(kClient, kListener);
    fabric.connect(kRival, second);
    // The endpoints come in another order, too.
    fabric.reload(R"(
        endpoint = [{name = "bob", addresses = ["192.0.2.3"]}, {name = "alice", addresses = ["192.0.2.2"]},
                    {name = "server", addresses = ["192.0.2.1"]}]
        partition = [{name = "star", pkey = 0x10, full = ["server"], limited = ["bob"], qps = "cm", allow = ["send"]}])");
    EXPECT_EQ(fabric.send_data(kClient, kListener), no_partition);
    EXPECT_EQ(fabric.send_data(kRival, second), forward);
    EXPECT_EQ(fabric.send(data(kBob, kServer, second.qpn, 0xffff, 0x0a)), denied);
    fabric.wait(0.1);
    ASSERT_EQ(fabric.answers.size(), 2U);
    EXPECT_EQ(read_answer(fabric.answers[0], kServer, kAlice).receiver_id, kClient.id);
    EXPECT_EQ(read_answer(fabric.answers[1], kAlice, kServer).receiver_id, kListener.id);

    fabric.reload(star_policy());
    EXPECT_EQ(fabric.send_data(kClient, kListener), unknown_qp);
    EXPECT_EQ(fabric.send(cm_frame(kAlice, kServerAlias, message(CmKind::dreq, kRival, second))),
              cm_invalid);
    fabric.reload(star_policy("qps = 'cm'\nservices = [1]"));
    EXPECT_TRUE(fabric.is_empty());
}

TEST(ReloadThreads, ACachedVerdictIsVoidFromTheMomentThatThePolicyIsPublished) {
    const auto rules = [](const std::string& keys) {
        return std::make_unique<datapath::Ruleset>(policy::parse_policy(star_policy(keys), ""),
                                                   datapath::Site{});
    };
    datapath::Shared shared(16);
    datapath::Counters counters;
    control::Controller controller(shared, rules(""));
    datapath::Pipeline pipeline(shared, 0, counters,
                                [&] { controller.serve(pipeline.punt().queue()); });
    const Bytes frame = data(kAlice, kServer, 9);
    const auto send = [&] {
        datapath::Burst burst{.size = 1, .is_replay = true};
        burst.slots[0] = {.frame = {frame.data()},
                          .size = static_cast<std::uint32_t>(frame.size())};
        pipeline.run(burst);
        return burst.slots[0].result.verdict;
    };
    pipeline.reader().online();
    ASSERT_EQ(send(), Verdict::forward);
    ASSERT_EQ(shared.table.size(), 1);

    // While this worker is online, the control core cannot go on to renew the verdict.
    const datapath::Ruleset* old = shared.rules;
    const std::jthread control([&] {
        controller.begin_reload(rules("allow = ['read']"));
        while (!controller.continue_reload()) continue;
    });
    while (shared.rules == old) std::this_thread::yield();
    EXPECT_EQ(send(), Verdict::denied);
    pipeline.reader().offline();
}

TEST(Reload, ForgetsLearnedQpsWhenThePartitionStopsLearning) {
    Fabric fabric(star_policy(""));
    ASSERT_EQ(fabric.send_data(kClient, kListener), forward);
    fabric.reload(star_policy());
    EXPECT_EQ(fabric.send_data(kClient, kListener), unknown_qp);
    EXPECT_TRUE(fabric.is_empty());
}

}  // namespace
}  // namespace rocegate::test
