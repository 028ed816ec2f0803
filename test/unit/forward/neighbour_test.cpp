// Each sender's share of the router's queue and of Linux's neighbour table. None needs a kernel.

#include <gmock/gmock.h>

#include <set>

#include "drivers/checks/checks.hpp"
#include "forward/route/kernel_limits.hpp"
#include "forward/route/neighbour_queue.hpp"
#include "forward/route/resolver.hpp"
#include "test/unit/support/fake_gateway.hpp"
#include "test/unit/support/mock_machine.hpp"

namespace rocegate::test::neighbours {
namespace {

using forward::NeighbourQueue;
using forward::SenderId;
using namespace std::chrono_literals;

TEST(NeighbourQueue, FloodingSendersLeaveRoomForAnother) {
    using Outcome = NeighbourQueue::Outcome;
    const auto queue = std::make_unique<NeighbourQueue>();
    const auto push = [&](SenderId sender, int neighbour) {
        return queue->push({ip(kServer), neighbour}, {.sender = sender}, {});
    };
    int neighbours = 0;
    for (SenderId sender = 1; sender <= 50; ++sender) {
        const int first = neighbours;
        while (push(sender, neighbours) != Outcome::no_room) ++neighbours;
        EXPECT_GT(neighbours, first);
        EXPECT_LE(neighbours - first, 128);
        for (int neighbour = first; neighbour < neighbours; ++neighbour) {
            while (push(sender, neighbour) == Outcome::held) continue;
        }
    }
    EXPECT_EQ(push(99, -1), Outcome::held_and_unrequested);
    EXPECT_EQ(queue->waiting().front().size, NeighbourQueue::kMostPerNeighbour);
    EXPECT_EQ(push(99, 0), Outcome::held_and_unrequested);
    while (!queue->waiting().empty()) queue->pop(queue->waiting().front());
    EXPECT_EQ(push(1, 0), Outcome::held_and_unrequested);
}

TEST(NeighbourResolver, GivesEachSenderAShareOfLinuxsTableAndNoticesAFullOne) {
    forward::NeighbourResolver resolver;
    std::set<std::int64_t> asked;
    int error = 0;
    const auto serve = [&](Time now) {
        resolver.serve(
            now, 1024, [](const forward::NeighbourKey&) { return false; },
            [&](const forward::NeighbourKey& key) {
                asked.insert(key.interface);
                return error;
            });
    };
    for (int dead = 0; dead < 1000; ++dead) resolver.add({{ip(kServer), dead}, 1}, {});
    serve({});
    EXPECT_EQ(asked.size(), 128U);
    resolver.add({{ip(kServer), -1}, 2}, {});
    serve({});
    EXPECT_TRUE(asked.contains(-1));
    for (const std::int64_t each : asked) resolver.finish({ip(kServer), each});
    serve({});
    EXPECT_EQ(asked.size(), 257U) << "the others have waited for their turn";
    EXPECT_FALSE(resolver.is_table_full({}));

    error = ENOBUFS;
    resolver.add({{ip(kServer), -2}, 2}, {});
    serve({});
    EXPECT_TRUE(resolver.is_table_full({}));
    EXPECT_FALSE(resolver.is_table_full(Time(1min)));
}

TEST(NeighbourResolver, AsksAgainAfterAFlushForAsLongAsTheFramesWait) {
    forward::NeighbourResolver resolver;
    const forward::NeighbourKey key{ip(kServer), 1};
    int asked = 0;
    const auto serve = [&](Time now) {
        resolver.serve(
            now, 1024, [](const forward::NeighbourKey&) { return false; },
            [&](const forward::NeighbourKey&) {
                ++asked;
                return 0;
            });
        return asked;
    };
    resolver.add({key, 1}, {});
    EXPECT_EQ(serve({}), 1);
    EXPECT_EQ(serve(Time(1s)), 1);
    resolver.finish(key);
    EXPECT_EQ(serve(Time(1s)), 2);
    resolver.finish(key);
    EXPECT_EQ(serve(Time(1100ms)), 2);
    EXPECT_EQ(serve(Time(3s)), 2);
}

TEST(NeighbourResolver, LeavesRoomBesideATenantsLiveHosts) {
    forward::NeighbourResolver resolver;
    std::set<std::int64_t> live;
    const auto serve = [&](Time now) {
        resolver.serve(
            now, 1024,
            [&](const forward::NeighbourKey& key) { return live.contains(key.interface); },
            [&](const forward::NeighbourKey& key) {
                live.insert(key.interface);
                return 0;
            });
    };
    // One server sends to them all, and some of them have Linux answer a ping.
    for (int host = 0; host < 1100; ++host) {
        const bool pings = host < 100;
        if (pings) live.insert(host);
        resolver.add({{ip(kServer), host}, 9, 1, pings}, {});
        serve({});
    }
    EXPECT_EQ(live.size(), 512U);
    EXPECT_TRUE(resolver.is_table_full({}));
    EXPECT_FALSE(resolver.admits(1, 1024, {}));
    resolver.add({{ip(kServer), -1}, 9, 2}, {});
    serve(Time(1s));
    EXPECT_TRUE(live.contains(-1));

    serve(Time(1min));
    EXPECT_FALSE(resolver.admits(1, 1024, Time(1min)));
    live.erase(7);
    live.erase(8);
    serve(Time(2min));
    EXPECT_TRUE(resolver.admits(1, 1024, Time(2min)));
}

TEST(KernelLimits, ASenderAddsFewNeighboursAndPaysOnceForEach) {
    forward::KernelLimits limits;
    const Time now(1h);
    int added = 0;
    while (limits.take_neighbour(1, {ip(kServer), added}, 1024, now, [] { return true; })) ++added;
    EXPECT_EQ(added, 32);
    EXPECT_TRUE(limits.take_neighbour(1, {ip(kServer), added - 1}, 1024, now, [] { return true; }));
    EXPECT_TRUE(limits.take_neighbour(2, {ip(kServer), added}, 1024, now, [] { return true; }));
    while (limits.take_frame(1, forward::KernelPath::kIcmpErrors, now)) continue;
    EXPECT_TRUE(limits.take_frame(1, forward::KernelPath::kRouting, now));
    EXPECT_TRUE(limits.take_frame(2, forward::KernelPath::kIcmpErrors, now));
}

TEST(RouterDoctor, NamesHiddenNextHopsAndASmallNeighbourTable) {
    const MockMachine machine;
    const auto cures = [&](const char* compat_mode, const char* table_size) {
        machine.write("/proc/sys/net/ipv4/nexthop_compat_mode", compat_mode);
        machine.write("/proc/sys/net/ipv4/neigh/default/gc_thresh3", table_size);
        drivers::Findings findings;
        check_routing(machine.host(), findings);
        std::string all;
        for (const drivers::Finding& each : findings) all += each.cure;
        return all;
    };
    EXPECT_EQ(cures("1", "16384"), "");
    EXPECT_EQ(cures("0", "16384"), "sysctl net.ipv4.nexthop_compat_mode=1");
    EXPECT_EQ(cures("1", "1024"), "sysctl net.ipv4.neigh.default.gc_thresh3=16384");
}

}  // namespace
}  // namespace rocegate::test::neighbours
