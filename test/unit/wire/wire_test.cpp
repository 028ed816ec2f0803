#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <zlib.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "test/unit/support/hosts.hpp"
#include "wire/icrc.hpp"
#include "wire/parser.hpp"

namespace rocegate::test {
namespace {

Bytes from_hex(const std::string& text) {
    Bytes bytes;
    for (std::size_t i = 0; i < text.size(); i += 2)
        bytes.push_back(static_cast<std::uint8_t>(std::stoul(text.substr(i, 2), nullptr, 16)));
    return bytes;
}

wire::Frame parsed(const Bytes& bytes) {
    wire::Frame frame;
    EXPECT_EQ(wire::parse(bytes, frame), Verdict::forward);
    return frame;
}

bool icrc_holds(const Bytes& bytes) {
    wire::Frame frame;
    if (wire::parse(bytes, frame) != Verdict::forward || !frame.is_roce()) return false;
    return has_good_icrc(frame);
}

/// CA17-22, written out plainly on zlib.
std::uint32_t reference_icrc(const Bytes& frame, std::size_t ip_offset, bool ipv6) {
    Bytes covered(8, 0xff);
    covered.insert(covered.end(), &frame[ip_offset], &frame[frame.size() - 4]);
    const std::size_t udp = ipv6 ? 40 : 20;
    if (ipv6) covered[8] |= 0x0fU;
    for (const int at : ipv6 ? std::vector{1, 2, 3, 7} : std::vector{1, 8, 10, 11})
        covered[8 + at] = 0xff;
    for (const int at : {6, 7, 12}) covered[8 + udp + at] = 0xff;
    return static_cast<std::uint32_t>(crc32_z(0, covered.data(), covered.size()));
}

TEST(Icrc, MatchesAConnectX4CnpLeastSignificantByteFirst) {
    const Bytes cnp = from_hex(
        "0000000000000000000000000800"
        "45c2003c718c4000401191610a0011010a001201000012b700280000"
        "8100ffff40000118000000000000000000000000000000000000000082fd002a");
    EXPECT_EQ(found_icrc(parsed(cnp)), 0x2a00fd82U);
    EXPECT_EQ(expected_icrc(parsed(cnp)), 0x2a00fd82U);
    EXPECT_TRUE(icrc_holds(cnp));
    Bytes swapped = cnp;
    std::reverse(swapped.end() - 4, swapped.end());
    EXPECT_FALSE(icrc_holds(swapped));
}

TEST(CmMessage, ReadsARequestOfLinuxAsTsharkDoes) {
    const std::string capture =
        read_text_file(ROCEGATE_SOURCE_DIR "/test/data/softroce/rping-v4.pcap");
    // From the UDP port, which stands 36 bytes into the first RoCE frame.
    const std::string start = capture.substr(capture.find("\x12\xb7\x01\x20") - 36, 322);
    const Bytes bytes(start.begin(), start.end());
    EXPECT_TRUE(icrc_holds(bytes));
    const CmMessage request = parse_cm(parsed(bytes)).value();
    EXPECT_EQ(request.kind, CmKind::req);
    EXPECT_EQ(request.transaction, 0x2c759f813U);
    EXPECT_EQ(request.sender_id, 0x13f859c7U);
    EXPECT_EQ(wire::port_of_service(request.service), 7174);
    EXPECT_EQ(request.guid.value, 0x000000fffe000001U);
    EXPECT_EQ(request.qpn, Qpn{0x11});
    EXPECT_EQ(request.psn, 0xfd5b15U);
    EXPECT_EQ(request.remote_timeout, 0x14);
    EXPECT_EQ(request.ack_timeout, 0x13);
    EXPECT_EQ(request.retries, 15);
    EXPECT_TRUE(agrees_with_frame(request, parsed(bytes)));
}

RC_GTEST_PROP(Icrc, AgreesWithZlibForAnyFrame,
              (std::uint8_t opcode, bool ipv6, std::uint8_t traffic_class)) {
    wire::Path route = ipv6 ? path("2001:db8::1", "2001:db8::2") : path(kAlice, kServer);
    route.traffic_class = traffic_class;
    for (int tags = *rc::gen::inRange(0, 3); tags > 0; --tags) route.link.add_tag(100);
    const int most = std::min<int>(599, wire::kOpcodes[opcode].most_payload_bytes);
    const auto payload = *rc::gen::container<Bytes>(*rc::gen::inRange(0, most + 1),
                                                    rc::gen::arbitrary<std::uint8_t>());
    const Bytes bytes = build(route, {.opcode = opcode, .qpn = Qpn{9}, .payload = payload});
    const wire::Frame frame = parsed(bytes);
    RC_ASSERT(found_icrc(frame) == reference_icrc(bytes, frame.ip_offset, ipv6));
    RC_ASSERT(icrc_holds(bytes));
    RC_ASSERT(Bytes(frame.payload().begin(), frame.payload().end()) == payload);
}

TEST(Icrc, CoversEveryBitThatRoutersLeaveAlone) {
    for (std::size_t shape = 0; shape < 84; ++shape) {
        const bool ipv6 = shape % 2 != 0;
        const Bytes payload(shape / 2 * 4, 0x5a);
        const Bytes good = build(ipv6 ? path("2001:db8::1", "2001:db8::2") : path(kAlice, kServer),
                                 {.qpn = Qpn{9}, .payload = payload});
        for (std::size_t bit = 14UL * 8; bit < good.size() * 8; ++bit) {
            Bytes bytes = good;
            bytes[bit / 8] ^= 1U << (bit % 8);
            const bool is_variant =
                reference_icrc(bytes, 14, ipv6) == reference_icrc(good, 14, ipv6) &&
                bit / 8 < good.size() - 4;
            EXPECT_EQ(icrc_holds(bytes), is_variant) << "bit " << bit;
        }
    }
}

TEST(Parser, KnowsTheExtensionHeadersOfEachTransport) {
    const std::vector<std::pair<int, int>> lengths{
        {0x04, 0},  {0x05, 4}, {0x0b, 20}, {0x0c, 16}, {0x11, 4}, {0x12, 12},
        {0x14, 28}, {0x17, 4}, {0x1c, 20}, {0x26, 16}, {0x64, 8}, {0x65, 12},
        {0x81, 16}, {0xa4, 4}, {0xaa, 20}, {0xb1, 4},  {0x4a, 0}};
    for (const auto& [opcode, length] : lengths)
        EXPECT_EQ(wire::kOpcodes.at(opcode).extension_bytes, length) << opcode;
}

TEST(Parser, AnOpcodeWithoutPayloadCarriesNoBulkData) {
    const auto verdict = [](const wire::Path& route, int opcode, std::size_t bytes) {
        const Bytes payload(bytes);
        wire::Frame frame;
        return wire::parse(
            build(route,
                  {.opcode = static_cast<std::uint8_t>(opcode), .qpn = Qpn{9}, .payload = payload}),
            frame);
    };
    // READ request, ACK, atomic ACK, both atomics and FLUSH, of RC and XRC, and the CNP. Last,
    // ATOMIC WRITE with its eight bytes.
    std::map<int, std::size_t> limits{{0x81, 128}, {0x1d, 136}, {0xbd, 136}};
    for (const int operation : {0x0c, 0x11, 0x12, 0x13, 0x14, 0x1c})
        limits[operation] = limits[0xa0 + operation] = 128;
    // MRC's ACK, and its control packets with room for the longest of their headers.
    limits[0xd1] = 128;
    for (const int opcode : {0xd8, 0xd9, 0xdc, 0xdd, 0xde}) limits[opcode] = 164;
    for (const auto& route : {path(kAlice, kServer), path("2001:db8::1", "2001:db8::2")}) {
        for (int opcode = 0; opcode < 256; ++opcode) {
            EXPECT_EQ(verdict(route, opcode, 4096),
                      limits.contains(opcode) ? Verdict::malformed : Verdict::forward)
                << opcode;
        }
        for (const auto& [opcode, most] : limits) {
            EXPECT_EQ(verdict(route, opcode, most), Verdict::forward) << opcode;
            EXPECT_EQ(verdict(route, opcode, most + 1), Verdict::malformed) << opcode;
        }
    }
}

TEST(Parser, NoPrefixOfARoceFrameIsForwarded) {
    for (const Bytes& whole : {data(kAlice, kServer, 9), data("2001:db8::1", "2001:db8::2", 9)}) {
        for (std::size_t size = 0; size < whole.size(); ++size) {
            wire::Frame frame;
            const Bytes part(whole.data(), whole.data() + size);
            EXPECT_EQ(wire::parse(part, frame), size < 14 ? Verdict::malformed : Verdict::truncated)
                << size;
        }
    }
}

RC_GTEST_PROP(Parser, KeepsWithinADamagedFrame, ()) {
    Bytes bytes = cm_frame(CmKind::req, {kAlice, 1, 2, 3}, {kServer, 4, 5, 6});
    for (int changes = *rc::gen::inRange(1, 6); changes > 0; --changes) {
        bytes[*rc::gen::inRange(12, 62)] = *rc::gen::arbitrary<std::uint8_t>();
    }
    wire::Frame frame;
    wire::parse(bytes, frame);
    if (!frame.is_roce()) return;
    RC_ASSERT(frame.icrc() + 4 <= bytes.data() + bytes.size());
    RC_ASSERT(frame.payload().size() < bytes.size());
}

TEST(PKey, MatchesWithinAPartitionIfOneSideIsFull) {
    EXPECT_TRUE(PKey(0x8001).matches(PKey(0x0001)));
    EXPECT_TRUE(PKey(0x0001).matches(PKey(0x8001)));
    EXPECT_FALSE(PKey(0x0001).matches(PKey(0x0001)));
    EXPECT_FALSE(PKey(0x8001).matches(PKey(0x8002)));
    EXPECT_FALSE(PKey(0x8000).matches(PKey(0x8000)));
}

TEST(Guid, IsDerivedFromAMacAsLinuxDoes) {
    EXPECT_EQ(wire::Guid::from_mac(*wire::Mac::parse("52:54:00:12:34:56")).value,
              0x505400fffe123456U);
    EXPECT_EQ(wire::Guid::parse("0002:c903:0000:1234"), wire::Guid::parse("0x0002C90300001234"));
}

TEST(Verdicts, TheManualListsThemAllInOrder) {
    const std::string manual = read_text_file(ROCEGATE_SOURCE_DIR "/doc/verdicts.md");
    std::size_t position = 0;
    for (const VerdictInfo& info : std::span(kVerdicts).subspan(1)) {
        position = manual.find("| `" + std::string(info.name) + "` |", position);
        ASSERT_NE(position, std::string::npos) << info.name;
    }
}

}  // namespace
}  // namespace rocegate::test
