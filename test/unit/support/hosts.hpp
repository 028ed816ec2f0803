#pragma once

// Hosts, their frames and a policy for them.

#include <ostream>
#include <string>
#include <vector>

#include "cm/connection.hpp"
#include "policy/toml_policy.hpp"
#include "wire/cm_message.hpp"
#include "wire/parser.hpp"
#include "wire/verdict.hpp"

namespace rocegate {
inline std::ostream& operator<<(std::ostream& out, Verdict verdict) {
    return out << name_of(verdict);
}
}  // namespace rocegate

namespace rocegate::cm {
inline std::ostream& operator<<(std::ostream& out, State state) {
    return out << name_of(state);
}
}  // namespace rocegate::cm

namespace rocegate::test {

using Bytes = std::vector<std::uint8_t>;
using wire::CmKind;
using wire::CmMessage;
using wire::PKey;
using wire::Qpn;

inline constexpr const char* kServer = "192.0.2.1";
inline constexpr const char* kServerAlias = "192.0.2.11";
inline constexpr const char* kAlice = "192.0.2.2";
inline constexpr const char* kBob = "192.0.2.3";
inline constexpr const char* kCarol = "192.0.2.4";

inline wire::IpAddress ip(const char* text) {
    return wire::IpAddress::parse(text).value();
}
inline wire::Path path(const char* from, const char* to) {
    return {{}, ip(from), ip(to)};
}

inline Bytes data(const char* from, const char* to, std::uint32_t qpn, std::uint16_t key = 0xffff,
                  std::uint8_t opcode = IBV_OPCODE_RC_SEND_ONLY) {
    const Bytes payload{1, 2, 3, 4, 5};
    return build(path(from, to),
                 {.opcode = opcode, .qpn = Qpn{qpn}, .pkey = PKey(key), .payload = payload});
}

inline Bytes datagram(const char* from, const char* to, std::uint32_t qpn, std::uint32_t source_qpn,
                      std::uint32_t qkey) {
    wire::Deth deth{};
    deth.qkey.set(qkey);
    deth.source_qp.set(source_qpn);
    return build(
        path(from, to),
        {.opcode = IBV_OPCODE_UD_SEND_ONLY, .qpn = Qpn{qpn}, .extension = wire::bytes_of(deth)});
}

/// One end of a connection.
struct Host {
    const char* address;
    std::uint32_t id;
    std::uint32_t qpn;
    std::uint64_t guid;
};

inline constexpr Host kClient{kAlice, 0x100, 0x11, 0xa};
inline constexpr Host kListener{kServer, 0x200, 0x22, 0xb};
inline constexpr Host kRival{kBob, 0x300, 0x33, 0xc};

/// A message as Linux's RDMA-CM would fill it in.
inline CmMessage message(CmKind kind, const Host& from, const Host& to) {
    const bool names_receiver = kind == CmKind::dreq || kind == CmKind::lap;
    const bool datagrams = kind == CmKind::sidr_req || kind == CmKind::sidr_rep;
    return {.kind = kind,
            .transaction = 7,
            .sender_id = from.id,
            .receiver_id = to.id,
            .qpn = Qpn{names_receiver ? to.qpn : from.qpn},
            .guid = {from.guid},
            .service = wire::rdma_cm_service(4420, datagrams),
            .qkey = 0x01234567,
            .reason = kind == CmKind::rej ? wire::kRejectConsumer : std::uint16_t{0},
            .subject = wire::CmSubject::other,
            .remote_timeout = 20,
            .local_timeout = 20,
            .ack_timeout = 17,
            .retries = 15};
}

inline Bytes cm_frame(const char* from, const char* to, const CmMessage& body) {
    return build_cm(path(from, to), body);
}
inline Bytes cm_frame(CmKind kind, const Host& from, const Host& to) {
    return cm_frame(from.address, to.address, message(kind, from, to));
}

inline CmMessage read_cm(const Bytes& bytes) {
    wire::Frame frame;
    wire::parse(bytes, frame);
    return parse_cm(frame).value();
}

/// The server meets Alice in one partition, Bob in another, and Carol in both.
inline constexpr const char* kTwoPartitions = R"(
    endpoint = [{name = "server", addresses = ["192.0.2.1", "192.0.2.11"], host = "nas"},
                {name = "alice", addresses = ["192.0.2.2"]}, {name = "bob", addresses = ["192.0.2.3"]},
                {name = "carol", addresses = ["192.0.2.4"]}]
    [[partition]]
    name = "other"
    pkey = 0x20
    full = ["server", "bob", "carol"]
    [[partition]]
    name = "own"
    pkey = 0x10
    full = ["server", "alice", "carol"]
    )";

/// A server and two clients that may reach it but not each other.
inline std::string star_policy(const std::string& partition_keys = "qps = 'cm'",
                               const std::string& limits = "") {
    return "limits = {" + limits + R"(}
        endpoint = [{name = "server", addresses = ["192.0.2.1", "192.0.2.11"]},
                    {name = "alice", addresses = ["192.0.2.2"]},
                    {name = "bob", addresses = ["192.0.2.3"]}]
        [[partition]]
        name = "star"
        pkey = 0x10
        full = ["server"]
        limited = ["alice", "bob"]
        )" +
           partition_keys;
}

}  // namespace rocegate::test
