#pragma once

// Templates that write a frame in a few nanoseconds. A frame is a Head, which depends on the two
// hosts, and a Body, which depends on the opcode and length. The CRC is linear, so the ICRC is
// combined from a precomputed share of each, without reading the frame.

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "gen/frames/emitted.hpp"
#include "wire/builder.hpp"

namespace rocegate::gen {

/// The headers from Ethernet to UDP, for one direction between two hosts.
class Head {
public:
    explicit Head(const wire::Path& path);

    /// What the addresses, the UDP source port and the QP add to the ICRC.
    std::uint32_t share_of(std::uint16_t udp_source_port, wire::Qpn qpn) const;

    std::uint8_t traffic_class() const { return traffic_class_; }

private:
    friend class Body;

    std::array<std::uint8_t, 80> bytes_{};
    std::uint8_t ip_offset_;
    std::uint8_t udp_offset_;
    bool ipv6_;
    std::uint8_t traffic_class_;
    std::uint32_t checksum_without_length_ = 0;
};

/// What differs from one QP to the next.
struct Label {
    wire::Qpn qpn{};
    std::uint32_t icrc_share = 0;
    std::uint16_t udp_source_port = 0;
};

/// Everything from the BTH to the ICRC.
class Body {
public:
    explicit Body(wire::Packet packet);

    /// Added to a PSN, it asks for an acknowledgement.
    static constexpr std::uint32_t kAckRequest = std::uint32_t{wire::Bth::kAckRequest} << 24U;

    std::uint32_t icrc(bool ipv6, const Label& label, std::uint32_t psn) const {
        const std::uint32_t varying = label.icrc_share ^ __builtin_bswap32(ack_request_ | psn);
        return icrc_[ipv6 ? 1 : 0] ^ to_end_[0][varying & 0xffU] ^
               to_end_[1][varying >> 8U & 0xffU] ^ to_end_[2][varying >> 16U & 0xffU] ^
               to_end_[3][varying >> 24U];
    }

    /// The buffer needs room for the frame, and for at least 192 bytes. A payload that it already
    /// holds is not written again.
    [[gnu::always_inline]] Emitted write(const Head& head, const Label& label, std::uint32_t psn,
                                         Buffer buffer, std::uint8_t port) const {
        std::uint8_t* out = buffer.data;
        std::memcpy(out, head.bytes_.data(), head.bytes_.size());
        std::uint8_t* ip = out + head.ip_offset_;
        if (head.ipv6_) {
            wire::edit<wire::Ipv6>(ip).payload_length.set(udp_length_);
        } else {
            const std::uint32_t length = udp_length_ + std::uint32_t{sizeof(wire::Ipv4)};
            const std::uint32_t sum = head.checksum_without_length_ + length;
            wire::edit<wire::Ipv4>(ip).total_length.set(static_cast<std::uint16_t>(length));
            wire::edit<wire::Ipv4>(ip).checksum.set(
                static_cast<std::uint16_t>(~(sum + (sum >> 16U))));
        }
        auto& udp = wire::edit<wire::Udp>(out + head.udp_offset_);
        udp.source_port.set(label.udp_source_port);
        udp.length.set(udp_length_);

        std::uint8_t* bth = out + head.udp_offset_ + sizeof udp;
        // The compiler inlines a copy of fixed size.
        if (bytes_.size() <= kShortBody) {
            std::memcpy(bth, first_bytes_.data(), kShortBody);
        } else if (const Imprint own = serial_ | head.udp_offset_;
                   std::exchange(buffer.imprint, own) == own) {
            std::memcpy(bth, first_bytes_.data(), first_bytes_.size());
        } else {
            std::memcpy(bth, bytes_.data(), bytes_.size());
        }
        wire::edit<wire::Be32>(bth + 4).set(number(label.qpn));
        wire::edit<wire::Be32>(bth + 8).set(ack_request_ | psn);
        wire::store_raw(bth + bytes_.size(), htole32(icrc(head.ipv6_, label, psn)));
        return {head.udp_offset_ + std::uint32_t{udp_length_}, port, Emitted::Kind::data,
                buffer.imprint};
    }

private:
    static constexpr std::size_t kShortBody = 32;

    std::vector<std::uint8_t> bytes_;
    /// They cover all that a frame with a short body may have overwritten in the meantime.
    std::array<std::uint8_t, 96> first_bytes_{};
    Imprint serial_;  // unique, and with its low byte left for the offset
    std::uint16_t udp_length_ = 0;
    std::uint32_t ack_request_;
    std::array<std::uint32_t, 2> icrc_{};  // by family, with all that varies set to zero
    /// Carries a CRC register from the PSN to the end of the frame, a byte at a time.
    std::array<std::array<std::uint32_t, 256>, 4> to_end_{};
};

}  // namespace rocegate::gen
