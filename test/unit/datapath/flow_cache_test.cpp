// The flow cache against the same pipeline without it.

#include <gtest/gtest.h>

#include <random>

#include "control/controller.hpp"
#include "control/table_commands.hpp"
#include "datapath/forwarded.hpp"
#include "datapath/pipeline.hpp"
#include "datapath/stages/count.hpp"
#include "test/unit/support/hosts.hpp"
#include "wire/icrc.hpp"

namespace rocegate::test {
namespace {

using datapath::FlowCacheMode;
using datapath::IcrcMode;

/// The deciding stages and the controller on one thread, a burst at a time.
class Stages {
public:
    Stages(const std::string& text, FlowCacheMode cache, IcrcMode mode = {})
        : shared_(4096, mode, cache),
          controller(shared_,
                     std::make_unique<datapath::Ruleset>(policy::parse_policy(text, "p"), site_)),
          pipeline_(shared_, 0, counters_, [this] { controller.serve(pipeline_.punt().queue()); }) {
    }

    /// Returns each frame's result and place, and the counters that it can change.
    std::vector<std::array<std::uint64_t, 9>> run(std::span<const Bytes> frames, Time now,
                                                  PortIndex port = 0) {
        controller.advance(now);
        burst_.reset(port, port);
        burst_.is_replay = true;
        burst_.max_frame = 400;
        for (const Bytes& frame : frames)
            burst_.slots[burst_.size++] = {.frame = {frame.data()},
                                           .size = static_cast<std::uint32_t>(frame.size())};
        pipeline_.reader().online();
        pipeline_.run(burst_);
        pipeline_.remember(burst_);
        count_.run(burst_);
        count_forwarded(counters_, burst_, burst_.size);
        std::vector<std::array<std::uint64_t, 9>> outcome;
        for (const datapath::Packet& packet : burst_.packets()) {
            const datapath::Result& result = packet.result;
            const auto& counted = counters_.partitions[result.key.partition()];
            outcome.push_back({index_of(result.verdict), result.key.value(), packet.frame.ip_offset,
                               packet.frame.ip_length, packet.frame.link_offset,
                               counted.bytes.get(), counted.refused.get(),
                               counted.naks.get() + counted.cnps.get(), shared_.table.size()});
        }
        pipeline_.punt().resume(burst_);
        pipeline_.reader().offline();
        return outcome;
    }
    Verdict verdict_on(const Bytes& frame) {
        return static_cast<Verdict>(run({&frame, 1}, {})[0][0]);
    }

    void begin_reload(const std::string& text) {
        controller.begin_reload(std::make_unique<datapath::Ruleset>(
            policy::parse_policy(text, "p"), site_, &controller.rules().identities()));
    }

    const datapath::FlowCacheCounters& counters() const { return counters_.flow_cache; }

private:
    datapath::Site site_{{"left", "right"}};
    datapath::Shared shared_;

public:
    control::Controller controller;

private:
    datapath::Counters counters_;
    datapath::Pipeline pipeline_;
    datapath::CountStage count_{shared_.table, counters_};
    datapath::Burst burst_;
};

std::string two_networks(const std::string& keys, const std::string& members = "['a', 'b']") {
    return fmt::format(R"(
        limits = {{idle_seconds = 2}}
        network = [{{name = "red", vlans = 100, vnis = 5000, vteps = "leaf"}}]
        endpoint = [{{name = "leaf", addresses = ["203.0.113.1"], port = "left", mac = "02:00:00:00:00:09"}},
                    {{name = "a", addresses = ["192.0.2.1", "2001:db8::1"], port = "left", mac = "02:00:00:00:00:01"}},
                    {{name = "b", addresses = ["192.0.2.2", "192.0.2.3", "2001:db8::2"]}},
                    {{name = "red", network = "red", addresses = ["192.0.2.0/30", "2001:db8::/126"], mac = "02:00:00:00:00:01"}}]
        partition = [{{name = "p", pkey = 0x10, full = {}, {}}},
                     {{name = "red", network = "red", pkey = 0x20, full = ["red"], {}}}])",
                       members, keys, keys);
}

/// `layout` counts through untagged and tagged, and through IPv4, IPv6 and VXLAN.
Bytes frame_in(unsigned layout, std::uint32_t qpn, std::uint8_t opcode = IBV_OPCODE_RC_SEND_ONLY,
               std::size_t payload = 4) {
    const bool ipv6 = layout / 2 == 1;
    wire::Path path{{{{2, 0, 0, 0, 0, 1}}, {{2, 0, 0, 0, 0, 2}}},
                    ip(ipv6 ? "2001:db8::1" : "192.0.2.1"),
                    ip(ipv6 ? "2001:db8::2" : "192.0.2.2")};
    wire::Tunnel tunnel{{{{{2, 0, 0, 0, 0, 9}}}, ip("203.0.113.1"), ip("203.0.113.2")}, 5000};
    if (layout % 2 == 1) layout < 4 ? path.link.add_tag(100) : tunnel.path.link.add_tag(7);
    const Bytes frame =
        build(path, {.opcode = opcode, .qpn = Qpn{qpn}, .payload = Bytes(payload, 0x60)});
    return layout < 4 ? frame : wrap(tunnel, frame);
}

void mend_icrc(Bytes& bytes) {
    const auto inner = wire::find_inner_frame(bytes);
    wire::Frame frame;
    wire::parse(std::span(bytes).subspan(inner.begin), frame);
    if (frame.is_roce())
        wire::store_raw(&bytes[frame.icrc() - bytes.data()], htole32(expected_icrc(frame)));
}

TEST(FlowCache, NoFlippedBitAndNoCutGetsAnotherAnswer) {
    for (const char* keys : {"allow = ['send']", "qps = 'cm'"}) {
        for (unsigned layout = 0; layout < 6; ++layout) {
            Stages cached(two_networks(keys), FlowCacheMode::on);
            Stages plain(two_networks(keys), FlowCacheMode::off);
            const Bytes good = frame_in(layout, 6);
            const auto compare = [&](const Bytes& changed, PortIndex port) {
                // The good frame comes first, so that the cache has it.
                for (const Bytes* frame : {&good, &good, &good, &changed}) {
                    const PortIndex by = frame == &good ? 0 : port;
                    ASSERT_EQ(cached.run({frame, 1}, {}, by), plain.run({frame, 1}, {}, by))
                        << layout;
                }
            };
            for (std::size_t bit = 0; bit < 8 * good.size(); ++bit) {
                Bytes changed = good;
                changed[bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8);
                compare(changed, 0);
                mend_icrc(changed);
                compare(changed, 0);
            }
            for (std::size_t size = 0; size < good.size(); ++size)
                compare({good.begin(), good.begin() + static_cast<std::ptrdiff_t>(size)}, 0);
            compare(frame_in(layout, 6, IBV_OPCODE_RC_SEND_ONLY, 400), 0);
            compare(Bytes(good), 1);
            EXPECT_GT(cached.counters().hits.get(), 16 * good.size());
            EXPECT_EQ(plain.counters().hits.get(), 0U);
        }
    }
}

Bytes any_frame(std::mt19937& random, unsigned layout) {
    const auto pick = [&](unsigned count) { return static_cast<std::uint32_t>(random() % count); };
    if (pick(40) == 0) {
        const Host client{pick(2) == 0 ? "192.0.2.1" : "192.0.2.3", 1 + pick(3), 2 + pick(3),
                          1 + pick(2)};
        const Host server{"192.0.2.2", 1 + pick(3), 2 + pick(3), 9};
        const auto kind =
            std::array{CmKind::req, CmKind::rep, CmKind::rtu, CmKind::rej, CmKind::dreq}[pick(5)];
        Bytes frame =
            kind == CmKind::rep ? cm_frame(kind, server, client) : cm_frame(kind, client, server);
        std::ranges::copy(std::array<std::uint8_t, 6>{2, 0, 0, 0, 0, 1}, &frame[6]);
        return frame;
    }
    constexpr std::array<std::uint8_t, 5> kOpcodes{0x04, 0x04, 0x0a, 0x11, wire::kOpcodeCnp};
    Bytes frame =
        frame_in(pick(8) == 0 ? pick(6) : layout, 2 + pick(3), kOpcodes[pick(5)], pick(100));
    if (pick(300) == 0) frame.back() ^= 1U;
    return frame;
}

/// Returns the cache's hits.
std::uint64_t compare_in_story(unsigned seed) {
    const std::array policies{two_networks("qps = 'learn'"), two_networks("qps = 'cm'"),
                              two_networks("allow = ['write']"),
                              two_networks("qps = 'learn'", "['b']")};
    std::mt19937 random(seed);
    Stages cached(policies[0], FlowCacheMode::on);
    Stages plain(policies[0], FlowCacheMode::off);
    Time now{std::chrono::hours(1)};
    int reload_steps = 0;
    for (unsigned turn = 0; turn < 2000 && !testing::Test::HasFailure(); ++turn) {
        std::vector<Bytes> frames(1 + random() % datapath::kBurst);
        for (Bytes& frame : frames)
            frame = any_frame(random, turn % 400 < 250 ? 0 : (turn / 400 + seed) % 6);
        now += std::chrono::milliseconds(random() % 50 == 0 ? 3000 : 20);
        EXPECT_EQ(cached.run(frames, now), plain.run(frames, now)) << seed << " " << turn;

        const auto choice = random();
        for (Stages* each : {&cached, &plain}) {
            const auto slot = static_cast<flow::Slot>(choice / 100 % 8);
            const flow::Table& table = each->controller.tables().flows;
            if (reload_steps > 0) {
                EXPECT_EQ(each->controller.continue_reload() != nullptr, reload_steps == 1);
            } else if (choice % 100 == 0) {
                each->begin_reload(policies[choice / 100 % policies.size()]);
            } else if (choice % 100 < 4 && slot < table.end_slot() && table.is_live(slot)) {
                remove_qp(each->controller, slot);
            }
        }
        reload_steps = reload_steps > 0 ? reload_steps - 1 : choice % 100 == 0 ? 2 : 0;
    }
    return cached.counters().hits.get();
}

TEST(FlowCache, ItAgreesThroughHandshakesReloadsRevocationsAndAgeing) {
    EXPECT_GT(compare_in_story(1) + compare_in_story(2), 5000U);
}

TEST(FlowCache, ARefusalOutlastsChangesToOtherQpsButNotToItsOwn) {
    Stages stages(star_policy(), FlowCacheMode::on);
    const auto connect = [&](std::uint32_t qpn) {
        const Host client{kAlice, qpn, 100 + qpn, 1};
        const Host server{kServer, qpn, qpn, 2};
        stages.verdict_on(cm_frame(CmKind::req, client, server));
        stages.verdict_on(cm_frame(CmKind::rep, server, client));
    };
    const Bytes frame = data(kBob, kServer, 9);
    EXPECT_EQ(stages.verdict_on(frame), Verdict::unknown_qp);
    connect(8);
    EXPECT_EQ(stages.verdict_on(frame), Verdict::unknown_qp);
    EXPECT_EQ(stages.counters().hits.get(), 1U);
    connect(9);
    EXPECT_EQ(stages.verdict_on(frame), Verdict::qp_mismatch);
}

TEST(FlowCache, APortMayMixAllLayouts) {
    Stages stages(two_networks("qps = 'learn'"), FlowCacheMode::on);
    const std::vector frames{frame_in(0, 2), frame_in(1, 3), frame_in(2, 4), frame_in(2, 5),
                             frame_in(3, 6), frame_in(4, 7), frame_in(5, 8)};
    for (int turn = 0; turn < 10; ++turn) stages.run(frames, {});
    const std::uint64_t misses = stages.counters().misses.get();
    for (int turn = 0; turn < 10; ++turn) stages.run(frames, {});
    EXPECT_EQ(stages.counters().misses.get(), misses);
}

TEST(FlowCache, ItIsBypassedOnlyIfThatIsAllowedAndMostPermittedFramesMiss) {
    constexpr auto kAuto = FlowCacheMode::automatic;
    for (const auto& [mode, keys, frames_per_flow, is_bypassed] :
         {std::tuple(kAuto, "qps = 'learn'", 10U, false),
          {kAuto, "qps = 'learn'", 2U, true},
          {kAuto, "qps = 'cm'", 1U, false},
          {FlowCacheMode::on, "qps = 'learn'", 2U, false}}) {
        Stages stages(star_policy(keys), mode);
        for (unsigned turn = 0; turn < 3000; ++turn)
            stages.verdict_on(data(kBob, kServer, 2 + turn / frames_per_flow));
        const datapath::FlowCacheCounters& counters = stages.counters();
        EXPECT_EQ(counters.bypassed.get() > 0, is_bypassed);
        EXPECT_EQ(counters.hits.get() + counters.misses.get() + counters.bypassed.get(), 3000U);
    }
}

TEST(IcrcMode, WhatWouldChangeTheTablesIsAlwaysChecked) {
    const auto damaged = [](Bytes frame) {
        frame.back() ^= 1U;
        return frame;
    };
    for (const auto& [text, least, most] :
         {std::tuple("first", 0, 0), {"1/8", 350, 650}, {"ALL", 4000, 4000}}) {
        Stages stages(star_policy("qps = 'learn'"), FlowCacheMode::on,
                      IcrcMode::parse(text).value());
        const Bytes frame = data(kAlice, kServer, 9);
        EXPECT_EQ(stages.verdict_on(damaged(cm_frame(CmKind::req, kClient, kListener))),
                  Verdict::bad_icrc);
        EXPECT_EQ(stages.verdict_on(damaged(frame)), Verdict::bad_icrc);
        EXPECT_EQ(stages.controller.tables().flows.size(), 0U);
        EXPECT_EQ(stages.verdict_on(frame), Verdict::forward);
        int found = 0;
        for (int turn = 0; turn < 4000; ++turn)
            found += stages.verdict_on(damaged(frame)) == Verdict::bad_icrc;
        EXPECT_TRUE(found >= least && found <= most) << text << " found " << found;
    }
    for (const char* text : {"1/0", "2/3", "none", "1/", "1/-4"})
        EXPECT_FALSE(IcrcMode::parse(text));
}

TEST(Reload, WhatConnectsBetweenItsSlicesIsRevokedToo) {
    Stages stages(star_policy(), FlowCacheMode::on);
    const auto connect = [&](std::uint32_t number) {
        const Host client{kAlice, number, number, 1};
        const Host server{kServer, number, number, 2};
        return stages.verdict_on(cm_frame(CmKind::req, client, server)) == Verdict::forward &&
               stages.verdict_on(cm_frame(CmKind::rep, server, client)) == Verdict::forward;
    };
    std::uint32_t number = 2;
    while (number < 1500) ASSERT_TRUE(connect(number++));
    stages.begin_reload(star_policy("qps = 'cm'\nservices = []"));
    int connected = 0;
    while (!stages.controller.continue_reload()) connected += connect(number++);
    EXPECT_GT(connected, 1);
    EXPECT_EQ(stages.controller.tables().connections.size(), 0U);
    EXPECT_EQ(stages.controller.tables().flows.size(), 0U);
}

}  // namespace
}  // namespace rocegate::test
