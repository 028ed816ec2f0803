// A whole worker, from receive to transmit.

#include <gmock/gmock.h>

#include "test/unit/support/fake_gateway.hpp"

namespace rocegate::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Bytes long_data(std::uint32_t qpn, std::uint16_t key = 0xffff) {
    const Bytes payload(2000, 7);
    return build(path(kAlice, kServer), {.qpn = Qpn{qpn}, .pkey = PKey(key), .payload = payload});
}

/// Keeps the control core busy while it exists, so that punted frames stay held.
class ControlPause {
public:
    explicit ControlPause(control::ControlThread& control)
        : thread_([this, &control](const std::stop_token& stop) {
              control.call([&](const control::Controller&) {
                  has_begun_ = true;
                  eventually([&] { return stop.stop_requested(); });
              });
          }) {
        eventually([&] { return has_begun_.load(); });
    }

private:
    std::atomic<bool> has_begun_{false};
    std::jthread thread_;
};

class WorkerThreads : public testing::Test {
protected:
    ~WorkerThreads() override { EXPECT_EQ(mbuf_pool().in_use(), 0U); }

    forward::Pairs pairs{2};
};

TEST_F(WorkerThreads, ForwardsToThePeerAndCountsEachDrop) {
    FakeGateway gateway(star_policy(""), pairs);
    gateway.ports[1].longest = 1500;
    const Bytes good = data(kAlice, kServer, 9);
    for (const Bytes& frame : {good, data(kAlice, kBob, 9), long_data(9), good})
        gateway.ports[0].arrive(frame);
    gateway.run_round();
    EXPECT_THAT(gateway.ports[1].sent(), ElementsAre(good, good));
    EXPECT_THAT(gateway.ports[0].sent(), IsEmpty());
    EXPECT_EQ(gateway.count(Verdict::limited_pair), 1U);
    EXPECT_EQ(gateway.count(Verdict::oversize), 1U);
}

TEST_F(WorkerThreads, HeldChainsKeepTheirOrderAndAreRewrittenForATrunk) {
    FakeGateway gateway(star_policy(), pairs, {.trunks = 0b10});
    {
        const ControlPause pause(*gateway.control);
        gateway.ports[0].arrive(cm_frame(CmKind::req, kClient, kListener));
        gateway.ports[1].arrive(cm_frame(CmKind::rep, kListener, kClient));
        gateway.run_round();
        // The second long frame takes the place in which the first was copied together.
        for (const std::uint32_t qpn : {kListener.qpn, 0x99U}) {
            gateway.ports[0].arrive(long_data(qpn));
            gateway.run_round();
        }
        EXPECT_THAT(gateway.ports[1].sent(), IsEmpty());
    }
    ASSERT_TRUE(gateway.run_until([&] { return gateway.count(Verdict::unknown_qp) == 1; }));
    const std::vector<Bytes> sent = gateway.ports[1].sent();
    ASSERT_EQ(sent.size(), 2U);
    EXPECT_EQ(read_cm(sent[0]).pkey, PKey::limited(0x10));
    EXPECT_EQ(sent[1], long_data(kListener.qpn, 0x10));
}

TEST_F(WorkerThreads, AStuckPortDropsItsFramesInTheEndAndHoldsUpNoOther) {
    FakeGateway gateway(star_policy(""), pairs);
    gateway.ports[1].is_stuck = true;
    gateway.ports[0].arrive(data(kAlice, kServer, 9));
    gateway.ports[1].arrive(data(kServer, kAlice, 9));
    gateway.run_round();
    EXPECT_EQ(gateway.ports[0].sent().size(), 1U);
    EXPECT_TRUE(gateway.run_until([&] { return gateway.count(Verdict::tx_full) == 1; }));
    gateway.ports[1].is_stuck = false;
    gateway.ports[0].arrive(data(kAlice, kServer, 8));
    gateway.run_round();
    EXPECT_THAT(gateway.ports[1].sent(), ElementsAre(data(kAlice, kServer, 8)));
}

TEST_F(WorkerThreads, AnOwnFrameThatThePortRefusesDoesNotCountAsSent) {
    FakeGateway gateway(star_policy(""), pairs);
    const auto& own = gateway.workers.front().counters().ports[datapath::kOriginated].verdicts;
    for (const bool refuses : {true, false}) {
        gateway.ports[0].refuses = refuses;
        gateway.ports[0].cm_frames.push(
            datapath::OwnFrame::of(cm_frame(CmKind::dreq, kListener, kClient)));
        ASSERT_TRUE(gateway.run_until([&] { return gateway.ports[0].cm_frames.empty(); }));
    }
    EXPECT_EQ(own[index_of(Verdict::forward)].get(), 1U);
    EXPECT_EQ(own[index_of(Verdict::tx_refused)].get(), 1U);
}

/// Sends each frame to the port that its QP number names.
class ByQpNumber final : public datapath::Forwarder {
public:
    std::unique_ptr<datapath::ForwardStage> make_stage(datapath::RoundClock&) const override {
        return std::make_unique<Stage>();
    }
    std::size_t port_count() const override { return 3; }

private:
    struct Stage final : datapath::ForwardStage {
        void run(datapath::Burst& burst) override {
            for (datapath::Packet& packet : burst.packets())
                packet.egress = static_cast<PortIndex>(number(packet.frame.qpn()) % 3);
        }
    };
};

TEST_F(WorkerThreads, EveryWorkerReachesEveryPort) {
    ByQpNumber forwarder;
    FakeGateway gateway(star_policy(""), forwarder, {}, nullptr, true);
    for (std::uint32_t qpn = 3; qpn < 9; ++qpn) gateway.ports[1].arrive(data(kAlice, kServer, qpn));
    ASSERT_TRUE(gateway.run_until([&] { return gateway.count(Verdict::forward) == 6; }));
    for (std::uint32_t port = 0; port < 3; ++port) {
        EXPECT_THAT(gateway.ports[port].sent(),
                    ElementsAre(data(kAlice, kServer, 3 + port), data(kAlice, kServer, 6 + port)));
    }
}

TEST_F(WorkerThreads, ADeposedMasterSendsNothingThatItHadQueuedOrHeld) {
    for (const bool is_elected_again : {false, true}) {
        ha::ForwardingLease lease(ha::Key("key"));
        lease.expires = Time::max();
        ++lease.term;
        FakeGateway gateway(star_policy(""), pairs, {}, &lease);
        gateway.run_round();
        {
            const ControlPause pause(*gateway.control);
            gateway.ports[1].is_stuck = true;
            gateway.ports[0].arrive(data(kBob, kServer, 9));
            gateway.ports[0].arrive(cm_frame(CmKind::req, kClient, kListener));
            gateway.run_round();
            gateway.ports[0].cm_frames.push(
                datapath::OwnFrame::of(cm_frame(CmKind::dreq, kListener, kClient)));
            lease.term += is_elected_again ? 2 : 1;
            gateway.ports[1].is_stuck = false;
        }
        EXPECT_TRUE(gateway.run_until([&] { return gateway.count(Verdict::standby) == 2; }));
        EXPECT_THAT(gateway.ports[0].sent(), IsEmpty());
        EXPECT_THAT(gateway.ports[1].sent(), IsEmpty());
    }
}

TEST_F(WorkerThreads, ADeposedMasterSendsNothingThatWaitsForARate) {
    ha::ForwardingLease lease(ha::Key("key"));
    lease.expires = Time::max();
    ++lease.term;
    FakeGateway gateway(star_policy("rate = '100kbit'"), pairs, {}, &lease);
    const Time now = steady_now();
    gateway.run_round(now);
    for (int i = 0; i < 30; ++i) gateway.ports[0].arrive(data(kAlice, kServer, 9));
    gateway.run_round(now);
    const std::size_t sent = gateway.ports[1].sent().size();
    ASSERT_LT(sent, 30U);
    lease.term += 2;
    gateway.run_round(now + std::chrono::milliseconds(200));
    EXPECT_EQ(gateway.ports[1].sent().size(), sent);
    EXPECT_EQ(gateway.count(Verdict::standby), 30 - sent);
}

}  // namespace
}  // namespace rocegate::test
