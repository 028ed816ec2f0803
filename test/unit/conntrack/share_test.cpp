// No tenant can use up what another needs, and a part is one tenant.

#include <rte_mbuf.h>

#include "conntrack/orphans.hpp"
#include "datapath/drop_sampler.hpp"
#include "test/unit/support/fabric.hpp"

namespace rocegate::test {
namespace {

using namespace std::chrono_literals;
using enum Verdict;

/// The crowd's endpoints take turns.
Host crowd(std::uint32_t n) {
    const char* address = kCrowd[n % kCrowd.size()];
    return {address, 0x1000 + n, 0x1000 + n, ip(address).low()};
}
Host bob(std::uint32_t n) {
    return {kBob, 0x5000 + n, 0x5000 + n, 0xc};
}
Host server(std::uint32_t n) {
    return {kServer, 0x9000 + n, 0x9000 + n, 0xb};
}

template <typename Send>
int count_forwarded(std::uint32_t tries, Send send) {
    int forwarded = 0;
    for (std::uint32_t n = 0; n < tries; ++n) forwarded += send(n) == forward ? 1 : 0;
    return forwarded;
}

int learn_from_crowd(Fabric& fabric, std::uint32_t first_qp = 0) {
    return count_forwarded(
        400, [&](std::uint32_t n) { return fabric.send_data(crowd(n), server(first_qp + n)); });
}

TEST(PartQuota, LimitsAllItsEndpointsTogether) {
    for (const policy::Quota limit :
         {policy::Quota{.qps = 10}, policy::Quota{.half_open = 5}, policy::Quota{.cm_rate = 5}}) {
        Fabric fabric(with_part(crowd_policy(), "crowd", limit));
        const auto request = [&](std::uint32_t n) {
            return fabric.send(CmKind::req, crowd(n), server(n));
        };
        EXPECT_EQ(count_forwarded(24, request), 5);
        fabric.connect(bob(0), server(100));
        fabric.wait(100);
        EXPECT_EQ(count_forwarded(24, request), 5);
    }
}

TEST(PartQuota, UsageFollowsTheNamesThroughReloads) {
    Fabric fabric(crowd_policy());
    for (std::uint32_t n = 0; n < 12; ++n) fabric.send_data(crowd(n), server(n));
    fabric.gateway.reload(with_part(crowd_policy(), "crowd", {.qps = 20}));
    EXPECT_EQ(learn_from_crowd(fabric, 1000), 8);

    policy::Model model = with_part(crowd_policy(), "crowd", {.qps = 25})->model();
    model.parts.insert(model.parts.begin(), {"first"});
    for (policy::Endpoint& endpoint : model.endpoints) {
        if (endpoint.part == 0) endpoint.part = 1;
    }
    model.endpoints[0].part = 0;  // with its two entries
    model.endpoints[1].name = "renamed";
    fabric.gateway.reload(std::make_shared<policy::Policy>(std::move(model)));
    EXPECT_EQ(
        count_forwarded(
            20, [&](std::uint32_t n) { return fabric.send_data(crowd(1), server(2000 + n)); }),
        7);
}

TEST(PartQuota, AnIdleConnectionGivesWayToItsOwnPartOnly) {
    for (const bool joins_later : {false, true}) {
        const auto policy = with_part(crowd_policy(), "crowd", {.qps = 2});
        Fabric fabric(joins_later ? policy::parse_policy(crowd_policy(), "") : policy);
        fabric.connect(bob(0), server(100));
        fabric.connect(crowd(0), server(0));
        fabric.wait(1000);
        fabric.gateway.reload(policy);
        fabric.connect(crowd(1), server(1));
        EXPECT_EQ(fabric.send(CmKind::req, crowd(2), server(2)), quota);
        EXPECT_EQ(fabric.state(), cm::State::established);
        EXPECT_EQ(fabric.events, std::vector{conntrack::Change::Kind::evicted});
    }
}

TEST(Share, APartHasOneShareOfTheTablesReserve) {
    Fabric fabric(with_part(crowd_policy(), "crowd"), 240);
    for (std::uint32_t n = 0; n < 180; ++n) fabric.send_data(crowd(0), server(1000 + n));
    EXPECT_EQ(learn_from_crowd(fabric), 0);
    EXPECT_EQ(
        count_forwarded(100, [&](std::uint32_t n) { return fabric.send_data(bob(0), server(n)); }),
        20);
}

TEST(Share, RequestsThatWaitForRoomLeavePlacesForOthers) {
    Fabric fabric(with_part(crowd_policy("max_qps = 2"), "crowd", {.qps = 2}), 240);
    fabric.connect(crowd(0), server(0));
    fabric.connect(bob(0), server(1));
    fabric.wait(1000);
    for (std::uint32_t n = 1; n < 200; ++n) fabric.send(CmKind::req, crowd(n), server(0));
    fabric.connect(bob(1), server(2));
}

TEST(Share, AClientCannotUseUpItsServersQuota) {
    Fabric fabric(with_part(crowd_policy("max_qps = 40"), "crowd"));
    for (int round = 0; round < 2; ++round) {
        EXPECT_EQ(count_forwarded(
                      100, [&](std::uint32_t n) { return fabric.send_data(server(0), crowd(n)); }),
                  100);
        EXPECT_EQ(fabric.gateway.table().size(), 20U);
        EXPECT_EQ(fabric.send_data(server(0), bob(0)), forward);
        EXPECT_EQ(fabric.gateway.table().size(), 21U);
        fabric.wait(1000);
    }
}

TEST(Share, ClientsTogetherCannotStopTheirServersNewQps) {
    Fabric fabric(crowd_policy("max_qps = 40"));
    EXPECT_EQ(count_forwarded(
                  200, [&](std::uint32_t n) { return fabric.send_data(server(0), crowd(n)); }),
              200);
    EXPECT_EQ(fabric.send_data(server(0), bob(0)), forward);
    EXPECT_LT(fabric.gateway.table().size(), 40U);
}

TEST(Share, APartHasOneRateOfRefusals) {
    Fabric fabric(with_part(crowd_policy(), "crowd"));
    for (std::uint32_t n = 0; n < 300; ++n) fabric.send(CmKind::req, crowd(n), bob(0));
    fabric.send(CmKind::req, bob(0), crowd(0));
    EXPECT_EQ(fabric.answers.size(), 101U);
}

TEST(Share, APartHasOneRateOfEventsAndDropSamples) {
    Fabric fabric(with_part(crowd_policy(), "crowd"));
    std::vector<datapath::Identity> tenants;
    fabric.tables().log.set_listener(
        [&](const conntrack::Change& change) { tenants.push_back(change.tenant); });
    for (const Host& host : {crowd(0), crowd(1), bob(0)}) fabric.send(CmKind::req, host, server(0));
    ASSERT_EQ(tenants.size(), 3U);
    EXPECT_EQ(tenants[0], tenants[1]);
    EXPECT_NE(tenants[0], tenants[2]);

    // Unknown senders have a rate on each port.
    tenants.insert(tenants.end(), 2, policy::kNoEndpoint);
    datapath::DropSampler sampler;
    std::uint8_t byte = 0;
    rte_mbuf frame{};
    frame.buf_addr = &byte;
    for (PortIndex port = 0; const auto tenant : tenants) {
        for (int i = 0; i < 100; ++i)
            sampler.offer(&frame, {denied}, tenant, port, false, fabric.now);
        ++port;
    }
    unsigned samples = 0;
    for (datapath::DropSample sample; sampler.pop(sample);) ++samples;
    EXPECT_EQ(samples, 4 * datapath::DropSampler::kUsualRate);
}

void revoke_newest(Fabric& fabric, const Host& client, const Host& listener) {
    fabric.connect(client, listener);
    remove_qp(fabric.gateway.controller(),
              fabric.gateway.table().find({ip(client.address), ip(kServer), Qpn{listener.qpn}}));
}

bool has_told(const Fabric& fabric, const Host& host) {
    return std::ranges::any_of(fabric.answers, [&](const Bytes& answer) {
        return read_cm(answer).receiver_id == host.id;
    });
}

TEST(Share, ABacklogOfTeardownsDelaysNoOtherTenant) {
    Fabric fabric(with_part(crowd_policy(), "crowd"));
    for (std::uint32_t n = 0; n < 300; ++n) revoke_newest(fabric, crowd(n), server(n));
    revoke_newest(fabric, bob(0), server(1000));
    fabric.wait(0.011);
    fabric.answers.resize(4);
    EXPECT_TRUE(has_told(fabric, bob(0)));
}

TEST(Share, TooManyTeardownsEndThoseOfTheTenantWithTheMost) {
    Fabric fabric(with_part(crowd_policy(), "crowd"), 40);
    revoke_newest(fabric, bob(0), server(1000));
    for (std::uint32_t n = 0; n < 50; ++n) revoke_newest(fabric, crowd(n), server(n));
    fabric.wait(0.011);
    EXPECT_TRUE(has_told(fabric, bob(0)));
}

Verdict cancel(Fabric& fabric, const Host& host, const char* from = nullptr) {
    CmMessage rej = message(CmKind::rej, host, {kServer});
    rej.reason = wire::kRejectTimeout;
    return fabric.send(cm_frame(from != nullptr ? from : host.address, kServer, rej));
}

TEST(Orphans, AFloodOfStrayRtusCostsOnlyItsOwnTenantAndOnlyForATime) {
    Fabric fabric(with_part(crowd_policy(), "crowd"));
    fabric.tables().orphans = conntrack::Orphans(100);
    fabric.send(CmKind::rtu, bob(0), server(0));
    for (std::uint32_t n = 0; n < 100; ++n) fabric.send(CmKind::rtu, crowd(n), server(n));
    EXPECT_EQ(cancel(fabric, crowd(500)), forward);
    // It has guessed Bob's next ID, too.
    EXPECT_EQ(fabric.send(CmKind::rtu, {kCrowd[0], bob(1).id}, server(0)), forward);
    for (const Host& host : {crowd(0), crowd(500), bob(0)}) {
        EXPECT_EQ(cancel(fabric, host), cm_invalid);
        EXPECT_EQ(fabric.send(CmKind::rej, host, server(0)), cm_invalid);
    }
    EXPECT_EQ(cancel(fabric, bob(1)), forward);
    EXPECT_EQ(fabric.send(CmKind::rej, bob(2), server(2)), forward);

    fabric.reload("");
    fabric.gateway.reload(with_part(crowd_policy(), "crowd"));
    fabric.wait(11 * 3600);
    EXPECT_EQ(cancel(fabric, crowd(500)), cm_invalid);
    fabric.wait(2 * 3600);
    fabric.send(CmKind::rtu, crowd(600), server(600));  // which displaces one that is old by now
    EXPECT_EQ(cancel(fabric, crowd(500)), forward);
    EXPECT_EQ(cancel(fabric, crowd(99)), cm_invalid);
    EXPECT_EQ(cancel(fabric, bob(0)), cm_invalid);
}

TEST(Orphans, AreGuardedAgainstEverySender) {
    Fabric fabric(crowd_policy());
    fabric.connect(crowd(0), server(0));
    fabric.send(CmKind::dreq, crowd(0), server(0));
    fabric.wait(1000);
    ASSERT_TRUE(fabric.is_empty());
    EXPECT_EQ(cancel(fabric, crowd(0), kBob), cm_invalid);
    EXPECT_EQ(fabric.send(CmKind::rej, {kBob, crowd(0).id}, server(0)), cm_invalid);
}

TEST(Orphans, WhenAllTheRoomIsUsedTheTenantWithTheMostGivesWay) {
    conntrack::Orphans orphans(100, 10);
    for (std::uint32_t n = 0; n < 10; ++n) orphans.add(1, {n, n}, Time(1h));
    for (std::uint32_t n = 20; n < 24; ++n) orphans.add(2, {n, n}, Time(1h));
    EXPECT_TRUE(orphans.match_rej(1, 99, 99, Time()));
    EXPECT_FALSE(orphans.match_rej(2, 99, 99, Time()));
    EXPECT_TRUE(orphans.match_rej(2, 20, 20, Time()));
    EXPECT_FALSE(orphans.match_rej(2, 3, 3, Time()));
}

}  // namespace
}  // namespace rocegate::test
