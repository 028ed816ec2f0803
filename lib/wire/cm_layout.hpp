#pragma once

// CM messages as they lie in a MAD (IBTA volume 1, chapter 12), up to the last field in use.

#include <array>
#include <cstdint>

#include "wire/address.hpp"
#include "wire/endian.hpp"

namespace rocegate::wire::mad {

template <std::size_t Bytes>
using Unused = std::array<std::uint8_t, Bytes>;
using Gid = IpAddress::Bytes;

inline constexpr std::uint8_t kCmClassVersion = 2;

struct Header {
    std::uint8_t base_version;
    std::uint8_t management_class;
    std::uint8_t class_version;
    std::uint8_t method;
    Unused<4> status;
    Be64 transaction;
    Be16 attribute;
    Unused<6> modifier;
};

struct Ids {
    Be32 sender;
    Be32 receiver;
};

struct GidPair {
    Gid sender;
    Gid receiver;
};

struct Req {
    Ids ids;
    Be64 service;
    Be64 guid;
    Unused<8> qkey;
    Be24 qpn;
    std::uint8_t responder_resources;
    Unused<3> eecn;
    std::uint8_t initiator_depth;
    Unused<3> remote_eecn;
    std::uint8_t remote_timeout_transport;
    Be24 psn;
    std::uint8_t local_timeout_retries;
    Be16 pkey;
    std::uint8_t mtu_rnr_retries;
    std::uint8_t cm_retries_extended_transport;
    Unused<4> lids;
    GidPair primary;
    Unused<4> flow_label;
    std::uint8_t traffic_class;
    std::uint8_t hop_limit;
    std::uint8_t service_level;
    std::uint8_t ack_timeout;
    Unused<4> alternate_lids;
    GidPair alternate;
    Unused<8> alternate_route;
};

struct Mra {
    Ids ids;
    std::uint8_t subject;
    std::uint8_t service_timeout;
};

struct Rej {
    Ids ids;
    std::uint8_t subject;
    std::uint8_t info_length;
    Be16 reason;
    Be64 info_guid;
    Unused<64> info;
    std::array<char, 148> private_data;
};

struct Rep {
    Ids ids;
    Be32 qkey;
    Be24 qpn;
    Unused<1> reserved_1;
    Be24 eecn;
    Unused<1> reserved_2;
    Be24 psn;
    Unused<1> reserved_3;
    std::uint8_t responder_resources;
    std::uint8_t initiator_depth;
    std::uint8_t ack_delay;
    std::uint8_t rnr_retries;
    Be64 guid;
};

struct Dreq {
    Ids ids;
    Be24 receiver_qpn;
};

struct Lap {
    Ids ids;
    Unused<4> reserved;
    Be24 receiver_qpn;
    Unused<9> lids;
    GidPair alternate;
};

struct SidrReq {
    Be32 request;
    Be16 pkey;
    Unused<2> reserved;
    Be64 service;
};

struct SidrRep {
    Be32 request;
    std::uint8_t status;
    Unused<3> info_length;
    Be24 qpn;
    Unused<1> reserved;
    Be64 service;
    Be32 qkey;
    Unused<72> info;
    std::array<char, 136> private_data;
};

/// How RDMA-CM begins the private data of a REQ or a SIDR_REQ.
struct IpHeader {
    std::uint8_t version;
    std::uint8_t ip_version;
    Be16 source_port;
    GidPair addresses;
};

/// What libfabric's verbs provider puts behind that header when it sets up XRC.
struct LibfabricXrc {
    std::uint8_t version;
    std::uint8_t is_reciprocal;
    Be16 port;
    Be32 target_qpn;  // 0 until the two hosts have a connection to share
    Unused<8> rest;
};

/// What an NVMe-oF host puts there. Its numbers are little-endian.
struct NvmeConnect {
    Unused<2> format;
    Unused<2> queue;
    std::array<std::uint8_t, 2> receive_queue_size;
    std::array<std::uint8_t, 2> send_queue_size;  // less one
    Unused<2> controller;
    Unused<22> reserved;
};

static_assert(sizeof(Header) == 24 && sizeof(Req) == 140 && sizeof(Rep) == 36);
static_assert(sizeof(Rej) == 232 && sizeof(SidrRep) == 232 && sizeof(Lap) == 56);

}  // namespace rocegate::wire::mad
