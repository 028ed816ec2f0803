// Where the policy's bindings let a permitted frame leave.

#include <gmock/gmock.h>

#include "forward/bridge/bridge.hpp"
#include "test/unit/support/fake_gateway.hpp"
#include "test/unit/support/plain_frames.hpp"

namespace rocegate::test {
namespace {

using testing::IsEmpty;
using testing::SizeIs;

constexpr const char* kBoundToPorts = R"(
    endpoint = [{name = "near", addresses = ["192.0.2.1"], port = "a"},
                {name = "facing", addresses = ["192.0.2.2"], port = "b", mac = "02:00:00:00:00:02"},
                {name = "beside", addresses = ["192.0.2.3"], port = "c"}]
    partition = [{name = "all", pkey = 1, full = ["near", "facing", "beside"]},
                 {name = "group", pkey = 2, full = ["near", "beside"], groups = ["239.1.1.1"]}])";
const std::vector<std::string> port_names{"a", "b", "c", "d"};

Bytes from_mac(std::uint8_t last, Bytes frame) {
    std::ranges::copy(Bytes{2, 0, 0, 0, 0, last}, &frame[6]);
    return frame;
}

/// Enough times for the frame to be learned, and then found in each cache.
void send_often(FakeGateway& gateway, const Bytes& frame) {
    for (int turn = 0; turn < 5; ++turn) {
        gateway.ports[0].arrive(frame);
        gateway.run_round();
        gateway.control->call([](const control::Controller&) {});
    }
}

TEST(PairsThreads, AFrameLeavesOnlyTowardsItsReceiver) {
    mbuf_pool();
    forward::Pairs pairs(4);
    FakeGateway gateway(kBoundToPorts, pairs, {port_names});
    send_often(gateway, from_mac(1, data("192.0.2.1", "192.0.2.2", 9)));
    EXPECT_THAT(gateway.ports[1].sent(), SizeIs(5));
    send_often(gateway, from_mac(1, data("192.0.2.1", "192.0.2.3", 9)));
    send_often(gateway, from_mac(1, udp_frame("192.0.2.1", "192.0.2.3", 53)));
    send_often(gateway, from_mac(1, udp_frame("192.0.2.1", "239.1.1.1", 53)));
    EXPECT_EQ(gateway.count(Verdict::no_route), 15U);
    send_often(gateway, from_mac(2, data("192.0.2.1", "192.0.2.2", 9)));
    send_often(gateway, from_mac(2, ether(0x88cc, Bytes(50))));
    EXPECT_EQ(gateway.count(Verdict::spoofed_source), 10U);
    EXPECT_THAT(gateway.ports[1].sent(), SizeIs(5));
}

class BridgeEgressThreads : public testing::Test {
protected:
    const drivers::Pool& pool = mbuf_pool();
    flow::Rcu rcu;
    forward::Bridge bridge{4, forward::VlanMap(port_names, {}), {}, rcu};
    FakeGateway gateway{kBoundToPorts, bridge, {.port_names = port_names, .chooses_egress = true}};
};

TEST_F(BridgeEgressThreads, ASwitchNeverHearsItsOwnHostsMacFromAnother) {
    send_often(gateway, from_mac(2, data("192.0.2.1", "192.0.2.2", 9)));
    EXPECT_EQ(gateway.count(Verdict::spoofed_source), 5U);
    send_often(gateway, from_mac(2, ether(0x0806, Bytes(50))));
    EXPECT_THAT(gateway.ports[1].sent(), IsEmpty());
    send_often(gateway, from_mac(1, ether(0x0806, Bytes(50))));
    EXPECT_THAT(gateway.ports[1].sent(), SizeIs(5));
}

TEST_F(BridgeEgressThreads, APauseFrameForAHostsOwnMacStaysOnItsLink) {
    send_often(gateway, from_mac(1, ether(0x8808, Bytes(50))));
    EXPECT_EQ(gateway.count(Verdict::no_route), 5U);
}

}  // namespace
}  // namespace rocegate::test
