// The manual's incast, through a whole worker. The clock is simulated, because on a busy machine
// the scheduler becomes the bottleneck, and it gives no fair shares.

#include <gmock/gmock.h>

#include <toml++/toml.h>

#include "base/bit_rate.hpp"
#include "base/text.hpp"
#include "gen/run/fairness.hpp"
#include "test/unit/gen/simulation.hpp"
#include "test/unit/support/fake_gateway.hpp"

namespace rocegate::reliable_test {
namespace {

constexpr std::uint32_t kSenders = 8;

gen::Profile profile_of(const toml::table& scenario) {
    const auto rate = [&](const char* key) {
        return parse_bit_rate(scenario[key].value<std::string>().value()).value();
    };
    const auto time = [&](const char* key) {
        return std::chrono::microseconds(scenario[key].value<int>().value());
    };
    return {.pattern = gen::Pattern::incast,
            .transport = {.window = scenario["window"].value<std::uint16_t>().value(),
                          .dcqcn = {.line_rate = rate("line_rate"),
                                    .increase = rate("dcqcn_increase"),
                                    .gain = scenario["dcqcn_gain"].value<double>().value(),
                                    .alpha_period = time("dcqcn_alpha_timer"),
                                    .increase_period = time("dcqcn_timer"),
                                    .cnp_interval = time("cnp_interval")}}};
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
    const auto scenario = toml::parse_file(ROCEGATE_SOURCE_DIR "/conf/incast-scenario.toml");
    Simulation simulation(profile_of(scenario));
    gateway.control->call([&](control::Controller& each) { pin_qps(simulation.flows, each); });
    simulation.path = [&](Frame& bytes, const wire::Frame&) {
        gateway.ports[0].arrive(bytes);
        return std::vector<Time>{};
    };
    simulation.before_step = [&] {
        gateway.run_round(simulation.now);
        for (Frame& frame : gateway.ports[0].take_sent()) simulation.deliver(std::move(frame));
    };

    const Duration half = from_seconds(scenario["duration"].value<double>().value() / 2);
    simulation.run({.stagger = from_seconds(scenario["stagger"].value<double>().value())}, half);
    const std::vector<double> rates = simulation.rates_over(half);

    EXPECT_EQ(rates.size(), kSenders);
    EXPECT_GT(gen::fairness_of(rates), 0.999);
    EXPECT_THAT(sum_of(rates), testing::AllOf(testing::Gt(0.85 * 80e6), testing::Lt(80e6)));
    EXPECT_GT(simulation.tally.transport.cnps_received, kSenders);
    EXPECT_EQ(gateway.count(Verdict::over_rate), 0U);
    simulation.engine.stop();
    simulation.resume(1s);
    EXPECT_TRUE(simulation.engine.is_spent());
}

}  // namespace
}  // namespace rocegate::reliable_test
