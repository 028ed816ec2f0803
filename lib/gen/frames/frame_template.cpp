#include "gen/frames/frame_template.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "wire/checksum.hpp"
#include "wire/icrc.hpp"

namespace rocegate::gen {

namespace {

constexpr std::size_t kPsnBytes = 4;  // with the AckReq byte

/// Where the two addresses lie in the IP header.
std::pair<std::size_t, std::size_t> addresses_in(bool ipv6) {
    return ipv6 ? std::pair{offsetof(wire::Ipv6, source), sizeof(wire::Ipv6)}
                : std::pair{offsetof(wire::Ipv4, source), sizeof(wire::Ipv4)};
}

TemplateId next_template_id() {
    static std::atomic<TemplateId> made = 0;
    return ++made << 8U;
}

}  // namespace

HeaderTemplate::HeaderTemplate(const wire::Path& path) : traffic_class_(path.traffic_class) {
    std::array<std::uint8_t, 128> whole{};
    const wire::Frame frame = build(path, {}, whole.data());
    ip_offset_ = static_cast<std::uint8_t>(frame.ip_offset);
    udp_offset_ = static_cast<std::uint8_t>(frame.bth_offset - sizeof(wire::Udp));
    ipv6_ = frame.ipv6;
    std::copy_n(whole.begin(), frame.bth_offset, bytes_.begin());
    if (ipv6_) return;
    auto ip = wire::view<wire::Ipv4>(frame.ip());
    ip.total_length.set(0);
    ip.checksum.set(0);
    checksum_without_length_ = wire::ones_sum(wire::bytes_of(ip));
}

std::uint32_t HeaderTemplate::partial_icrc(std::uint16_t udp_source_port, wire::Qpn qpn) const {
    const auto [first, end] = addresses_in(ipv6_);
    std::array<std::uint8_t, sizeof(wire::Ipv6) + sizeof(wire::Udp) + sizeof(wire::Bth)> varying{};
    std::copy(&bytes_[ip_offset_ + first], &bytes_[ip_offset_ + end], &varying[first]);
    wire::edit<wire::Udp>(&varying[end]).source_port.set(udp_source_port);
    wire::edit<wire::Bth>(&varying[end + sizeof(wire::Udp)]).destination_qp.set(number(qpn));
    return wire::crc_register(
        0, std::span(varying).first(end + sizeof(wire::Udp) + sizeof(wire::Bth) - kPsnBytes));
}

PayloadTemplate::PayloadTemplate(wire::Packet packet)
    : id_(next_template_id()),
      ack_request_(std::exchange(packet.ack_request, false) ? kAckRequest : 0) {
    for (const bool ipv6 : {false, true}) {
        const wire::IpAddress zero = *wire::IpAddress::parse(ipv6 ? "::" : "0.0.0.0");
        const wire::Path blank{{}, zero, zero, 0};
        std::vector<std::uint8_t> whole(frame_size(blank, packet));
        const wire::Frame frame = build(blank, packet, whole.data());
        icrc_[ipv6 ? 1 : 0] = found_icrc(frame);
        bytes_.assign(frame.data + frame.bth_offset, frame.icrc());
        udp_length_ = frame.udp().length.get();
    }
    std::copy_n(bytes_.begin(), std::min(bytes_.size(), first_bytes_.size()), first_bytes_.begin());
    const std::vector<std::uint8_t> zeros(bytes_.size() - sizeof(wire::Bth) + kPsnBytes);
    for (unsigned byte = 0; byte < to_end_.size(); ++byte) {
        for (std::uint32_t value = 1; value < 256; ++value) {
            const std::uint32_t top = std::bit_floor(value);
            to_end_[byte][value] = value == top ? wire::crc_register(value << (8 * byte), zeros)
                                                : to_end_[byte][top] ^ to_end_[byte][value - top];
        }
    }
}

}  // namespace rocegate::gen
