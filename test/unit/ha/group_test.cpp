// Two members of a group in one process, with their real threads and their sync channel.

#include "ha/group.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "test/unit/support/fake_gateway.hpp"

namespace rocegate::test {
namespace {

struct KeyFile {
    KeyFile() {
        std::ofstream(path) << "the key of the unit tests' group";
        std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    }
    ~KeyFile() { unlink(path.c_str()); }

    std::string path = testing::TempDir() + "rocegate-key-" + std::to_string(getpid());
};

struct GroupMember {
    explicit GroupMember(unsigned priority)
        : credentials(ha::Options{priority, "0x" + std::to_string(priority), KeyFile().path,
                                  "127.0.0.1:0"}) {}

    bool is_ready_standby() const {
        const ha::MemberStatus self = group.status().self;
        return self.state == ha::State::standby && self.is_in_step;
    }
    std::size_t entries() {
        return gateway.control->call(
            [](const control::Controller& controller) { return controller.tables().flows.size(); });
    }

    forward::Pairs pairs{2};
    ha::Credentials credentials;
    std::atomic<bool> are_links_up{true};
    ha::ForwardingLease lease{credentials.key};
    FakeGateway gateway{star_policy(), pairs, {}, &lease};
    std::jthread worker{[this](const std::stop_token& stop) {
        const std::stop_callback on_stop(stop, [this] { gateway.workers[0].stop(); });
        gateway.workers[0].run();
    }};
    ha::Group group{{lease,
                     {gateway.workers[0].agent()},
                     gateway.context.ports,
                     {"left", "right"},
                     pairs,
                     *gateway.control,
                     [this] { return are_links_up ? 0U : 1U; },
                     [this] { return gateway.policy; }},
                    credentials,
                    false};
};

class GroupThreads : public testing::Test {
protected:
    GroupThreads() {
        for (const int side : {0, 1}) {
            better.gateway.ports[side].neighbour = &worse.gateway.ports[side];
            worse.gateway.ports[side].neighbour = &better.gateway.ports[side];
        }
    }
    ~GroupThreads() override {
        // The first member to go must no longer be sent to.
        for (GroupMember* member : {&better, &worse}) member->worker = {};
    }

    static bool leads(const GroupMember& master, const GroupMember& standby) {
        return eventually([&] { return master.lease.is_granted() && standby.is_ready_standby(); });
    }

    GroupMember better{9};
    GroupMember worse{3};
};

TEST_F(GroupThreads, TheStandbyGetsTheMastersConnections) {
    ASSERT_TRUE(leads(better, worse));
    const auto pass = [&](int side, const Bytes& frame) {
        // A frame that meets a takeover is dropped, and a host would repeat it.
        return eventually([&] {
            if (std::ranges::count(better.gateway.ports[1 - side].sent(), frame) > 0) return true;
            better.gateway.ports[side].arrive(frame);
            return false;
        });
    };
    ASSERT_TRUE(pass(0, cm_frame(CmKind::req, kClient, kListener)));
    ASSERT_TRUE(pass(1, cm_frame(CmKind::rep, kListener, kClient)));
    EXPECT_TRUE(eventually([&] { return worse.entries() == 2; }));
}

TEST_F(GroupThreads, ADrainedOrUnfitMasterHandsOverAndTakesOverAgain) {
    ASSERT_TRUE(leads(better, worse));
    const auto has_handed_over = [&] {
        return worse.lease.is_granted() && !better.lease.is_granted();
    };
    better.group.set_drained(true);
    EXPECT_TRUE(eventually(has_handed_over));
    EXPECT_EQ(better.group.status().unfitness, "drained");
    better.group.set_drained(false);
    ASSERT_TRUE(leads(better, worse));

    better.are_links_up = false;
    EXPECT_TRUE(eventually(
        [&] { return has_handed_over() && better.group.status().unfitness == "a link is down"; }));
    better.are_links_up = true;
    EXPECT_TRUE(leads(better, worse));
}

}  // namespace
}  // namespace rocegate::test
