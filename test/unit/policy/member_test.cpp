// Lent endpoints, assigned P_Keys and expiry, as a gateway takes them.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "policy/source.hpp"
#include "test/unit/support/fabric.hpp"
#include "wire/parser.hpp"

namespace rocegate::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr const char* kLendingBase = R"(
    endpoint = [{name = "server", addresses = ["192.0.2.1"]},
                {name = "gpu-1", addresses = ["192.0.2.2"]},
                {name = "gpu-2", addresses = ["192.0.2.3"]},
                {name = "gpu-home", addresses = ["192.0.2.100"]}]
    partition = [{name = "nvme", pkey = 0x10, full = ["server"], limited = ["gpu-home"]}]
    grant = [{endpoints = "gpu-*", pkeys = "0x100-0x103", join = "nvme"}]
)";

std::string job(const std::string& name, const std::string& nodes, const std::string& more = "") {
    return fmt::format(
        "partition = [{{name = '{0}', full = [{1}]}}]\njoin = [{{partition = 'nvme', limited = "
        "[{1}]}}]\n{2}",
        name, nodes, more);
}

struct Jobs : policy::Source {
    Jobs() : Source({"", ".toml"}) {}

    void load(const Apply& apply, bool is_forced) override {
        put_in_force(policy::parse_base(kLendingBase, "base.toml"), parts, apply, is_forced);
    }
    WallTime now() const override { return time; }
    std::shared_ptr<const policy::Policy> take(const std::map<std::string, std::string>& texts) {
        parts.clear();
        for (const auto& [name, text] : texts) parts[name] = {text};
        load([&](auto next) { policy = std::move(next); }, false);
        return policy;
    }
    void wait(WallTime::duration duration) {
        time += duration;
        if (has_expired_members()) expire([&](auto next) { policy = std::move(next); });
    }
    int pkey_of(const std::string& name) const {
        const auto& all = policy->model().partitions;
        const auto found = std::ranges::find(all, name, &policy::Partition::name);
        return found == all.end() ? 0 : found->number;
    }
    std::string borrowers() const {
        return fmt::format("{},{}", policy->tenant_of(1), policy->tenant_of(2));
    }
    using Source::parts_in_force;
    using Source::restore;

    policy::PartInputs parts;
    WallTime time{std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)};
    std::shared_ptr<const policy::Policy> policy;
};

TEST(Members, ExpireOneByOneAndLetAWaitingPartIn) {
    Jobs jobs;
    const auto old =
        job("old", "'gpu-1', 'gpu-2'",
            "expires = {gpu-1 = 2030-01-01T01:00:10+01:00, gpu-2 = 2030-01-01T00:00:20Z}");
    jobs.take({{"old", old}});
    const int pkey = jobs.pkey_of("old");
    jobs.take({{"old", old}, {"new", job("new", "'gpu-1'")}});
    jobs.wait(9999ms);
    EXPECT_EQ(jobs.borrowers(), "old,old");
    EXPECT_THAT(jobs.refused_parts().at(0).reason, HasSubstr(R"("old" has the lent endpoint)"));
    jobs.wait(1ms);
    EXPECT_EQ(jobs.borrowers(), "new,old");
    EXPECT_EQ(jobs.pkey_of("old"), pkey);
    EXPECT_EQ(jobs.summary(), "added new; members expired in old");
    jobs.wait(10s);
    EXPECT_EQ(jobs.borrowers(), "new,");
    EXPECT_EQ(jobs.pkey_of("old"), 0);
    EXPECT_FALSE(jobs.has_expired_members());
}

TEST(Members, ALastGoodFormExpiresTooAlsoAfterARestart) {
    Jobs jobs;
    jobs.take({{"a", job("a", "'gpu-1'", "expires = {gpu-1 = 2030-01-01T00:00:10Z}")}});
    jobs.take({{"a", "junk"}});
    Jobs restarted;
    restarted.restore(jobs.parts_in_force(), {});
    restarted.time += 10s;
    restarted.take({{"a", "junk"}});
    EXPECT_EQ(restarted.borrowers(), ",");
    EXPECT_EQ(jobs.borrowers(), "a,");
    jobs.wait(10s);
    EXPECT_EQ(jobs.borrowers(), ",");
}

TEST(Members, AnExpiryThatCouldBeMisreadIsRefused) {
    for (const auto& [line, cause] : std::map<std::string, std::string>{
             {"gpu1 = 2030-01-01T00:00:10Z", "no endpoint of this part"},
             {"gpu-1 = 2030-01-01T00:00:10", "with its zone"},
             {"gpu-1 = '2030-01-01T00:00:10Z'", "without quotes"}}) {
        Jobs jobs;
        jobs.take({{"a", job("a", "'gpu-1'", "[expires]\n" + line)}});
        EXPECT_THAT(jobs.refused_parts().at(0).reason, HasSubstr(cause));
    }
}

TEST(Members, AChosenPKeyOutlastsEditsOtherPartsAndARestart) {
    const auto fixed = [](int key) {
        return fmt::format("partition = [{{name = 'p{0}', pkey = {0}}}]", key);
    };
    for (int free = 0x100; free <= 0x103; ++free) {
        std::map<std::string, std::string> texts{{"a", job("a", "'gpu-1'")}};
        for (int key = 0x100; key <= 0x103; ++key) {
            if (key != free) texts[fmt::format("z{}", key)] = fixed(key);
        }
        Jobs jobs;
        jobs.take(texts);
        EXPECT_EQ(jobs.pkey_of("a"), free);
        EXPECT_TRUE(jobs.refused_parts().empty());
        Jobs restarted;
        restarted.restore(jobs.parts_in_force(), {});
        for (Jobs* each : {&jobs, &restarted}) {
            each->take({{"a", job("a", "'gpu-2'")}, {"thief", fixed(free)}});
            EXPECT_EQ(each->pkey_of("a"), free);
            EXPECT_EQ(each->refused_parts().at(0).part, "thief");
        }
    }
}

TEST(Members, ARefusedPartCannotUseUpThePKeys) {
    Jobs jobs;
    jobs.take({{"greedy", R"(partition = [{name = "p", pkey = 0x100}, {name = "q", pkey = 0x101},
        {name = "r", pkey = 0x102}, {name = "s", pkey = 0x103}, {name = "t", pkey = 0x104}])"},
               {"a", job("a", "'gpu-1'")}});
    EXPECT_EQ(jobs.borrowers(), "a,");
}

TEST(Members, TheNextJobInheritsNoConnectionOfTheLast) {
    Jobs jobs;
    Fabric fabric(jobs.take({{"a", job("a", "'gpu-1', 'gpu-home'")}, {"b", job("b", "'gpu-2'")}}));
    fabric.connect(kClient, kListener);
    fabric.connect(kRival, {kServer, 0x201, 0x23, 0xb});
    fabric.connect({"192.0.2.100", 0x1000, 0x1000, 100}, {kServer, 0x202, 0x24, 0xb});
    fabric.gateway.reload(
        jobs.take({{"c", job("c", "'gpu-1', 'gpu-home'")}, {"b", job("b", "'gpu-2'")}}));
    EXPECT_EQ(fabric.connections()[0].state, cm::State::revoked);
    EXPECT_EQ(fabric.connections()[1].state, cm::State::established);
    EXPECT_EQ(fabric.connections()[2].state, cm::State::established);  // the base allows it
}

TEST(Members, AFramesStampChangesOnlyWithItsOwnTenants) {
    Jobs jobs;
    const Bytes bytes = data(kAlice, kServer, 2);
    wire::Frame frame;
    wire::parse(bytes, frame);
    std::uint32_t generation = 0;
    const auto stamp = [&] {
        datapath::Ruleset rules(jobs.policy, {});
        rules.generation = ++generation;
        return rules.stamp_for(frame);
    };
    const auto own = job("own", "'gpu-1'", "expires = {gpu-1 = 2030-01-01T00:00:10Z}");
    jobs.take({{"own", own}});
    const std::size_t first = stamp();
    jobs.take({{"own", own}, {"other", job("other", "'gpu-2'")}});
    EXPECT_EQ(stamp(), first);
    jobs.wait(10s);
    EXPECT_NE(stamp(), first);
    jobs.take({{"own", "partition = [{name = 'own', full = ['gpu-1']}]"}});
    EXPECT_NE(stamp(), first);
}

}  // namespace
}  // namespace rocegate::test
