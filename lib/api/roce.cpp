#include "rocegate/roce.hpp"

#include <stdexcept>

#include "wire/builder.hpp"
#include "wire/icrc.hpp"
#include "wire/parser.hpp"

namespace rocegate::roce {

namespace {

std::optional<wire::Frame> roce_in(Bytes bytes) {
    wire::Frame frame;
    if (wire::parse(bytes, frame) != Verdict::forward || !frame.is_roce()) return std::nullopt;
    return frame;
}

std::optional<VlanTag> tag_of(const wire::Link& link, std::size_t depth) {
    if (depth >= link.tag_count) return std::nullopt;
    const std::uint32_t tag = link.tags[depth].get();
    return VlanTag{static_cast<std::uint16_t>(tag), static_cast<std::uint16_t>(tag >> 16U)};
}

Packet packet_of(const wire::Frame& frame) {
    const wire::Path path = wire::Path::of(frame);
    return {path.link.source.bytes,
            path.link.destination.bytes,
            tag_of(path.link, 0),
            tag_of(path.link, 1),
            path.source.bytes(),
            path.destination.bytes(),
            path.traffic_class,
            path.udp_source_port,
            frame.bth().opcode,
            frame.pkey().value(),
            number(frame.qpn()),
            frame.bth().psn.get(),
            (frame.bth().ack_request & wire::Bth::kAckRequest) != 0,
            {frame.extension(), frame.payload().data()},
            frame.payload()};
}

void require(bool holds, const char* complaint) {
    if (!holds) throw std::invalid_argument(complaint);
}

wire::Path path_of(const Packet& packet) {
    wire::Path path{{{packet.source_mac}, {packet.destination_mac}},
                    wire::IpAddress::from_v6(packet.source.data()),
                    wire::IpAddress::from_v6(packet.destination.data()),
                    packet.udp_source_port,
                    packet.traffic_class};
    require(path.source.is_v4() == path.destination.is_v4(), "the addresses' families differ");
    require(packet.vlan || !packet.inner_vlan, "an inner VLAN tag needs an outer one");
    for (const auto& tag : {packet.vlan, packet.inner_vlan}) {
        if (!tag) continue;
        require(wire::detail::is_vlan_tag(tag->type), "a VLAN tag has an unknown type");
        path.link.add_tag(tag->control, tag->type);
    }
    return path;
}

wire::Packet transport_of(const Packet& packet) {
    constexpr std::uint32_t kLargest24Bit = 0xffffff;
    constexpr std::size_t kLongestPayload = 65000;
    require(packet.destination_qp != 0 && packet.destination_qp <= kLargest24Bit,
            "the destination QP must be from 1 to 0xffffff");
    require(packet.psn <= kLargest24Bit, "the PSN has more than 24 bits");
    require(packet.extension.size() <= wire::kOpcodes[packet.opcode].extension_bytes,
            "the extension is longer than the opcode's headers");
    require(packet.payload.size() <= kLongestPayload, "the payload is over 65,000 bytes");
    return {packet.opcode,      wire::Qpn{packet.destination_qp},
            packet.psn,         wire::PKey(packet.pkey),
            packet.ack_request, packet.extension,
            packet.payload};
}

}  // namespace

std::optional<Gid> parse_gid(std::string_view text) {
    const auto address = wire::IpAddress::parse(text);
    return address ? std::optional(address->bytes()) : std::nullopt;
}

Parsed parse(Bytes frame) noexcept {
    wire::Frame found;
    switch (wire::parse(frame, found)) {
    case Verdict::forward: return found.is_roce() ? Parsed{Form::roce, packet_of(found)} : Parsed{};
    case Verdict::rocev1: return {Form::rocev1};
    case Verdict::truncated: return {Form::truncated};
    default: return {Form::malformed};
    }
}

std::size_t build(const Packet& packet, std::span<std::uint8_t> room) {
    const wire::Path path = path_of(packet);
    const wire::Packet transport = transport_of(packet);
    const std::size_t size = frame_size(path, transport);
    require(size <= room.size(), "the frame does not fit");
    wire::build(path, transport, room.data());
    return size;
}

std::vector<std::uint8_t> build(const Packet& packet) {
    return wire::build(path_of(packet), transport_of(packet));
}

std::optional<std::uint32_t> compute_icrc(Bytes frame) noexcept {
    const auto found = roce_in(frame);
    return found ? std::optional(expected_icrc(*found)) : std::nullopt;
}

bool verify_icrc(Bytes frame) noexcept {
    const auto found = roce_in(frame);
    return found && has_good_icrc(*found);
}

bool update_icrc(std::span<std::uint8_t> frame) noexcept {
    const auto found = roce_in(frame);
    if (found) wire::store_raw(&frame[found->icrc() - found->data], htole32(expected_icrc(*found)));
    return found.has_value();
}

bool pkeys_match(std::uint16_t one, std::uint16_t other) noexcept {
    return wire::PKey(one).matches(wire::PKey(other));
}

std::optional<std::size_t> pkey_index(std::span<const std::uint16_t> table,
                                      std::uint16_t key) noexcept {
    return wire::pkey_index(table, wire::PKey(key));
}

}  // namespace rocegate::roce
