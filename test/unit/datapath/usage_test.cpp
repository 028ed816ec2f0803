// The bytes that each tenant is billed for.

#include "test/unit/datapath/tenancy.hpp"

namespace rocegate::test::rates {
namespace {

using UsageThreads = RateThreads;

TEST_F(UsageThreads, OnlyWhatHasLeftCounts) {
    apply(Tenancy().lend({"alice"}, "job"));
    send(kAlice, kServer, 2);
    send(kServer, kAlice, 70);
    send(kAlice, kBob);
    wait(1ms);
    gateway.ports[1].refuses = true;
    send(kAlice, kServer, 3);
    wait(5ms);
    gateway.ports[1].refuses = false;
    EXPECT_EQ(gateway.count(Verdict::tx_refused), 3U);
    // This one leaves from the backlog.
    gateway.ports[1].is_stuck = true;
    send(kAlice, kServer);
    gateway.run_round(now);
    EXPECT_EQ(metric_of("job"), 2U);
    gateway.ports[1].is_stuck = false;
    wait(1ms);
    EXPECT_THAT(usage(), testing::ElementsAre("server/server/star 70 3", "job/alice/star 3 70"));
    EXPECT_EQ(gateway.ledger->of_partition(0x10).bytes, 73 * kFrameBytes);
}

TEST_F(UsageThreads, OnlyItsSenderPaysForLinkControl) {
    Bytes frame = solicitation();
    frame.resize(kFrameBytes);
    EXPECT_TRUE(is_free(frame));
    EXPECT_THAT(usage(), testing::ElementsAre("alice/alice/ 40 0"));
}

TEST_F(UsageThreads, EachJobKeepsItsOwnTotalsForADay) {
    unsigned frames = 0;
    for (const char* job : {"job-1", "", "job-2", "job-1"}) {
        apply(*job == '\0' ? Tenancy() : Tenancy().lend({"alice"}, job));
        send(kAlice, kServer, frames += 1);
        wait(1ms);
        now += Ledger::kSettling;  // so that the accounts' numbers are used again
    }
    apply(Tenancy());
    EXPECT_EQ(metric_of("job-1"), 5U);
    now += Ledger::kLastScrape;
    EXPECT_EQ(metric_of("job-1"), std::nullopt);
    EXPECT_THAT(usage(), testing::ElementsAre("alice/alice/star 2 0", "server/server/star 0 10",
                                              "job-1/alice/star 5 0", "job-2/alice/star 3 0"));
    now += PastUsage::kKept - Ledger::kLastScrape - 1s;
    EXPECT_THAT(usage(), testing::ElementsAre("alice/alice/star 2 0", "server/server/star 0 10",
                                              "job-1/alice/star 5 0"));
}

TEST_F(UsageThreads, APartitionThatGetsAnothersKeyCountsFromZero) {
    send(kAlice, kServer, 2);
    wait(1ms);
    Tenancy tenancy;
    tenancy.model.partitions[0].name = "next";
    apply(tenancy);
    send(kAlice, kServer);
    wait(1ms);
    EXPECT_EQ(gateway.ledger->of_partition(0x10).frames, 1U);
    EXPECT_THAT(usage(), testing::IsSupersetOf({"alice/alice/next 1 0", "alice/alice/star 2 0"}));
}

TEST_F(UsageThreads, TheMetricsLeaveOutTheIdlestTenants) {
    Tenancy tenancy;
    for (std::size_t n = 0; n < runtime::TenantUsage::kMostShown; ++n)
        tenancy.lend({}, std::to_string(n));
    apply(tenancy.lend({"alice"}, "job"));
    send(kAlice, kServer);
    wait(1ms);
    EXPECT_EQ(gateway.ledger->by_tenant(now).left_out, 2U);
    EXPECT_EQ(metric_of("job"), 1U);
}

/// A ledger with room for the four endpoints, and for fewer accounts than their memberships want.
class FullLedger : public testing::Test {
protected:
    FullLedger() {
        for (std::uint16_t number = 0x11; number <= 0x12; ++number) {
            policy::Partition partition = base.model.partitions[0];
            partition.name = std::to_string(partition.number = number);
            base.model.partitions.push_back(partition);
        }
    }

    void apply(const Tenancy& tenancy) {
        auto next = std::make_unique<datapath::Ruleset>(
            std::make_shared<const policy::Policy>(tenancy.model), datapath::Site{},
            rules ? &rules->identities() : nullptr);
        ledger.open_accounts(*next, now);
        rules = std::move(next);
    }

    Tenancy base;
    datapath::Shared shared{1024};
    Ledger ledger{shared, {}, {.accounts = 17, .endpoints = 4}};
    std::unique_ptr<datapath::Ruleset> rules;
    Time now{1h};
};

TEST_F(FullLedger, TakesReloadsThatNeedNoAccount) {
    apply(base);
    for (policy::EndpointId id = 0; id < 4; ++id) EXPECT_EQ(rules->accounts->find(id, 0), id + 1);
    apply(Tenancy(base).lend({"alice"}, "job"));
    EXPECT_NO_THROW(apply(Tenancy(base).lend({"alice"}, "job")));
    EXPECT_NO_THROW(apply(Tenancy().lend({"alice"}, "job")));
}

TEST_F(FullLedger, CanAlwaysEndAJob) {
    apply(base);
    for (const char* job : {"job-1", "job-2", "job-3"}) apply(Tenancy(base).lend({"alice"}, job));
    EXPECT_THROW(apply(Tenancy(base).lend({"alice"}, "job-4")), InputError);
    EXPECT_NO_THROW(apply(base));
    now += Ledger::kSettling;
    EXPECT_NO_THROW(apply(Tenancy(base).lend({"alice"}, "job-4")));
}

TEST(PastUsage, IsBoundedAndLosesNothingOfATenantThatStays) {
    PastUsage past;
    const runtime::TenantName pods{true, "pods"};
    for (std::size_t n = 0; n < PastUsage::kMostRowsOfATenant + 5; ++n)
        past.add({pods, std::to_string(n), "pods", {1, 0}}, Time(Duration(n)));
    for (std::size_t n = 0; n < PastUsage::kMostRows + 1; ++n)
        past.note_end({true, std::to_string(n)}, Time(1s));
    past.trim(Time(2s), Time(0s));
    EXPECT_TRUE(past.tenants().contains({true, "0"}));
    past.trim(Time(2s), Time(1s));
    EXPECT_FALSE(past.tenants().contains({true, "0"}));
    EXPECT_TRUE(past.tenants().contains({true, "1"}));
    const PastUsage::Tenant& kept = past.tenants().at(pods);
    EXPECT_EQ(kept.rows.size(), PastUsage::kMostRowsOfATenant);
    EXPECT_FALSE(kept.rows.contains({"4", "pods"}));
    EXPECT_EQ(kept.older.sent, 5U);
}

}  // namespace
}  // namespace rocegate::test::rates
