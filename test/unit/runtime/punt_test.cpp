// A live worker, with a control core that runs only when the test says so.

#include <gmock/gmock.h>

#include <deque>
#include <map>

#include "conntrack/snapshot.hpp"
#include "test/unit/support/fabric.hpp"

namespace rocegate::test {
namespace {

using testing::ElementsAre;
using enum Verdict;

constexpr Host kOtherListener{kServer, 0x400, 0x44, 0xb};

class LiveWorker {
public:
    explicit LiveWorker(const std::string& text) : LiveWorker(policy::parse_policy(text, "")) {}
    explicit LiveWorker(std::shared_ptr<const policy::Policy> policy)
        : controller_(shared_,
                      std::make_unique<datapath::Ruleset>(std::move(policy), datapath::Site{})) {}

    /// Frames are numbered from 0.
    void receive(Bytes bytes) {
        const Bytes& frame = frames_.emplace_back(std::move(bytes));
        numbers_[frame.data()] = static_cast<int>(frames_.size()) - 1;
        burst_.slots[0] = {.frame = {frame.data()},
                           .size = static_cast<std::uint32_t>(frame.size())};
        // These stages only pass the mbuf on, so any address will do.
        burst_.mbufs[0] = reinterpret_cast<rte_mbuf*>(this);
        burst_.size = 1;
        pipeline_.run(burst_);
        finish();
    }
    control::Controller& controller() { return controller_; }
    conntrack::Tables& tables() { return controller_.tables(); }
    void serve(Duration later = {}) {
        controller_.advance(Time(std::chrono::hours(1)) + later);
        while (controller_.serve(pipeline_.punt().queue()) > 0) continue;
    }
    void release() {
        while (pipeline_.punt().resume(burst_)) finish();
    }

    std::vector<int> forwarded;
    std::vector<Verdict> drops;

private:
    void finish() {
        for (const datapath::Packet& packet : burst_.packets()) {
            if (packet.result.is_permitted()) {
                forwarded.push_back(numbers_.at(packet.frame.data));
            } else {
                drops.push_back(packet.result.verdict);
            }
        }
    }

    datapath::Burst burst_;
    datapath::Shared shared_{8192};
    control::Controller controller_;
    datapath::Counters counters_;
    datapath::Pipeline pipeline_{shared_, 0, counters_, {}};
    std::deque<Bytes> frames_;
    std::map<const std::uint8_t*, int> numbers_;
};

TEST(PuntQueue, DataBehindAHandshakeWaitsForItAndKeepsItsOrder) {
    LiveWorker worker(star_policy());
    worker.receive(cm_frame(CmKind::req, kClient, kListener));
    worker.receive(cm_frame(CmKind::rep, kListener, kClient));
    worker.receive(data(kAlice, kServer, kListener.qpn));
    worker.release();
    EXPECT_THAT(worker.forwarded, ElementsAre());
    worker.serve();
    worker.receive(
        data(kAlice, kServer, kListener.qpn));  // it finds an entry, but must not overtake
    worker.release();
    worker.receive(data(kAlice, kServer, kListener.qpn));
    EXPECT_THAT(worker.forwarded, ElementsAre(0, 1, 2, 3, 4));
}

TEST(PuntQueue, DataOfManyQpsWaitsAndWhatFindsNoRoomIsDroppedAsQuota) {
    constexpr std::uint32_t kQps = 300;  // so that some share a place in the table of held flows
    LiveWorker worker(star_policy());
    for (std::uint32_t n = 2; n < 2 + kQps; ++n) {
        worker.receive(cm_frame(CmKind::req, {kAlice, n, n, 1}, kListener));
        worker.receive(cm_frame(CmKind::rep, {kServer, n, n, 2}, {kAlice, n}));
    }
    for (std::uint32_t n = 2; n < 2 + kQps; ++n) worker.receive(data(kAlice, kServer, n));
    EXPECT_THAT(worker.drops, ElementsAre());
    for (std::uint32_t n = 2; n < 2 + kQps; ++n) {
        for (int i = 0; i < 3; ++i) worker.receive(data(kServer, kAlice, n));
    }
    worker.serve();
    worker.release();
    EXPECT_THAT(worker.drops,
                testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each(quota)));
    EXPECT_EQ(worker.forwarded.size() + worker.drops.size(), 6 * kQps);
}

TEST(PuntQueue, ARepWaitsUntilItsConnectionIsConfirmed) {
    LiveWorker worker(star_policy());
    worker.controller().set_role(conntrack::GroupRole::master);
    worker.receive(cm_frame(CmKind::req, kClient, kListener));
    worker.receive(cm_frame(CmKind::rep, kListener, kClient));
    worker.serve();
    const auto forwarded_after = [&](conntrack::ChangeLog::Sequence confirmed) {
        worker.controller().confirmations().confirm_through(confirmed);
        worker.release();
        return worker.forwarded.size();
    };
    EXPECT_EQ(forwarded_after(worker.tables().log.sequence() - 1), 1U);
    EXPECT_EQ(forwarded_after(worker.tables().log.sequence()), 2U);
}

TEST(PuntQueue, AFloodDelaysNoEstablishedTrafficAndLeavesRoomForOthers) {
    LiveWorker worker(star_policy(""));
    worker.receive(cm_frame(CmKind::req, kClient, kListener));
    worker.receive(cm_frame(CmKind::rep, kListener, kClient));
    worker.serve();
    worker.release();
    for (std::uint32_t n = 0; n < 5000; ++n)
        worker.receive(cm_frame(CmKind::req, {kBob, n, 2 + n, 0xc}, kListener));
    EXPECT_THAT(worker.drops, testing::AllOf(testing::SizeIs(5000 - 1024), testing::Each(quota)));
    worker.receive(data(kAlice, kServer, kListener.qpn));
    EXPECT_THAT(worker.forwarded, ElementsAre(0, 1, 5002));
    worker.receive(cm_frame(CmKind::req, {kAlice, 0x101, 0x12, 0xa}, kOtherListener));
    worker.serve();
    worker.release();
    EXPECT_EQ(worker.forwarded.back(), 5003);
}

TEST(PuntQueue, ANewQpDoesNotWaitToBeLearnedUntilTheQuotaIsKnownToBeUsedUp) {
    LiveWorker worker(star_policy("", "max_qps = 1"));
    worker.receive(data(kAlice, kServer, 8));
    EXPECT_THAT(worker.forwarded, ElementsAre(0));
    worker.serve();
    worker.receive(data(kAlice, kServer, 9));
    worker.receive(data(kAlice, kServer, 8));
    worker.receive(data(kRival.address, kServer, 9));
    EXPECT_THAT(worker.forwarded, ElementsAre(0, 2, 3));
    EXPECT_THAT(worker.drops, ElementsAre(quota));
}

TEST(PuntQueue, APartHasOneShareHoweverManyEndpointsItHas) {
    LiveWorker worker(with_part(crowd_policy(), "crowd"));
    for (const char* address : kCrowd) {
        for (std::uint32_t n = 0; n < 200; ++n)
            worker.receive(
                cm_frame(CmKind::req, {address, n, 2 + n, ip(address).low()}, kListener));
    }
    EXPECT_EQ(worker.drops.size(), kCrowd.size() * 200 - 1024);
}

TEST(PuntQueue, DataThatAClientHoldsUpLeavesRoomForItsServersReplies) {
    LiveWorker worker(star_policy(""));
    worker.receive(cm_frame(CmKind::req, kRival, kListener));
    worker.receive(cm_frame(CmKind::dreq, kClient, kOtherListener));
    for (int i = 0; i < 2000; ++i) worker.receive(data(kServer, kAlice, 9));
    worker.receive(cm_frame(CmKind::rep, kListener, kRival));
    worker.serve();
    worker.release();
    EXPECT_EQ(worker.forwarded.back(), 2002);
}

TEST(PuntQueue, APartThatIsFullIsRefusedAtAllItsEndpoints) {
    LiveWorker worker(with_part(crowd_policy(), "crowd", {.qps = 1}));
    worker.receive(data(kCrowd[0], kServer, 8));
    worker.serve();
    worker.receive(data(kCrowd[1], kServer, 9));
    worker.receive(data(kBob, kServer, 9));
    worker.serve(std::chrono::hours(1));
    worker.receive(data(kCrowd[1], kServer, 9));
    EXPECT_THAT(worker.forwarded, ElementsAre(0, 2, 3));
}

TEST(PuntQueue, OneTenantsMessagesHoldUpNoDataOfAnother) {
    LiveWorker worker(R"(
        endpoint = [{name = "server", addresses = ["192.0.2.1"]}, {name = "a", addresses = ["10.0.0.0/16"]},
                    {name = "b", addresses = ["10.1.0.0/16"]}]
        partition = [{name = "star", pkey = 1, full = ["server"], limited = ["a", "b"]}])");
    for (std::uint32_t n = 0; n < 1000; ++n)
        worker.receive(
            cm_frame(CmKind::dreq, {(ip("10.0.0.0") + n).to_string().c_str()}, kListener));
    for (std::uint32_t n = 0; n < 1000; ++n)
        worker.receive(data((ip("10.1.0.0") + n).to_string().c_str(), kServer, 9));
    EXPECT_EQ(worker.forwarded.size(), 1000U);
}

TEST(PuntQueue, TheFrameThatEndsAnIdleTimeDoesNotWaitAndOustsOthersFromEveryCache) {
    LiveWorker worker(kTwoPartitions);
    worker.serve();
    worker.receive(cm_frame(CmKind::req, kClient, kListener));
    worker.receive(cm_frame(CmKind::rep, kListener, kClient));
    worker.receive(cm_frame(CmKind::rtu, kClient, kListener));
    worker.serve();
    worker.release();
    const Bytes owner = data(kAlice, kServer, kListener.qpn);
    const Bytes intruder = data(kCarol, kServer, kListener.qpn);
    for (const Bytes& frame : {owner, owner, intruder, intruder}) worker.receive(frame);
    for (int i = 0; i < 3; ++i) {
        worker.serve(std::chrono::hours(1));
        worker.receive(intruder);
    }
    worker.receive(owner);
    worker.receive(data(kServerAlias, kServer, kListener.qpn));
    worker.serve(std::chrono::hours(1));
    worker.receive(intruder);
    EXPECT_THAT(worker.forwarded, ElementsAre(0, 1, 2, 3, 4, 7, 8, 9, 10));
    EXPECT_THAT(worker.drops, testing::AllOf(testing::SizeIs(4), testing::Each(qp_mismatch)));
}

}  // namespace
}  // namespace rocegate::test
