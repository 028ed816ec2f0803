#include <set>

#include "test/unit/support/fabric.hpp"
#include "wire/icrc.hpp"
#include "wire/parser.hpp"

namespace rocegate::test {
namespace {

constexpr const char* kPolicy = R"(
    endpoint = [
        {name = "server", addresses = ["192.0.2.1", "2001:db8::1"]},
        {name = "alice", addresses = ["192.0.2.2", "2001:db8::2"]},
        {name = "bob", addresses = ["192.0.2.3"]},
        {name = "loner", addresses = ["192.0.2.4"]},
        {name = "bound", addresses = ["192.0.2.5"], port = "left", vlan = 7, mac = "02:00:00:00:00:05"},
        {name = "strict", addresses = ["192.0.2.6"]},
        {name = "poor", addresses = ["192.0.2.7"], max_qps = 0},
    ]
    partition = [
        {name = "default", pkey = 0x7fff, full = ["server"], limited = ["alice"]},
        {name = "star", pkey = 0x10, full = ["server"], limited = ["alice", "bob", "bound", "poor"], groups = ["233.252.0.1"]},
        {name = "reads", pkey = 0x20, full = ["server", "alice"], allow = ["read"]},
        {name = "nvme", pkey = 0x30, full = ["server"], limited = ["strict"], qps = "cm", services = [4420]},
    ])";

constexpr const char* kStrict = "192.0.2.6";
constexpr const char* kGroup = "233.252.0.1";

Bytes with(Bytes frame, std::size_t at, const Bytes& bytes) {
    std::copy(bytes.begin(), bytes.end(), &frame[at]);
    return frame;
}

Bytes inserting(Bytes frame, std::ptrdiff_t at, const Bytes& bytes) {
    frame.insert(frame.begin() + at, bytes.begin(), bytes.end());
    return frame;
}

Bytes resized(Bytes frame, int change) {
    frame.resize(frame.size() + change);
    return frame;
}

Bytes from_bound(const char* mac, std::uint16_t vlan) {
    wire::Path route = path("192.0.2.5", kServer);
    route.link.source = wire::Mac::parse(mac).value();
    if (vlan != 0) route.link.add_tag(vlan | 0x6000U);
    return build(route, {.qpn = Qpn{9}});
}

Bytes request(const char* from, std::uint16_t port, std::uint16_t body_key = 0xffff,
              std::uint16_t bth_key = 0xffff) {
    CmMessage body = message(CmKind::req, {from, 1, 9, 1}, {kServer, 0, 0, 0});
    body.service = wire::rdma_cm_service(port, false);
    body.pkey = PKey(body_key);
    return build_cm(path(from, kServer), body, {}, PKey(bth_key));
}

/// Alice's REQ, sent from Bob's address.
Bytes request_with_foreign_gid() {
    const Bytes alices = request(kAlice, 1);
    return build(path(kBob, kServer), {.opcode = IBV_OPCODE_UD_SEND_ONLY,
                                       .qpn = Qpn::cm,
                                       .extension = std::span(alices).subspan(54, 8),
                                       .payload = std::span(alices).subspan(62, 256)});
}

struct Case {
    const char* description;
    Bytes frame;
    Verdict verdict;
    std::uint16_t partition = 0;
    std::vector<Bytes> before = {};
    PortIndex port = 0;
};

std::vector<Case> form_cases() {
    using enum Verdict;
    const Bytes good = data(kAlice, kServer, 9);
    const Bytes good6 = data("2001:db8::2", "2001:db8::1", 9);
    const Bytes tag{0x81, 0, 0, 1};
    return {
        {"IPv4", good, forward, 0x10},
        {"IPv6", good6, forward, 0x10},
        {"two tags", inserting(inserting(good, 12, tag), 12, {0x88, 0xa8, 0, 2}), forward, 0x10},
        {"a trailing FCS", resized(good, 4), forward, 0x10},
        {"another TTL, ECN and UDP checksum", with(with(with(good, 15, {3}), 22, {1}), 40, {1, 2}),
         forward, 0x10},
        {"a vendor opcode", data(kAlice, kServer, 9, 0xffff, 0x4a), forward, 0x10},
        {"ARP", with(good, 12, {8, 6}), forward},
        {"other UDP", with(good, 36, {0, 53}), forward, 0x10},
        {"RoCEv1", with(good, 12, {0x89, 0x15}), rocev1},
        {"RoCEv1 in a VLAN", inserting(with(good, 12, {0x89, 0x15}), 12, tag), rocev1},
        {"a byte short", resized(good, -1), truncated},
        {"a wrong UDP length", with(good, 38, {0, 28}), malformed},
        {"TVer 1", with(good, 43, {0x31}), malformed},
        {"QP 0", data(kAlice, kServer, 0), malformed},
        {"no room for the AtomicETH", with(good, 42, {0x14}), malformed},
        {"IPv4 options", with(inserting(good, 34, {1, 1, 1, 1}), 14, {0x46, 0, 0, 56}), malformed},
        {"a first fragment", with(good, 20, {0x20}), malformed},
        {"an IPv6 extension header",
         with(inserting(good6, 54, {17, 0, 0, 0, 0, 0, 0, 0}), 18, {0, 40, 60}), malformed},
        {"three tags", inserting(inserting(inserting(good, 12, tag), 12, tag), 12, tag), malformed},
        {"a changed payload", with(good, 55, {0xee}), bad_icrc},
        {"a changed payload on a known QP", with(good, 55, {0xee}), bad_icrc, 0, {good}},
        {"a bad ICRC from a stranger", with(good, 26, {10}), bad_icrc},
    };
}

std::vector<Case> membership_cases() {
    using enum Verdict;
    const Bytes bound = from_bound("02:00:00:00:00:05", 7);
    return {
        {"an unlisted source", data("198.51.100.1", kServer, 9), unknown_source},
        {"its own port, VLAN and MAC", bound, forward, 0x10},
        {"another MAC", from_bound("02:00:00:00:00:06", 7), spoofed_source, 0, {bound}},
        {"another VLAN", from_bound("02:00:00:00:00:05", 8), spoofed_source, 0, {bound}},
        {"no VLAN", from_bound("02:00:00:00:00:05", 0), spoofed_source, 0, {bound}},
        {"another port", bound, spoofed_source, 0, {bound}, 1},
        {"an unlisted destination", data(kAlice, "198.51.100.1", 9), unknown_destination},
        {"an unlisted group", datagram(kServer, "233.252.0.2", 0xffffff, 9, 1),
         unknown_destination},
        {"key 0x0000", data(kAlice, kServer, 9, 0), bad_pkey},
        {"key 0x8000", data(kAlice, kServer, 9, 0x8000), bad_pkey},
        {"a foreign key", data(kAlice, kServer, 9, 0x0030), bad_pkey},
        {"the full key from a limited member",
         data(kAlice, kServer, 9, 0x8010),
         bad_pkey,
         0,
         {data(kAlice, kServer, 9)}},
        {"the limited key from a full member", data(kServer, kAlice, 9, 0x0020, 0x0c), forward,
         0x20},
        {"0x7fff, which chooses nothing", data(kBob, kServer, 9, 0x7fff), forward, 0x10},
        {"nothing shared", data("192.0.2.4", kServer, 9), no_partition},
        {"a receiver outside the chosen partition", data(kServer, kBob, 9, 0x8020), no_partition},
        {"two limited members", data(kAlice, kBob, 9), limited_pair, 0x10},
        {"a limited key to a limited member", data(kServer, kBob, 9, 0x0010), limited_pair, 0x10},
        {"a CNP between limited members", data(kAlice, kBob, 9, 0xffff, 0x81), limited_pair, 0x10},
        {"a CNP to an unknown QP", data(kStrict, kServer, 9, 0xffff, 0x81), forward, 0x30},
        {"multicast from a full member", datagram(kServer, kGroup, 0xffffff, 9, 1), forward, 0x10},
        {"multicast from a limited member", datagram(kAlice, kGroup, 0xffffff, 9, 1), limited_pair,
         0x10},
        {"multicast from outside", datagram(kStrict, kGroup, 0xffffff, 9, 1), no_partition},
    };
}

std::vector<Case> qp_cases() {
    using enum Verdict;
    const Host strict{kStrict, 1, 8, 1};
    const Host server{kServer, 2, 9, 2};
    const std::vector<Bytes> handshake{cm_frame(CmKind::req, strict, server),
                                       cm_frame(CmKind::rep, server, strict)};
    const Bytes read = data(kAlice, kServer, 9, 0x8020, 0x0c);
    return {
        {"data to QP 1", data(kAlice, kServer, 1), cm_invalid, 0x10},
        {"a REQ with another's GID", request_with_foreign_gid(), cm_invalid, 0x10},
        {"a REQ for another partition than its BTH", request(kAlice, 1, 0x8020), cm_invalid, 0x10},
        {"a REQ whose membership bit differs", request(kAlice, 1, 0x8010, 0x0010), forward, 0x10},
        {"a QP in another partition", read, qp_mismatch, 0x20, {data(kAlice, kServer, 9)}},
        {"a QP of another peer", data(kAlice, kServer, 9), qp_mismatch, 0x10, handshake},
        {"a QP that another has only learned",
         data(kBob, kServer, 9),
         forward,
         0x10,
         {data(kAlice, kServer, 9)}},
        {"no handshake", data(kStrict, kServer, 9), unknown_qp, 0x30},
        {"a handshake", data(kStrict, kServer, 9), forward, 0x30, handshake},
        {"another QP than the handshake's", data(kStrict, kServer, 8), unknown_qp, 0x30, handshake},
        {"an unlisted service", request(kStrict, 22), denied, 0x30},
        {"an unlisted operation", data(kAlice, kServer, 9, 0x8020, 0x0a), denied, 0x20},
        {"an unlisted operation on a known QP",
         data(kAlice, kServer, 9, 0x8020, 0x0a),
         denied,
         0x20,
         {read}},
        {"the default key on a QP that chose",
         data(kAlice, kServer, 9, 0xffff, 0x0a),
         denied,
         0x20,
         {read}},
        {"a response", data(kServer, kAlice, 9, 0x8020, 0x11), forward, 0x20},
        {"no room for a QP", data("192.0.2.7", kServer, 9), quota, 0x10},
        {"no room for a connection", request("192.0.2.7", 1), quota, 0x10},
    };
}

TEST(Verdicts, EachHasItsCases) {
    std::set<Verdict> seen;
    for (const auto& cases : {form_cases(), membership_cases(), qp_cases()}) {
        for (const Case& each : cases) {
            SCOPED_TRACE(each.description);
            Fabric fabric(kPolicy);
            for (const Bytes& frame : each.before) ASSERT_EQ(fabric.send(frame), Verdict::forward);
            const std::size_t entries = fabric.gateway.table().size();
            // The second time it meets whatever the first left behind.
            for (int time = 0; time < 2; ++time) {
                EXPECT_EQ(fabric.send(each.frame, each.port), each.verdict);
                EXPECT_EQ(fabric.last.key.partition(), each.partition);
            }
            EXPECT_TRUE(each.verdict == Verdict::forward ||
                        fabric.gateway.table().size() == entries);
            seen.insert(each.verdict);
        }
    }
    Fabric tunnels(
        "network = [{name = 'n', vnis = 7, vteps = 'e'}]\n"
        "endpoint = [{name = 'e', addresses = ['192.0.2.0/24']}]");
    seen.insert(tunnels.send(
        wrap(wire::Tunnel{{{}, ip(kAlice), ip(kServer)}, 8}, data(kAlice, kServer, 9))));
    EXPECT_EQ(seen.size(), index_of(Verdict::quota) + 1);
}

TEST(Verdicts, OtherTrafficFollowsThePolicy) {
    const auto tcp = [](const char* from, const char* to) {
        return with(data(from, to, 9), 23, {6});
    };
    const Bytes arp = with(tcp(kAlice, kBob), 12, {8, 6});
    const Bytes solicitation =
        with(with(data("fe80::1", "ff02::1:ff00:2", 9), 20, {58}), 54, {135});
    Fabric members(std::string("other = 'members'") + kPolicy);
    EXPECT_EQ(members.send(tcp(kAlice, kServer)), Verdict::forward);
    EXPECT_EQ(members.send(tcp(kAlice, kBob)), Verdict::limited_pair);
    EXPECT_EQ(members.send(tcp("192.0.2.5", kServer)), Verdict::spoofed_source);
    EXPECT_EQ(members.send(arp), Verdict::forward);
    EXPECT_EQ(members.send(solicitation), Verdict::forward);
    Fabric drop(std::string("other = 'drop'") + kPolicy);
    EXPECT_EQ(drop.send(arp), Verdict::not_roce);
    EXPECT_EQ(drop.send(data(kAlice, kServer, 9)), Verdict::forward);
}

TEST(Verdicts, AMappedAddressInIpv6HasNoIpv4Rights) {
    Fabric fabric(kPolicy);
    ASSERT_EQ(fabric.send(data(kAlice, kServer, 9)), Verdict::forward);
    Bytes frame = data("2001:db8::2", "2001:db8::1", 9);
    std::copy_n(ip(kAlice).bytes().begin(), 16, &frame[22]);
    std::copy_n(ip(kServer).bytes().begin(), 16, &frame[38]);
    wire::Frame parts;
    wire::parse(frame, parts);
    wire::store_raw(&frame[frame.size() - 4], htole32(expected_icrc(parts)));
    EXPECT_EQ(fabric.send(frame), Verdict::unknown_source);
}

TEST(Choice, TakesTheFirstPartitionThatAdmitsTheConnection) {
    Fabric fabric(R"(
        endpoint = [{name = "s", addresses = ["192.0.2.1"]}, {name = "a", addresses = ["192.0.2.2"]}]
        partition = [{name = "default", pkey = 0x7fff, full = ["s", "a"]},
                     {name = "nvme", pkey = 1, full = ["s", "a"], qps = "cm", services = [4420]}])");
    ASSERT_EQ(fabric.send(request(kAlice, 4420)), Verdict::forward);
    EXPECT_EQ(fabric.last.key, PKey(0x8001));
    ASSERT_EQ(fabric.send(request(kAlice, 22)), Verdict::forward);
    EXPECT_EQ(fabric.last.key, PKey(0xffff));
    ASSERT_EQ(fabric.send(data(kAlice, kServer, 9)), Verdict::forward);
    EXPECT_EQ(fabric.last.key, PKey(0xffff));
}

}  // namespace
}  // namespace rocegate::test
