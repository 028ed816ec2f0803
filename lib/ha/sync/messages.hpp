#pragma once

// The messages between a member and its master. Each is the protocol version, a header and a series
// of lists. Each list is a count and that many items.

#include "base/error.hpp"
#include "conntrack/merge.hpp"
#include "control/remote_punts.hpp"
#include "ha/group_record.hpp"

namespace rocegate::ha {

/// A DREQ that the master has made, and that a member is to send by its own link.
struct RelayedFrame {
    static RelayedFrame of(const conntrack::OutgoingFrame& frame);
    conntrack::OutgoingFrame get() const;

    using Numbers = std::array<wire::Be16, 8>;  // each one more than its value, and 0 for none

    std::uint8_t port;
    std::uint8_t is_relay;
    Numbers receivers_ports;
    Numbers receivers_vlans;
    wire::Be16 size;
    decltype(datapath::PuntedPacket::head) bytes;
};

struct MemberMessage {
    struct Header {
        /// The first message of a link names the member, and asks for the whole table.
        bool is_hello() const { return run.get() != 0; }

        wire::Be64 run;
        wire::Be64 guid;
        wire::IpAddress::Bytes address;
        wire::Be16 port;
        wire::Be64 master;  // the run that it means to follow
        wire::Be64 term;
        conntrack::PackedVersion table;
        std::uint8_t acknowledges;   // the batch that was last sent
        std::uint8_t has_handed_in;  // all that the master lacked
        std::uint8_t can_send;       // it forwards, and its links are up
    } header{};
    std::vector<conntrack::Tombstone> tombstones;
    std::vector<conntrack::Offer> offers;
    std::vector<control::RemotePunt> punts;
    std::vector<wire::Be32> used_records;  // by the master's IDs
    std::vector<MacEntry> hosts;

    auto lists() { return std::tie(tombstones, offers, punts, used_records, hosts); }
};

struct MasterMessage {
    struct Header {
        std::uint8_t is_batch;    // it is to be acknowledged, and no other batch comes before that
        std::uint8_t is_all;      // with it the member has all that the master has
        std::uint8_t has_merged;  // and that includes what the member handed in
        std::uint8_t is_in_set;   // etcd says that the member is in step
        std::uint8_t is_stalled;  // the master cannot confirm anything
        conntrack::PackedVersion table;
    } header{};
    std::vector<conntrack::Tombstone> tombstones;
    std::vector<conntrack::Update> updates;
    std::vector<MacEntry> hosts;
    std::vector<control::PuntAnswer> answers;
    std::vector<RelayedFrame> frames;

    auto lists() { return std::tie(tombstones, updates, hosts, answers, frames); }
};

// Limits of one message.
inline constexpr std::size_t kMostTombstones = 2048;
inline constexpr std::size_t kMostHosts = 4096;

template <typename Message>
std::vector<std::uint8_t> encode_message(Message&& message) {
    std::vector<std::uint8_t> bytes{kProtocolVersion};
    const auto append = [&](const void* first, std::size_t size) {
        const auto* begin = static_cast<const std::uint8_t*>(first);
        bytes.insert(bytes.end(), begin, begin + size);
    };
    const auto add = [&](const auto& list) {
        const auto count = wire::big_endian(static_cast<std::uint32_t>(list.size()));
        append(&count, sizeof count);
        append(list.data(), std::span(list).size_bytes());
    };
    append(&message.header, sizeof message.header);
    std::apply([&](const auto&... lists) { (add(lists), ...); }, message.lists());
    return bytes;
}

/// Throws InputError.
template <typename Message>
Message decode_message(std::span<const std::uint8_t> bytes) {
    const auto take = [&](std::size_t size) {
        if (size > bytes.size()) throw InputError("a message is too short");
        return std::exchange(bytes, bytes.subspan(size)).data();
    };
    const auto read = [&]<typename Item>(std::vector<Item>& list) {
        static_assert(alignof(Item) == 1);
        const std::size_t count = wire::view<wire::Be32>(take(sizeof(wire::Be32))).get();
        const auto* items = reinterpret_cast<const Item*>(take(count * sizeof(Item)));
        list.assign(items, items + count);
    };
    if (const std::uint8_t version = *take(1); version != kProtocolVersion) {
        throw InputError("the other member has protocol version {}, and this one has {}", version,
                         kProtocolVersion);
    }
    Message message;
    message.header = wire::view<typename Message::Header>(take(sizeof message.header));
    std::apply([&](auto&... lists) { (read(lists), ...); }, message.lists());
    if (!bytes.empty()) throw InputError("a message is too long");
    return message;
}

}  // namespace rocegate::ha
