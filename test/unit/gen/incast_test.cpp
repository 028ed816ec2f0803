// The manual's incast, through a whole worker. The clock is simulated, because on a busy machine
// the scheduler becomes the bottleneck, and it gives no fair shares.

#include <gmock/gmock.h>

#include <numeric>

#include "base/text.hpp"
#include "test/unit/gen/simulation.hpp"
#include "test/unit/support/fake_gateway.hpp"

namespace rocegate::reliable_test {
namespace {

constexpr std::uint32_t kSenders = 8;

/// As in conf/incast-scenario.toml.
gen::Profile manuals_incast() {
    return {.pattern = gen::Pattern::incast,
            .transport = {.window = 16,
                          .dcqcn = {.line_rate = 200e6,
                                    .increase = 200e3,
                                    .gain = 0.06,
                                    .alpha_period = 2ms,
                                    .increase_period = 2ms,
                                    .cnp_interval = 2ms}}};
}

/// The simulation has no handshakes.
void pin_qps(const gen::Flows& flows, control::Controller& controller) {
    for (std::uint32_t flow = 0; flow < flows.size(); ++flow) {
        for (const gen::Side side : {gen::kClient, gen::kServer}) {
            const wire::Path& path = flows.hosts_of(flows[flow]).pair.paths[side];
            const wire::Qpn qpn = flows[flow].qp_fields[side].qpn;
            EXPECT_TRUE(pin_qp(controller, {path.source, path.destination, qpn}, nullptr));
        }
    }
}

TEST(Incast, SettlesToFairSharesOfAPartitionsRate) {
    forward::Pairs pairs(1);
    test::FakeGateway gateway(read_text_file(ROCEGATE_SOURCE_DIR "/conf/incast.toml"), pairs);
    Simulation simulation(manuals_incast());
    gateway.control->call([&](control::Controller& each) { pin_qps(simulation.flows, each); });
    simulation.path = [&](Frame& bytes, const wire::Frame&) {
        gateway.ports[0].arrive(bytes);
        return std::vector<Time>{};
    };
    simulation.before_step = [&] {
        gateway.run_round(simulation.now);
        for (Frame& frame : gateway.ports[0].take_sent()) simulation.deliver(std::move(frame));
    };

    simulation.run({.stagger = 100ms}, 2s);
    std::array<double, kSenders> bytes{};
    for (std::uint32_t flow = 0; flow < kSenders; ++flow)
        bytes[flow] = -static_cast<double>(simulation.engine.bytes_of(flow));
    simulation.resume(2s);
    for (std::uint32_t flow = 0; flow < kSenders; ++flow)
        bytes[flow] += static_cast<double>(simulation.engine.bytes_of(flow));

    const double sum = std::reduce(bytes.begin(), bytes.end());
    const double squares = std::inner_product(bytes.begin(), bytes.end(), bytes.begin(), 0.0);
    EXPECT_GT(sum * sum / squares / kSenders, 0.999);
    EXPECT_THAT(8 * sum / 2, testing::AllOf(testing::Gt(0.85 * 80e6), testing::Lt(80e6)));
    EXPECT_GT(simulation.tally.transport.cnps_received, kSenders);
    EXPECT_EQ(gateway.count(Verdict::over_rate), 0U);
    simulation.engine.stop();
    simulation.resume(1s);
    EXPECT_TRUE(simulation.engine.is_spent());
}

}  // namespace
}  // namespace rocegate::reliable_test
