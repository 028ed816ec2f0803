// OCP's Multipath Reliable Connection, with frames laid out as its specification 1.0 has them.

#include "test/unit/support/fabric.hpp"
#include "wire/icrc.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::test {
namespace {

constexpr std::uint8_t kMrcWriteOnly = 0xca;
constexpr std::size_t kIpLengthAt = 16;
constexpr std::size_t kUdpLengthAt = 38;
constexpr std::size_t kEndOfBth = 54;

Bytes mrc_frame(const char* to, std::uint8_t opcode, std::size_t size, std::uint16_t key = 0xffff) {
    const Bytes payload(size, 7);
    return build(path(kAlice, to),
                 {.opcode = opcode, .qpn = Qpn{9}, .pkey = PKey(key), .payload = payload});
}

/// A switch corrects the IP length, and leaves the UDP length.
Bytes trimmed(Bytes frame, std::size_t size) {
    frame.resize(size);
    wire::edit<wire::Be16>(&frame[kIpLengthAt]).set(static_cast<std::uint16_t>(size - 14));
    return frame;
}

TEST(Mrc, WritesAreWrites) {
    for (std::uint8_t opcode = 0xc6; opcode <= 0xcb; ++opcode) {
        const Bytes frame = mrc_frame(kServer, opcode, 1024);
        EXPECT_EQ(Fabric(star_policy("allow = ['write']")).send(frame), Verdict::forward);
        EXPECT_EQ(Fabric(star_policy("allow = ['vendor']")).send(frame), Verdict::denied);
    }
    EXPECT_EQ(Fabric(star_policy("allow = []")).send(mrc_frame(kServer, 0xd1, 0)),
              Verdict::forward);
}

TEST(Mrc, ControlPacketsPassOnMembershipWhateverTheirKey) {
    Fabric fabric(star_policy("qps = 'cm'\nallow = []"));
    for (const std::uint8_t opcode : Bytes{0xd8, 0xd9, 0xdc, 0xdd, 0xde}) {
        for (const std::uint16_t key : std::vector<std::uint16_t>{0xffff, 0x0000, 0x1234}) {
            Bytes frame = mrc_frame(kServer, opcode, 36, key);
            EXPECT_EQ(fabric.send(frame), Verdict::forward);
            EXPECT_EQ(fabric.send(mrc_frame(kBob, opcode, 36, key)), Verdict::limited_pair);
            EXPECT_EQ(fabric.send(mrc_frame(kServer, wire::kOpcodeCnp, 0, key)),
                      key == 0xffff ? Verdict::forward : Verdict::bad_pkey);
            wire::Frame parsed;
            wire::parse(frame, parsed);
            restamp(frame.data(), parsed, PKey(0x8010));
            EXPECT_EQ(parsed.pkey().value(), key);
        }
        EXPECT_EQ(fabric.send(mrc_frame(kServer, opcode, 1024)), Verdict::malformed);
    }
    EXPECT_TRUE(fabric.is_empty());
}

TEST(Mrc, ANackHasTheUdpLengthOfTheTrimmedPacket) {
    Bytes nack = mrc_frame(kServer, 0xdd, 20);
    wire::edit<wire::Be16>(&nack[kUdpLengthAt]).set(4140);
    Fabric fabric;
    EXPECT_EQ(fabric.send(nack), Verdict::bad_icrc);
    wire::Frame frame;
    wire::parse(nack, frame);
    wire::store_raw(&nack[nack.size() - wire::kIcrcBytes], htole32(expected_icrc(frame)));
    EXPECT_EQ(fabric.send(nack), Verdict::forward);
}

TEST(Mrc, TrimmedFramesPassAsTheirWholeOnesWouldAndOpenNothing) {
    Fabric fabric(star_policy(""));
    for (const std::size_t size : {kEndOfBth + 4, std::size_t{64}, std::size_t{256}}) {
        const Bytes whole = mrc_frame(kServer, kMrcWriteOnly, 4096);
        EXPECT_EQ(fabric.send(trimmed(whole, size)), Verdict::forward) << size;
        EXPECT_EQ(Fabric().send(trimmed(whole, size)), Verdict::unknown_qp);
        EXPECT_EQ(fabric.send(trimmed(mrc_frame(kBob, kMrcWriteOnly, 4096), size)),
                  Verdict::limited_pair);
        EXPECT_EQ(
            fabric.send(trimmed(mrc_frame(kServer, IBV_OPCODE_RC_RDMA_WRITE_ONLY, 4096), size)),
            Verdict::malformed);

        Bytes frame = trimmed(whole, size);
        wire::Frame parsed;
        wire::parse(frame, parsed);
        EXPECT_LE(parsed.payload().size(), size - kEndOfBth);
        restamp(frame.data(), parsed, PKey(0x8010));
        EXPECT_EQ(parsed.pkey().value(), 0x8010);
        EXPECT_TRUE(std::equal(frame.begin() + kEndOfBth, frame.end(), whole.begin() + kEndOfBth));
    }
    EXPECT_TRUE(fabric.is_empty());
    Bytes damaged = mrc_frame(kServer, kMrcWriteOnly, 64);
    damaged[80] ^= 1U;
    EXPECT_EQ(fabric.send(damaged), Verdict::bad_icrc);
}

}  // namespace
}  // namespace rocegate::test
