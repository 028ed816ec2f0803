#include "conntrack/record.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/port_index.hpp"
#include "wire/crc32.hpp"

namespace rocegate::conntrack {

using std::chrono::milliseconds;
using wire::Be16;
using wire::Be24;
using wire::Be32;
using wire::Be64;

namespace {

constexpr std::size_t kCheckedBytes = sizeof(Record) - sizeof(Be32);
constexpr std::uint8_t kLongestExponent = 31;
constexpr std::uint8_t kMostRetries = 15;

// A revoked connection is written as a vacant record with one of the kAwaits flags.
enum Flag : std::uint8_t {
    kRequesterClaims = 1,
    kResponderClaims = 2,
    kIdle = 4,
    kAwaitsRequester = 8,
    kAwaitsResponder = 16,
    kLongIdle = 32,
    kQuotaDeferred = 64,
    kTunnelled = 128,
};
constexpr std::uint8_t kRevoked = kAwaitsRequester | kAwaitsResponder;

/// By their numbers in the format.
constexpr std::array kStates{cm::State::free,    cm::State::resolving,   cm::State::requested,
                             cm::State::replied, cm::State::established, cm::State::closing};

struct EndLayout {
    wire::IpAddress::Bytes address;
    Be64 guid;
    Be32 id;
    Be24 qpn;
};

struct SavedLayout {
    std::uint8_t kind;
    std::uint8_t flags;
    std::uint8_t state;
    std::uint8_t transport;  // as in a REQ
    Be16 partition;
    Be16 request_key;
    Be16 reply_key;
    std::array<EndLayout, 2> ends;
    Be64 transaction;
    Be64 service;
    Be32 qkey;
    // A release without networks reads these two as one time that is too long, and so never takes
    // the record for one of the default network.
    std::uint8_t network_high;
    Be24 milliseconds_left;
    wire::Link link;
    std::uint8_t port;
    std::uint8_t remote_timeout;
    std::uint8_t local_timeout;
    std::uint8_t ack_timeout;
    std::uint8_t retries;
    std::uint8_t rounds;
    std::uint8_t application;
    Be32 checksum;
};

/// The rest of the network's ID lies in a field that the kind of record has no use for.
template <typename Layout>
auto& network_low(Layout& layout, bool is_connection) {
    return is_connection ? layout.qkey : layout.ends[cm::kRequester].id;
}

constexpr std::uint8_t kTunnelKind = 5;

struct TunnelLayout {
    std::uint8_t kind;
    Be64 network;
    wire::IpAddress::Bytes requester;
    Be32 id;
    Be64 transaction;
    wire::Link link;
    wire::IpAddress::Bytes source;
    wire::IpAddress::Bytes destination;
    Be16 source_port;
    Be16 destination_port;
    std::uint8_t traffic_class;
    Be24 vni;
    std::array<std::uint8_t, 26> reserved;
    Be32 checksum;
};

struct HeaderLayout {
    std::array<char, 16> magic;
    Be32 version;
    Be32 records;
    std::array<std::uint8_t, 100> reserved;
    Be32 checksum;
};

constexpr auto kMagic = std::to_array("rocegate state\n");

template <typename Layout>
Record sealed(Layout& layout) {
    layout.checksum.set(wire::crc32(0, wire::bytes_of(layout).first(kCheckedBytes)));
    return std::bit_cast<Record>(layout);
}

bool is_intact(const Record& record) {
    return wire::view<Be32>(&record[kCheckedBytes]).get() ==
           wire::crc32(0, std::span(record).first(kCheckedBytes));
}

bool is_in_range(const SavedLayout& in) {
    return in.kind <= static_cast<int>(SavedConnection::Kind::way_back) &&
           in.state < kStates.size() &&
           in.transport <= static_cast<int>(wire::CmTransport::extended) &&
           in.partition.get() < wire::PKey::kPartitionNumbers &&
           milliseconds(in.milliseconds_left.get()) <= cm::kLongestWait &&
           in.link.tag_count <= wire::kMaxVlanTags && in.retries <= kMostRetries &&
           std::max({in.remote_timeout, in.local_timeout, in.ack_timeout}) <= kLongestExponent;
}

bool is_coherent(const SavedConnection& saved) {
    const auto& [requester, responder] = saved.connection.ends;
    if (saved.kind == SavedConnection::Kind::none) return true;
    if (requester.address.is_v4() != responder.address.is_v4()) return false;
    if (saved.kind != SavedConnection::Kind::connection) return is_ordinary(responder.qpn);
    return knows_responder(saved.connection) ? is_ordinary(responder.qpn)
                                             : saved.connection.state != cm::State::free;
}

std::uint8_t flags_of(const SavedConnection& saved) {
    const cm::Connection& connection = saved.connection;
    const bool is_revoked = connection.state == cm::State::revoked;
    const auto flag = [](bool is_set, Flag bit) { return is_set ? unsigned{bit} : 0U; };
    return static_cast<std::uint8_t>(
        flag(saved.claims[cm::kRequester], kRequesterClaims) |
        flag(saved.claims[cm::kResponder], kResponderClaims) | flag(saved.idle, kIdle) |
        flag(is_revoked && connection.teardown.awaits[cm::kRequester], kAwaitsRequester) |
        flag(is_revoked && connection.teardown.awaits[cm::kResponder], kAwaitsResponder) |
        flag(connection.is_long_idle, kLongIdle) |
        flag(connection.is_quota_deferred, kQuotaDeferred) |
        flag(saved.tunnel.has_value(), kTunnelled));
}

}  // namespace

Record encode(const SavedConnection& saved) {
    const cm::Connection& connection = saved.connection;
    const bool is_revoked = connection.state == cm::State::revoked;
    const cm::State state = is_revoked ? connection.teardown.from : connection.state;
    SavedLayout out{
        .kind = static_cast<std::uint8_t>(is_revoked ? SavedConnection::Kind::none : saved.kind),
        .flags = flags_of(saved),
        .state = static_cast<std::uint8_t>(std::ranges::find(kStates, state) - kStates.begin()),
        .transport = static_cast<std::uint8_t>(connection.transport),
        .link = connection.link,
        .port = static_cast<std::uint8_t>(connection.port),
        .remote_timeout = connection.remote_timeout,
        .local_timeout = connection.local_timeout,
        .ack_timeout = connection.ack_timeout,
        .retries = connection.retries,
        .rounds = connection.teardown.rounds,
        .application = static_cast<std::uint8_t>(connection.application),
    };
    out.partition.set(connection.partition);
    out.request_key.set(connection.request_key.value());
    out.reply_key.set(saved.reply_key.value());
    for (const cm::Role role : {cm::kRequester, cm::kResponder}) {
        const cm::End& end = connection.ends[role];
        out.ends[role].address = end.address.bytes();
        out.ends[role].guid.set(end.guid.value);
        out.ends[role].id.set(end.id);
        out.ends[role].qpn.set(number(end.qpn));
    }
    out.transaction.set(connection.transaction);
    out.service.set(connection.service);
    out.qkey.set(saved.qkey);
    out.network_high = static_cast<std::uint8_t>(number(connection.network) >> 32U);
    if (connection.network != wire::NetworkId::standard) {
        network_low(out, saved.kind == SavedConnection::Kind::connection)
            .set(static_cast<std::uint32_t>(number(connection.network)));
    }
    out.milliseconds_left.set(static_cast<std::uint32_t>(
        std::clamp(connection.deadline.time_since_epoch(), Duration::zero(), cm::kLongestWait) /
        milliseconds(1)));
    return sealed(out);
}

std::optional<SavedConnection> decode(const Record& record) {
    const auto& in = wire::view<SavedLayout>(record.data());
    if (!is_intact(record) || !is_in_range(in)) return std::nullopt;
    const auto end = [](const EndLayout& each) {
        return cm::End{wire::IpAddress::from_v6(each.address.data()),
                       {each.guid.get()},
                       each.id.get(),
                       wire::Qpn{each.qpn.get()}};
    };
    SavedConnection saved{
        .kind = SavedConnection::Kind{in.kind},
        .connection = {.ends = {end(in.ends[0]), end(in.ends[1])},
                       .deadline = Time(milliseconds(in.milliseconds_left.get())),
                       .transaction = in.transaction.get(),
                       .service = in.service.get(),
                       .link = in.link,
                       .port = in.port,
                       .partition = in.partition.get(),
                       .request_key = wire::PKey(in.request_key.get()),
                       .state = kStates[in.state],
                       .transport = wire::CmTransport{in.transport},
                       .application = wire::Application{in.application},
                       .remote_timeout = in.remote_timeout,
                       .local_timeout = in.local_timeout,
                       .ack_timeout = in.ack_timeout,
                       .retries = in.retries,
                       .is_quota_deferred = (in.flags & kQuotaDeferred) != 0,
                       .is_long_idle = (in.flags & kLongIdle) != 0},
        .reply_key = wire::PKey(in.reply_key.get()),
        .qkey = in.qkey.get(),
        .claims = {(in.flags & kRequesterClaims) != 0, (in.flags & kResponderClaims) != 0},
        .idle = (in.flags & kIdle) != 0,
    };
    if (saved.kind == SavedConnection::Kind::none && (in.flags & kRevoked) != 0) {
        if (saved.connection.state == cm::State::free) return std::nullopt;
        saved.kind = SavedConnection::Kind::connection;
        saved.connection.teardown = {
            std::exchange(saved.connection.state, cm::State::revoked),
            {(in.flags & kAwaitsRequester) != 0, (in.flags & kAwaitsResponder) != 0},
            in.rounds};
    }
    const bool is_connection = saved.kind == SavedConnection::Kind::connection;
    saved.connection.network = wire::NetworkId{std::uint64_t{in.network_high} << 32U |
                                               network_low(in, is_connection).get()};
    if (is_connection) saved.qkey = 0;
    if (!is_connection) saved.connection.ends[cm::kRequester].id = 0;
    return is_coherent(saved) ? std::optional(saved) : std::nullopt;
}

Record encode(const SavedTunnel& saved) {
    const auto& [network, requester, id, transaction] = saved.owner;
    const wire::Path& path = saved.tunnel.path;
    TunnelLayout out{kTunnelKind,
                     wire::big_endian(number(network)),
                     requester.bytes(),
                     wire::big_endian(id),
                     wire::big_endian(transaction),
                     path.link,
                     path.source.bytes(),
                     path.destination.bytes(),
                     wire::big_endian(path.udp_source_port),
                     wire::big_endian(saved.tunnel.udp_port),
                     path.traffic_class};
    out.vni.set(saved.tunnel.vni);
    return sealed(out);
}

std::optional<Record> encode_tunnel(const SavedConnection& saved) {
    if (!saved.tunnel) return std::nullopt;
    return encode(SavedTunnel{SavedTunnel::owner_of(saved.connection), *saved.tunnel});
}

std::optional<SavedTunnel> decode_tunnel(const Record& record) {
    const auto& in = wire::view<TunnelLayout>(record.data());
    if (!is_of_tunnel(record) || !is_intact(record) || in.link.tag_count > wire::kMaxVlanTags ||
        in.vni.get() == 0) {
        return std::nullopt;
    }
    const auto address = [](const auto& bytes) { return wire::IpAddress::from_v6(bytes.data()); };
    return SavedTunnel{{wire::NetworkId{in.network.get()}, address(in.requester), in.id.get(),
                        in.transaction.get()},
                       {{in.link, address(in.source), address(in.destination), in.source_port.get(),
                         in.traffic_class},
                        in.vni.get(),
                        in.destination_port.get()}};
}

bool is_of_tunnel(const Record& record) {
    return wire::view<TunnelLayout>(record.data()).kind == kTunnelKind;
}

bool needs_tunnel(const Record& record) {
    return (wire::view<SavedLayout>(record.data()).flags & kTunnelled) != 0;
}

void attach(SavedConnection& saved, const std::optional<wire::Tunnel>& tunnel) {
    saved.tunnel = tunnel;
    saved.connection.vni = tunnel ? tunnel->vni : 0;
    if (!tunnel) saved.connection.port = kNoPort;
}

bool is_vacant(const Record& record) {
    const auto& in = wire::view<SavedLayout>(record.data());
    return SavedConnection::Kind{in.kind} == SavedConnection::Kind::none &&
           (in.flags & kRevoked) == 0;
}

Record encode(const Header& header) {
    HeaderLayout out{kMagic};
    out.version.set(header.version);
    out.records.set(header.records);
    return sealed(out);
}

std::optional<Header> decode_header(const Record& record) {
    const auto& in = wire::view<HeaderLayout>(record.data());
    if (!is_intact(record) || in.magic != kMagic) return std::nullopt;
    return Header{in.version.get(), in.records.get()};
}

}  // namespace rocegate::conntrack
