// Only through the installed header.

#include <gmock/gmock.h>

#include <rocegate/roce.hpp>

namespace rocegate::roce {
namespace {

using testing::ElementsAreArray;

const std::vector<std::uint8_t> reth(16, 7);
const std::vector<std::uint8_t> payload(301, 9);

Packet write_packet(const char* source = "2001:db8::1", const char* destination = "2001:db8::2") {
    return {{1, 2, 3, 4, 5, 6},
            {7, 8, 9, 10, 11, 12},
            VlanTag{0x6064, 0x88a8},
            VlanTag{200},
            *parse_gid(source),
            *parse_gid(destination),
            0x6a,
            0xd123,
            0x0a,
            0x8010,
            0xabcdef,
            0x123456,
            true,
            reth,
            payload};
}

TEST(Api, ParsesWhatItBuilds) {
    for (const Packet& packet : {write_packet(), write_packet("192.0.2.1", "192.0.2.2")}) {
        std::vector<std::uint8_t> frame(500);
        const std::size_t size = build(packet, frame);
        const auto [form, found] = parse(frame);
        ASSERT_EQ(form, Form::roce);
        EXPECT_EQ(std::tie(found.source, found.vlan->type, found.traffic_class, found.psn),
                  std::tie(packet.source, packet.vlan->type, packet.traffic_class, packet.psn));
        EXPECT_THAT(payload, ElementsAreArray(found.payload.data(), found.payload.size()));
        EXPECT_THAT(build(found), ElementsAreArray(frame.data(), size));
        EXPECT_EQ(parse(Bytes(frame).first(size - 1)).form, Form::truncated);
    }
}

TEST(Api, MendsAnIcrcButTouchesNoOtherFrame) {
    std::vector<std::uint8_t> frame = build(write_packet());
    EXPECT_TRUE(verify_icrc(frame));
    frame[200] ^= 1U;
    EXPECT_FALSE(verify_icrc(frame));
    EXPECT_TRUE(update_icrc(frame));
    EXPECT_TRUE(verify_icrc(frame));
    EXPECT_EQ(compute_icrc(frame).value() >> 24U, frame.back());
    frame[12] = 0;
    EXPECT_EQ(parse(frame).form, Form::other);
    EXPECT_FALSE(update_icrc(frame) || verify_icrc(frame) || compute_icrc({}));
}

TEST(Api, RefusesToBuildWhatIsNotValid) {
    const std::vector<void (*)(Packet&)> mistakes{
        [](Packet& each) { each.destination_qp = 0; },
        [](Packet& each) { each.psn = 1U << 24U; },
        [](Packet& each) { each.opcode = 0x04; },
        [](Packet& each) { each.vlan.reset(); },
        [](Packet& each) { each.vlan->type = 0x0800; },
        [](Packet& each) { each.source = *parse_gid("192.0.2.1"); }};
    for (const auto make : mistakes) {
        Packet packet = write_packet();
        make(packet);
        EXPECT_THROW(build(packet), std::invalid_argument);
    }
    std::array<std::uint8_t, 300> room{};
    EXPECT_THROW(build(write_packet(), room), std::invalid_argument);
}

TEST(Api, FindsTheExactKeyBeforeAMatchingOne) {
    const std::array<std::uint16_t, 3> table{0xffff, 0x8001, 0x0001};
    EXPECT_EQ(pkey_index(table, 0x8001), 1U);
    EXPECT_EQ(pkey_index(table, 0x0001), 2U);
    EXPECT_EQ(pkey_index(table, 0x8002), std::nullopt);
    EXPECT_TRUE(pkeys_match(0x8001, 0x0001));
    EXPECT_FALSE(pkeys_match(0x0001, 0x0001));
}

}  // namespace
}  // namespace rocegate::roce
