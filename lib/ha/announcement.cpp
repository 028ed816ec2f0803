#include "ha/announcement.hpp"

#include <algorithm>

#include "wire/builder.hpp"
#include "wire/group_frame.hpp"

namespace rocegate::ha {

using wire::Be16;
using wire::Be64;
using wire::bytes_of;

namespace {

enum Kind : std::uint8_t { kAnnouncement = 1, kMacAnnouncement = 2 };

struct Envelope {
    std::uint8_t kind;
    Be16 length;  // of what follows
    Key::Tag tag;
};

/// Every protocol version begins like this, so that each can keep out of another's way.
struct Sender {
    std::uint8_t state;
    std::uint8_t version_and_priority;  // four bits each
    std::uint8_t sync_state;
    std::uint8_t port;
    Be64 guid;
    Be64 run;
};

struct Body {
    Sender sender;
    Be64 sequence;
    Be64 in_step_with;
    Be64 successor;
    Be64 policy;
    wire::IpAddress::Bytes sync_address;
    Be16 sync_port;
    std::uint8_t echoes;
    std::uint8_t links_down;
    std::uint8_t reaches_etcd;
    Be64 term;
    conntrack::PackedVersion table;
};

struct EchoLayout {
    Be64 run;
    Be64 sequence;
};

void append(std::vector<std::uint8_t>& to, std::span<const std::uint8_t> bytes) {
    std::copy(bytes.begin(), bytes.end(), std::back_inserter(to));
}

std::vector<std::uint8_t> frame_from(const wire::Mac& source, wire::Be32 tag,
                                     std::span<const std::uint8_t> payload) {
    constexpr std::size_t kShortestFrame = 64;
    std::vector<std::uint8_t> frame;
    append(frame, wire::kGroupMac.bytes);
    append(frame, source.bytes);
    if (tag.get() != 0) append(frame, tag.bytes);
    append(frame, bytes_of(wire::big_endian(wire::kEtherGroup)));
    append(frame, payload);
    frame.resize(std::max(frame.size(), kShortestFrame));
    return frame;
}

/// Fills in what follows the sender's rank and state. Returns whether it is well formed.
bool read_body(std::span<const std::uint8_t> body, Announcement& out) {
    if (body.size() < sizeof(Body)) return false;
    const auto& in = wire::view<Body>(body.data());
    if (body.size() != sizeof in + in.echoes * sizeof(EchoLayout) ||
        in.echoes > Announcement::kMostEchoes ||
        in.sender.sync_state > static_cast<int>(SyncState::live)) {
        return false;
    }
    out = {.rank = out.rank,
           .state = out.state,
           .sync_state = SyncState{in.sender.sync_state},
           .sequence = in.sequence.get(),
           .in_step_with = in.in_step_with.get(),
           .successor = in.successor.get(),
           .table = in.table.get(),
           .term = in.term.get(),
           .reaches_etcd = in.reaches_etcd != 0,
           .sync = {wire::IpAddress::from_v6(in.sync_address.data()), in.sync_port.get()},
           .policy = in.policy.get(),
           .port = in.sender.port,
           .links_down = in.links_down};
    for (std::size_t i = 0; i < in.echoes; ++i) {
        const auto& echo = wire::view<EchoLayout>(&body[sizeof in + i * sizeof(EchoLayout)]);
        out.echoes[i] = {echo.run.get(), echo.sequence.get()};
    }
    return true;
}

}  // namespace

std::vector<std::uint8_t> build(const Announcement& announcement, const Key& key,
                                std::uint16_t vlan) {
    using wire::big_endian;
    const Rank& rank = announcement.rank;
    const auto echoes = std::ranges::find(announcement.echoes, Run{0}, &Echo::run);
    std::vector<std::uint8_t> body;
    const Sender sender{static_cast<std::uint8_t>(announcement.state),
                        static_cast<std::uint8_t>(kProtocolVersion << 4U | rank.priority),
                        static_cast<std::uint8_t>(announcement.sync_state),
                        announcement.port,
                        big_endian(rank.guid.value),
                        big_endian(rank.run)};
    append(body,
           bytes_of(Body{
               sender, big_endian(announcement.sequence), big_endian(announcement.in_step_with),
               big_endian(announcement.successor), big_endian(announcement.policy),
               announcement.sync.address.bytes(), big_endian(announcement.sync.port),
               static_cast<std::uint8_t>(echoes - announcement.echoes.begin()),
               announcement.links_down, static_cast<std::uint8_t>(announcement.reaches_etcd),
               big_endian(announcement.term), conntrack::PackedVersion::of(announcement.table)}));
    for (const Echo& echo : std::span(announcement.echoes.begin(), echoes))
        append(body, bytes_of(EchoLayout{big_endian(echo.run), big_endian(echo.sequence)}));

    std::vector<std::uint8_t> payload;
    append(payload,
           bytes_of(Envelope{kAnnouncement, big_endian(static_cast<std::uint16_t>(body.size())),
                             key.tag(body)}));
    append(payload, body);
    const auto run = big_endian(rank.run).bytes;
    // The tag has the highest priority, so that a switch under load drops data first.
    const std::uint32_t tag = std::uint32_t{wire::kEtherVlan} << 16U | 0xe000U | vlan;
    return frame_from({{0x02, run[0], run[1], run[2], run[3], announcement.port}},
                      big_endian(vlan == 0 ? 0 : tag), payload);
}

std::optional<ReceivedAnnouncement> parse_announcement(std::span<const std::uint8_t> frame,
                                                       const Key& key, std::uint8_t port) {
    const auto payload = wire::group_payload(frame);
    if (payload.size() < sizeof(Envelope)) return std::nullopt;
    const auto& envelope = wire::view<Envelope>(payload.data());
    const std::size_t length = envelope.length.get();
    if (envelope.kind != kAnnouncement || length > payload.size() - sizeof envelope ||
        length < sizeof(Sender)) {
        return std::nullopt;
    }
    const auto body = payload.subspan(sizeof envelope, length);
    const auto& sender = wire::view<Sender>(body.data());
    if (sender.state > static_cast<int>(State::master) || sender.run.get() == 0)
        return std::nullopt;
    const auto priority = static_cast<std::uint8_t>(sender.version_and_priority & kHighestPriority);
    ReceivedAnnouncement received{
        .announcement = {{priority, {sender.guid.get()}, sender.run.get()}, State{sender.state}},
        .port = port,
        .version = static_cast<std::uint8_t>(sender.version_and_priority >> 4U)};
    if (received.version != kProtocolVersion) return received;
    if (!read_body(body, received.announcement)) return std::nullopt;
    received.is_authentic = key.verify(envelope.tag, body);
    return received;
}

std::vector<std::uint8_t> build_mac_announcement(const MacEntry& host) {
    return frame_from(host.mac, host.tag, std::array<std::uint8_t, 1>{kMacAnnouncement});
}

}  // namespace rocegate::ha
