// The ICRCs of a whole burst, against ISA-L frame by frame, at each width that this CPU has.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>
#include <set>

#include "datapath/stages/icrc.hpp"
#include "test/unit/support/hosts.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::test::icrc_batch {
namespace {

using datapath::FrameSet;
using datapath::kBurst;
using Indices = std::set<std::size_t>;

constexpr unsigned kLayouts = 24;

/// `layout` counts through both families, up to two tags, and no tunnel or one of three.
Bytes frame_of(unsigned layout, std::size_t payload_bytes, std::mt19937& random) {
    const auto path_of = [](bool ipv6, unsigned tags) {
        wire::Path way = ipv6 ? path("2001:db8::1", "2001:db8::2") : path(kAlice, kServer);
        for (; tags > 0; --tags) way.link.add_tag(100);
        return way;
    };
    Bytes payload(payload_bytes);
    std::iota(payload.begin(), payload.end(), static_cast<std::uint8_t>(random()));
    const Bytes frame =
        build(path_of(layout % 2 == 1, layout / 2 % 3), {.qpn = Qpn{5}, .payload = payload});
    const unsigned tunnel = layout / 6;
    return tunnel == 0 ? frame : wire::wrap({path_of(tunnel == 3, tunnel - 1), 5000}, frame);
}

class IcrcBatch : public testing::TestWithParam<unsigned> {
protected:
    void SetUp() override {
        if (8 * width != GetParam()) GTEST_SKIP() << "this CPU lacks that width";
    }

    void add(std::span<const std::uint8_t> bytes) {
        wire::Frame& frame = burst.slots[burst.size++].frame;
        const auto inner = wire::find_inner_frame(bytes);
        wire::parse(bytes.subspan(inner.begin), frame);
        wire::place_inside(frame, inner.begin);
    }
    /// Parses the frames. Damage done to them afterwards is seen only by the ICRC.
    void take(std::vector<Bytes> given) {
        frames = std::move(given);
        burst.reset(0, 0);
        for (const Bytes& frame : frames) add(frame);
    }
    void take_alike(std::size_t payload_bytes, std::size_t count = kBurst) {
        std::vector<Bytes> made(count);
        for (Bytes& frame : made) frame = frame_of(0, payload_bytes, random);
        take(std::move(made));
    }
    /// Flips a bit in each of these frames, in the vector with the number that stands beside it.
    void damage(const std::vector<std::pair<std::size_t, std::size_t>>& places) {
        for (const auto& [index, vector] : places) frames[index][(5 + vector) * width] ^= 1U;
    }

    Indices found() {
        Indices indices;
        for (const std::size_t i : batch.find_bad(burst, burst.all())) indices.insert(i);
        return indices;
    }
    Indices truly_bad() const {
        Indices indices;
        for (const std::size_t i : burst.all()) {
            const wire::Frame& frame = burst.slots[i].frame;
            if (frame.is_roce() && !has_good_icrc(frame)) indices.insert(i);
        }
        return indices;
    }

    const VectorWidth vectors = widest_vectors(GetParam());
    const std::size_t width = static_cast<std::size_t>(vectors);
    std::mt19937 random{1};  // NOLINT(cert-msc*): the story must repeat
    datapath::IcrcBatch batch{vectors};
    datapath::Burst burst;
    std::vector<Bytes> frames;
};

TEST_P(IcrcBatch, BlamesJustTheBadFramesOfAnyMix) {
    for (unsigned turn = 0; turn < 600; ++turn) {
        const std::size_t most = std::array{40, 300, 1200, 9000}[turn % 4];
        std::vector<Bytes> made(1 + random() % kBurst);
        for (Bytes& frame : made) {
            frame = random() % 20 == 0
                        ? Bytes(60)
                        : frame_of(static_cast<unsigned>(random() % kLayouts),
                                   random() % 2 == 0 ? most : random() % most, random);
        }
        take(std::move(made));
        ASSERT_EQ(found(), Indices()) << turn;
        for (int errors = 0; errors < 4; ++errors) {
            Bytes& frame = frames[random() % frames.size()];
            const std::size_t near_an_end = random() % std::min<std::size_t>(frame.size(), 160);
            (random() % 2 == 0 ? frame[near_an_end] : frame.rbegin()[near_an_end]) ^=
                static_cast<std::uint8_t>(1U << random() % 8);
            ASSERT_EQ(found(), truly_bad()) << turn;
        }
    }
}

TEST_P(IcrcBatch, CoversTheSameBitsAsTheIcrc) {
    for (const unsigned layout : {0, 3, 6, 23}) {
        for (const std::size_t payload : {4, 132}) {
            take(std::vector(4, frame_of(layout, payload, random)));
            for (std::size_t bit = 0; bit < 8 * frames[2].size(); ++bit) {
                frames[2][bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8);
                ASSERT_EQ(found(), truly_bad()) << layout << " " << bit;
                frames[2][bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8);
            }
        }
    }
}

TEST_P(IcrcBatch, FindsErrorsThatCancelInOneSum) {
    take_alike(4096);
    for (std::size_t one = 0; one < kBurst; ++one) {
        for (std::size_t other = one + 1; other < kBurst; ++other) {
            // The first two meet in P, and the others in Q.
            for (const std::size_t vector : {std::size_t{0}, other - one}) {
                damage({{one, vector}, {other, 0}});
                ASSERT_EQ(found(), (Indices{one, other}));
                damage({{one, vector}, {other, 0}});
            }
        }
    }
}

TEST_P(IcrcBatch, FindsTheSameErrorInAnyNumberOfFrames) {
    for (const std::size_t payload : {4, 1024}) {
        take_alike(payload);
        for (int turn = 0; turn < 300; ++turn) {
            for (Bytes& frame : frames) frame[55] ^= static_cast<std::uint8_t>(random() % 2);
            ASSERT_EQ(found(), truly_bad());
        }
    }
}

TEST_P(IcrcBatch, FindsTheSameErrorInIcrcsThatLieAVectorApart) {
    std::vector<Bytes> made(kBurst);
    for (std::size_t i = 0; i < kBurst; ++i)
        made[i] = frame_of(0, 4096 + (1 - i % 2) * width, random);
    take(std::move(made));
    for (Bytes& frame : frames) frame.back() ^= 1U;
    EXPECT_EQ(found().size(), kBurst);
}

TEST_P(IcrcBatch, DoesNotTakeThreeBadFramesForOne) {
    take_alike(1024);
    // Q/P is that of frame 10 alone.
    damage({{10, 7}, {11, 0}, {11, 1}, {12, 0}});
    EXPECT_EQ(found(), (Indices{10, 11, 12}));
}

/// This is the weakness that batch.hpp states. It also shows that good frames pass by the sums, at
/// every length and in every size of group, and not by a second look at each.
TEST_P(IcrcBatch, MissesFourBitsThatAreMadeToCancelInBothSums) {
    for (std::size_t count = 4; count <= kBurst; ++count) {
        for (unsigned layout = 0; layout < kLayouts; ++layout) {
            std::vector<Bytes> made(count);
            for (std::size_t i = 0; i < count; ++i)
                made[i] = i < 4 ? frame_of(0, 600, random)
                                : frame_of(layout, 700 + random() % 2000, random);
            take(std::move(made));
            damage({{0, 2}, {1, 2}, {2, 0}, {3, 0}});
            ASSERT_EQ(found(), Indices()) << count << " " << layout;
            if (count == 4) continue;
            // A lone bad frame is then located, and the others are not looked at again.
            frames.back().back() ^= 1U;
            ASSERT_EQ(found(), Indices{count - 1}) << count << " " << layout;
        }
    }
}

TEST_P(IcrcBatch, ReadsNothingOutsideAFrame) {
    const auto page = static_cast<std::size_t>(getpagesize());
    auto* pages = static_cast<std::uint8_t*>(
        mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ASSERT_EQ(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
    for (unsigned layout = 0; layout < kLayouts; ++layout) {
        for (std::size_t payload = 0; payload < 260; payload += 4) {
            const Bytes frame = frame_of(layout, payload, random);
            burst.reset(0, 0);
            for (std::uint8_t* start : {pages + page, pages + 2 * page - frame.size()}) {
                std::ranges::copy(frame, start);
                for (int copy = 0; copy < 5; ++copy) add({start, frame.size()});
            }
            ASSERT_EQ(found(), Indices());
        }
    }
    munmap(pages, 3 * page);
}

TEST_P(IcrcBatch, AStageKeepsASourceOfBadFramesOutOfTheSumsForAWhile) {
    datapath::IcrcStage stage({}, vectors);
    const auto refused = [&](const std::vector<std::pair<std::size_t, std::size_t>>& errors) {
        damage(errors);
        for (datapath::Packet& packet : burst.packets()) packet.result = {};
        stage.run(burst);
        damage(errors);
        return std::ranges::count(burst.packets(), Verdict::bad_icrc,
                                  [](const auto& packet) { return packet.result.verdict; });
    };
    take_alike(600, 4);
    // Only frames that are checked singly show these errors.
    const std::vector<std::pair<std::size_t, std::size_t>> hidden{{0, 2}, {1, 2}, {2, 0}, {3, 0}};
    EXPECT_EQ(refused({{1, 0}}), 1);
    EXPECT_EQ(refused(hidden), 0);
    EXPECT_EQ(refused({{1, 0}, {2, 1}}), 2);
    for (int turn = 0; turn < 1024; ++turn) ASSERT_EQ(refused(hidden), 4);
    EXPECT_EQ(refused(hidden), 0);
}

INSTANTIATE_TEST_SUITE_P(Bits, IcrcBatch, testing::Values(128, 256, 512),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace rocegate::test::icrc_batch
