#include "drivers/kernel/offload.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "drivers/kernel/packet_queue.hpp"
#include "test/unit/support/hosts.hpp"
#include "wire/checksum.hpp"

namespace rocegate::test {
namespace {

using drivers::Offload;
using drivers::Segmenter;

constexpr std::size_t kIpv6At = 14;

/// TCP over IPv6, with CWR, ACK, PSH and FIN, as BIG TCP makes it if it is over 64 KiB.
Bytes long_tcp_frame(const Bytes& payload, Offload& offload) {
    const bool is_jumbo = payload.size() + 20 > UINT16_MAX;
    Bytes frame(kIpv6At + sizeof(wire::Ipv6), 1);
    wire::edit<wire::Ethernet>(frame.data()).type.set(wire::kEtherIpv6);
    frame[kIpv6At] = 0x60;
    wire::edit<wire::Ipv6>(&frame[kIpv6At]).next_header = is_jumbo ? 0 : 6;
    if (is_jumbo) frame.insert(frame.end(), {6, 0, 0xc2, 4, 0, 1, 0, 0});
    offload = {Offload::kNeedsChecksum, 4, 0, 1001, static_cast<std::uint16_t>(frame.size()), 16};
    frame.insert(frame.end(), {0, 1, 0, 2, 0xff, 0xff, 0xff, 0, 0, 0, 0, 0, 0x50, 0x99});
    frame.resize(frame.size() + 6);
    frame.insert(frame.end(), payload.begin(), payload.end());
    return frame;
}

TEST(Segmenter, MakesTheSegmentsThatANicWould) {
    constexpr std::size_t kTcpAt = kIpv6At + sizeof(wire::Ipv6);
    for (const std::size_t size : {1002, 3003, 65000, 100001}) {
        Bytes payload(size);
        for (std::size_t i = 0; i < size; ++i) payload[i] = static_cast<std::uint8_t>(i * i >> 3U);
        Offload offload{};
        Bytes frame = long_tcp_frame(payload, offload);
        Bytes room(frame.size());
        Bytes joined;
        for (auto segmenter = Segmenter::of(frame, offload).value(); !segmenter.is_done();) {
            const auto made = segmenter.next(room);
            Bytes segment(made.begin(), made.end());
            const auto length = static_cast<std::uint32_t>(segment.size() - kTcpAt);
            ASSERT_EQ(length, 20 + std::min<std::size_t>(1001, size - joined.size()));
            EXPECT_EQ(wire::view<wire::Ipv6>(&segment[kIpv6At]).payload_length.get(), length);
            EXPECT_EQ(wire::view<wire::Ipv6>(&segment[kIpv6At]).next_header, 6);
            EXPECT_EQ(wire::view<wire::Be32>(&segment[kTcpAt + 4]).get(),
                      static_cast<std::uint32_t>(0xffffff00 + joined.size()));
            EXPECT_EQ(segment[kTcpAt + 13], joined.empty()        ? 0x90
                                            : segmenter.is_done() ? 0x19
                                                                  : 0x10);
            joined.insert(joined.end(), segment.begin() + kTcpAt + 20, segment.end());
            segment.push_back(0);  // an odd last byte is summed with a zero
            EXPECT_EQ(wire::ones_sum(std::span(segment).subspan(kIpv6At + 8), 6 + length), 0xffff);
        }
        EXPECT_EQ(joined, payload);
    }
}

TEST(Segmenter, StaysWithinAnyFrameWhateverItIsTold) {
    EXPECT_TRUE(rc::check([](const std::vector<std::pair<std::uint8_t, std::uint8_t>>& edits,
                             std::uint8_t start, std::uint8_t field, std::uint8_t cut) {
        Offload offload{};
        Bytes whole = long_tcp_frame(Bytes(200, 0x45), offload);
        for (const auto& [at, value] : edits) whole[12 + at % 70] = value;
        Bytes frame(whole.begin(), whole.end() - cut);
        offload.gso_size = 40 + field;
        if (start % 2 == 0) offload.checksum_start = start;
        offload.checksum_offset = field;
        RC_ASSERT(finish_checksum(frame, offload) ==
                  (offload.checksum_start + field + (field == 8 ? 4U : 2U) <= frame.size()));
        Bytes room(frame.size());
        for (auto cutter = Segmenter::of(frame, offload); cutter && !cutter->is_done();)
            RC_ASSERT(cutter->next(room).size() <= frame.size());
    }));
}

TEST(Segmenter, RefusesWorkThatNoRealHostAsksFor) {
    const auto is_taken = [](std::uint16_t mss, std::uint8_t option_words = 0) {
        Offload offload{};
        Bytes frame = long_tcp_frame(Bytes(20000), offload);
        Bytes options(std::size_t{8} * (option_words + 1));
        options[0] = IPPROTO_TCP;
        options[1] = option_words;
        wire::edit<wire::Ipv6>(&frame[kIpv6At]).next_header = IPPROTO_DSTOPTS;
        frame.insert(frame.begin() + offload.checksum_start, options.begin(), options.end());
        offload.checksum_start =
            static_cast<std::uint16_t>(offload.checksum_start + options.size());
        offload.gso_size = mss;
        return Segmenter::of(frame, offload).has_value();
    };
    constexpr std::uint16_t kLongestMss = wire::kMaxFrameBytes - (14 + 40 + 8 + 20);
    EXPECT_TRUE(is_taken(48));
    EXPECT_FALSE(is_taken(47));
    EXPECT_TRUE(is_taken(kLongestMss));
    EXPECT_FALSE(is_taken(kLongestMss + 1));
    EXPECT_TRUE(is_taken(1000, 53));  // 506 bytes of headers
    EXPECT_FALSE(is_taken(1000, 54));
}

TEST(RingWatch, TellsAStuckRingFromAFullOneAndFromSingleRefusals) {
    const auto ends_stuck = [](const std::vector<drivers::RingWatch::Reading>& readings) {
        drivers::RingWatch watch;
        bool is_stuck = false;
        for (const auto& each : readings) is_stuck = watch.is_stuck(each);
        return is_stuck;
    };
    EXPECT_TRUE(ends_stuck({{true, 5, 0}, {true, 5, 0}, {true, 5, 1}, {true, 5, 1}, {true, 5, 2}}));
    EXPECT_FALSE(ends_stuck({{true, 5, 0}, {false, 5, 9}, {false, 5, 20}, {true, 5, 30}}));
    EXPECT_FALSE(
        ends_stuck({{true, 0, 0}, {true, 0, 1}, {true, 1, 1}, {true, 1, 1}, {true, 1, 2}}));
}

TEST(FinishChecksum, GivesSctpItsCrc32c) {
    Bytes frame(14 + 32);
    ASSERT_TRUE(finish_checksum(frame, Offload{Offload::kNeedsChecksum, 0, 0, 0, 14, 8}));
    // RFC 3720, B.4: the CRC of 32 zeros.
    EXPECT_EQ(Bytes(&frame[22], &frame[26]), (Bytes{0xaa, 0x36, 0x91, 0x8a}));
}

TEST(PacketRing, SuitsLinuxOnEveryPageSize) {
    for (const unsigned mtu : {68, 1500, 4200, 9000, 65535}) {
        const auto ring = drivers::PacketRing::for_mtu(mtu, std::nullopt);
        EXPECT_EQ(drivers::PacketRing::kBlockBytes % 65536, 0);
        EXPECT_EQ(ring.slot_bytes % TPACKET_ALIGNMENT, 0);
        EXPECT_GE(ring.slot_bytes, 76 + std::min(mtu + 18, 4264U));
        EXPECT_LT(ring.blocks * drivers::PacketRing::kBlockBytes, 4U << 20U);
        EXPECT_GE(drivers::PacketRing::for_mtu(mtu, 1000).slots(), 1000);
    }
}

}  // namespace
}  // namespace rocegate::test
