#include "gen/rc/reliable.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "gen/collective/ring.hpp"
#include "gen/open_loop/psn_window.hpp"
#include "gen/plan/load.hpp"
#include "gen/run/fairness.hpp"
#include "test/unit/gen/simulation.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::reliable_test {
namespace {

RC_GTEST_PROP(Reliable, DeliversEachMessageOnceWhateverThePathDoes, ()) {
    gen::Profile profile{
        .connections = 2,
        .verbs = {Verb::send, Verb::send_imm, Verb::write_imm, Verb::read, Verb::fetch_add},
        .sizes = {0, 5, 700, 2000},
        .mtu = 256,
        .seed = *rc::gen::arbitrary<std::uint16_t>()};
    profile.transport = {*rc::gen::element(1U, 2U, 7U, 128U), 200us, 100};
    Simulation simulation(profile);
    simulation.flows[0].first_psns.fill(wire::kPsnMask - 20);
    Random random(profile.seed);
    const double share = *rc::gen::element(0.0, 0.01, 0.1);
    simulation.path = [&](auto&, auto&) {
        std::vector<Time> arrivals;
        for (int copy = random.chance(share) ? 2 : 1; copy > 0; --copy) {
            if (!random.chance(share))
                arrivals.push_back(simulation.now + (random.chance(share) ? 3 * kDelay : kDelay));
        }
        return arrivals;
    };
    simulation.run({.messages = 30});

    std::uint64_t bytes = 0;
    for (std::uint64_t i = 0; i < 30; ++i) {
        const gen::rc::SendQueue queue{*simulation.flows[0].messages,
                                       profile.seed + (i % 2 << 40U)};
        bytes += queue[i / 2].bytes;
    }
    const gen::Transport& counts = simulation.tally.transport;
    RC_ASSERT(counts.failed == 0U && simulation.tally.arrivals.altered == 0U);
    RC_ASSERT(counts.completed == 30U && counts.delivered == 30U);
    RC_ASSERT(counts.completed_bytes == bytes && counts.delivered_bytes == bytes);
    RC_ASSERT(share > 0 || counts.retransmitted == 0U);
}

TEST(Reliable, GoesBackToTheLostPacketAfterOneNak) {
    Simulation simulation({.connections = 1, .sizes = {8 * 256}, .mtu = 256});
    std::vector<int> sent;
    simulation.path = [&](auto&, const wire::Frame& frame) {
        if (frame.operation() == wire::kSend)
            sent.push_back(
                wire::psn_distance(simulation.flows[0].first_psns[0], frame.bth().psn.get()));
        const bool is_lost = sent.size() == 6 && frame.operation() == wire::kSend;
        return is_lost ? std::vector<Time>{} : std::vector{simulation.now + kDelay};
    };
    simulation.run({.messages = 1});
    EXPECT_EQ(sent, (std::vector{0, 1, 2, 3, 4, 5, 6, 7, 5, 6, 7}));
    EXPECT_EQ(simulation.tally.transport.naks, 1U);
    EXPECT_EQ(simulation.tally.transport.timeouts, 0U);
    EXPECT_GT(simulation.tally.completion_times.percentile(100), 4 * kDelay);
}

TEST(Reliable, KeepsToItsWindowAndGivesUpAfterItsRetries) {
    gen::Profile profile{.connections = 1};
    profile.transport = {.window = 5, .timeout = 1ms, .retries = 3};
    Simulation simulation(profile);
    int sent = 0;
    simulation.path = [&](auto&, auto&) { return ++sent, std::vector<Time>{}; };
    simulation.run({.messages = 100});
    EXPECT_EQ(sent, 4 * 5);
    EXPECT_EQ(simulation.tally.failure, "no answer came at any retry");
    EXPECT_NEAR(to_seconds(simulation.now - Time(1s)), 4e-3, 5e-4);
}

TEST(Reliable, WaitsAsLongAsAnRnrNakAsksAndEndsAtAnAccessError) {
    constexpr std::uint8_t kWait = 15;  // 1.92 ms
    Simulation simulation({.connections = 1});
    std::vector<Time> times;
    simulation.path = [&](auto&, auto&) {
        times.push_back(simulation.now);
        simulation.answer(
            0, times.size() == 1 ? wire::Aeth::kRnrNak | kWait : wire::Aeth::kAccessError);
        return std::vector<Time>{};
    };
    simulation.run({.messages = 1});
    ASSERT_EQ(times.size(), 2U);
    EXPECT_GE(times[1] - times[0], 1920us);
    EXPECT_LT(times[1] - times[0], 10ms);
    EXPECT_TRUE(simulation.tally.failure.starts_with("the peer refused access"));
}

/// The server answers as Soft-RoCE does while it has no buffer, and then gets one.
void refuse_sends(Simulation& simulation, std::uint64_t times) {
    simulation.path = [&simulation, times](auto&, const wire::Frame& frame) {
        if (simulation.tally.transport.rnr_naks >= times)
            return std::vector{simulation.now + kDelay};
        const bool is_first = frame.bth().psn.get() == simulation.flows[0].first_psns[0];
        simulation.answer(0, is_first ? wire::Aeth::kRnrNak | 10 : wire::Aeth::kSequenceError);
        return std::vector<Time>{};
    };
}

TEST(Reliable, CountsRnrNaksApartFromItsRetries) {
    for (const auto& [allowed, refusals, fails] : {std::tuple{0, 1U, true},
                                                   {2, 2U, false},
                                                   {2, 3U, true},
                                                   {6, 7U, true},
                                                   {7, 300U, false}}) {
        gen::Profile profile{.connections = 1};
        profile.transport.retries = 0;
        profile.transport.rnr_retries = static_cast<std::uint8_t>(allowed);
        Simulation simulation(profile);
        refuse_sends(simulation, refusals);
        simulation.run({.messages = 2});
        EXPECT_EQ(simulation.tally.transport.rnr_naks, refusals);
        EXPECT_EQ(simulation.tally.transport.completed, fails ? 0U : 2U);
        EXPECT_EQ(simulation.tally.failure, fails ? "the peer has posted no receive buffer" : "");
    }
}

TEST(Reliable, EndlessRnrRetriesEndAfterTheRunHasBeenStopped) {
    Simulation simulation({.connections = 1});
    refuse_sends(simulation, UINT64_MAX);
    simulation.run({.messages = 1}, 5s);
    EXPECT_FALSE(simulation.engine.is_spent());
    simulation.engine.stop();
    simulation.resume(4s);
    EXPECT_TRUE(simulation.engine.is_spent());
    EXPECT_EQ(simulation.tally.failure, "the peer has posted no receive buffer");
}

TEST(Reliable, FindsImmediateDataThatWasChanged) {
    Simulation simulation({.connections = 1, .verbs = {Verb::send_imm}});
    int sent = 0;
    simulation.path = [&](Frame& bytes, const wire::Frame& frame) {
        if (sent++ == 0)
            bytes = build(wire::Path::of(frame), {.opcode = frame.bth().opcode,
                                                  .qpn = frame.qpn(),
                                                  .psn = frame.bth().psn.get(),
                                                  .payload = frame.payload()});
        return std::vector{simulation.now + kDelay};
    };
    simulation.run({.messages = 1});
    EXPECT_EQ(simulation.tally.arrivals.altered, 1U);
    EXPECT_EQ(simulation.tally.transport.delivered, 1U);
}

TEST(Reliable, EachStepOfARingWaitsForTheOneBefore) {
    SimulationOf<gen::RingCollective> simulation({.pattern = gen::Pattern::ring, .hosts = 4});
    simulation.path = [&](auto&, auto&) { return std::vector{simulation.now + 1ms}; };
    simulation.run({.messages = 4 * 6});
    EXPECT_EQ(simulation.tally.transport.delivered, 24U);
    EXPECT_NEAR(to_seconds(simulation.now - Time(1s)), 7e-3, 2e-4);  // six steps and the last ACK
}

/// Runs an incast whose senders start one after another, into a 1 Gbit/s port that marks by RED.
/// Returns each sender's share of that port once all have started, and the frames that it dropped.
std::pair<std::vector<double>, int> run_incast(bool has_dcqcn, Verb verb = Verb::write) {
    constexpr double kRate = 1e9;
    gen::Profile profile{.pattern = gen::Pattern::incast, .verbs = {verb}, .sizes = {4096}};
    profile.transport.dcqcn = {.is_on = has_dcqcn, .increase = 2e6, .increase_period = 550us};
    profile.transport.dcqcn.alpha_period = 550us;
    profile.transport.dcqcn.gain = 1.0 / 16;
    Simulation simulation(profile);
    Random random(1);
    Time free_at;
    int dropped = 0;
    simulation.path = [&](Frame& bytes, const wire::Frame& frame) -> std::vector<Time> {
        if (frame.payload().size() != 4096) return {simulation.now + kDelay};
        const double queued = to_seconds(free_at - simulation.now) * kRate / 8;
        if (queued > 2e6) return ++dropped, std::vector<Time>{};
        if (random.chance((queued - 2e4) / 4e5)) mark_congestion(bytes.data(), frame);
        free_at = std::max(free_at, simulation.now) + from_seconds(8 * 4154 / kRate);
        return {free_at + kDelay};
    };
    simulation.run({.stagger = 5ms}, 200ms);
    std::vector<double> shares = simulation.rates_over(200ms);
    for (double& share : shares) share /= kRate;
    return {shares, dropped};
}

TEST(Dcqcn, AnIncastSettlesToFairSharesWithoutLoss) {
    const auto [shares, dropped] = run_incast(true);
    EXPECT_EQ(shares.size(), 8U);
    EXPECT_GT(sum_of(shares), 0.9);
    EXPECT_GT(gen::fairness_of(shares), 0.95);
    EXPECT_EQ(dropped, 0);
    EXPECT_GT(run_incast(false).second, 100);
}

TEST(Dcqcn, ReadsGetAsMuchOfABottleneckAsWrites) {
    const auto [reads, dropped] = run_incast(true, Verb::read);
    const auto writes = run_incast(true, Verb::write).first;
    EXPECT_NEAR(sum_of(reads), sum_of(writes), 0.05);
    EXPECT_GT(std::ranges::min(reads), 0.08);
    EXPECT_EQ(dropped, 0);
}

TEST(Dcqcn, MarkedReadResponsesDrawOneCnpAnIntervalWhichSlowsTheResponder) {
    gen::Profile profile{.connections = 1, .verbs = {Verb::read}, .sizes = {1 << 20}, .mtu = 256};
    profile.transport.dcqcn.least_rate = 250e6;
    Simulation simulation(profile);
    std::vector<Time> cnps;
    simulation.path = [&](Frame& bytes, const wire::Frame& frame) {
        if (frame.payload().size() == 256) mark_congestion(bytes.data(), frame);
        if (frame.operation() == wire::kCongestion) {
            EXPECT_EQ(frame.qpn(), simulation.flows[0].qp_fields[gen::kClient].qpn);
            cnps.push_back(simulation.now);
        }
        return std::vector{simulation.now + kDelay};
    };
    simulation.run({.messages = 1});
    ASSERT_GT(cnps.size(), 100U);
    for (std::size_t i = 1; i < cnps.size(); ++i) EXPECT_GE(cnps[i] - cnps[i - 1], 50us);
    // Each of the 4,096 responses has 58 bytes of headers.
    EXPECT_NEAR(to_seconds(simulation.now - Time(1s)), 4096 * 8 * (256 + 58) / 250e6, 2e-3);
    EXPECT_EQ(simulation.tally.transport.retransmitted, 0U);
}

TEST(Dcqcn, CutsByHalfAlphaAndRecoversTowardsItsTarget) {
    const gen::rc::DcqcnSettings settings{.line_rate = 40e9};
    gen::rc::Dcqcn dcqcn;
    const Time start(1s);
    dcqcn.on_cnp(settings, start);
    EXPECT_NEAR(dcqcn.rate(), 20e9, 1e4);
    dcqcn.on_cnp(settings, start + 50us);
    EXPECT_NEAR(dcqcn.rate(), 10e9, 1e4);
    dcqcn.on_send(settings, 1000, start + 50us + 2 * 55us);
    EXPECT_NEAR(dcqcn.rate(), 17.5e9, 1e4);
    dcqcn.on_send(settings, 1000, start + 50us + 100 * 55us);
    EXPECT_NEAR(dcqcn.rate(), 20e9 + 94 * 40e6, 1e6);
    dcqcn.on_send(settings, 1000, start + 1s);
    EXPECT_FALSE(dcqcn.is_limited());
    dcqcn.on_cnp(settings, start + 1s);  // alpha has decayed meanwhile
    EXPECT_GT(dcqcn.rate(), 39.9e9);
}

RC_GTEST_PROP(PsnWindow, TellsLateFramesFromRepeatedOnes, ()) {
    using Arrival = gen::PsnWindow::Arrival;
    gen::PsnWindow window{};
    std::set<int> seen;
    int highest = -1;
    for (const int step : *rc::gen::container<std::vector<int>>(
             rc::gen::element(1, 1, 1, 2, 63, 64, 65, 200, 0, -1, -2, -62, -63))) {
        const int psn = std::max(0, highest + step);
        const Arrival expected = !seen.insert(psn).second ? Arrival::repeated
                                 : psn < highest          ? Arrival::late
                                                          : Arrival::in_order;
        RC_ASSERT(window.add(psn) == expected);
        highest = std::max(highest, psn);
    }
}

TEST(Pacer, KeepsTheRateInBitsAndSendsWholeBursts) {
    gen::Pacer pacer(*gen::Rate::parse("8Mbit"), 10, Time());
    std::uint64_t frames = 0;
    std::set<std::uint64_t> bursts;
    for (Time now; now < Time(1s); now += 100us) {
        const std::uint64_t due =
            pacer.allowance(frames, frames * (1000 - gen::kWireOverhead), now);
        frames += due;
        bursts.insert(due);
    }
    EXPECT_EQ(frames, 1000U);
    EXPECT_EQ(bursts, (std::set<std::uint64_t>{0, 10}));
}

}  // namespace
}  // namespace rocegate::reliable_test
