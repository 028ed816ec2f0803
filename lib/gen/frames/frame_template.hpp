#pragma once

// Templates that write a frame in a few nanoseconds. The header template depends on the two hosts,
// and the payload template on the opcode and length. The CRC is linear, so the ICRC is the XOR of
// precomputed partial CRCs, and the frame need not be read.

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "gen/frames/descriptor.hpp"
#include "wire/builder.hpp"

namespace rocegate::gen {

/// The headers from Ethernet to UDP, for one direction between two hosts.
class HeaderTemplate {
public:
    explicit HeaderTemplate(const wire::Path& path);

    /// The partial CRC of the addresses, the UDP source port and the QP number.
    std::uint32_t partial_icrc(std::uint16_t udp_source_port, wire::Qpn qpn) const;

    std::uint8_t traffic_class() const { return traffic_class_; }

private:
    friend class PayloadTemplate;

    std::array<std::uint8_t, 80> bytes_{};
    std::uint8_t ip_offset_;
    std::uint8_t udp_offset_;
    bool ipv6_;
    std::uint8_t traffic_class_;
    std::uint32_t checksum_without_length_ = 0;
};

/// The header fields that differ from one QP to the next.
struct QpFields {
    wire::Qpn qpn{};
    std::uint32_t partial_icrc = 0;
    std::uint16_t udp_source_port = 0;
};

/// Everything from the BTH to the ICRC.
class PayloadTemplate {
public:
    explicit PayloadTemplate(wire::Packet packet);

    /// The BTH's AckReq bit, which a caller may OR into the PSN.
    static constexpr std::uint32_t kAckRequest = std::uint32_t{wire::Bth::kAckRequest} << 24U;

    std::uint32_t icrc(bool ipv6, const QpFields& fields, std::uint32_t psn) const {
        const std::uint32_t varying = fields.partial_icrc ^ __builtin_bswap32(ack_request_ | psn);
        return icrc_[ipv6 ? 1 : 0] ^ to_end_[0][varying & 0xffU] ^
               to_end_[1][varying >> 8U & 0xffU] ^ to_end_[2][varying >> 16U & 0xffU] ^
               to_end_[3][varying >> 24U];
    }

    /// The buffer needs room for the frame, and for at least 192 bytes. A payload that it already
    /// holds is not written again.
    [[gnu::always_inline]] FrameDescriptor write(const HeaderTemplate& header,
                                                 const QpFields& fields, std::uint32_t psn,
                                                 Buffer buffer, std::uint8_t port) const {
        std::uint8_t* out = buffer.data;
        std::memcpy(out, header.bytes_.data(), header.bytes_.size());
        std::uint8_t* ip = out + header.ip_offset_;
        if (header.ipv6_) {
            wire::edit<wire::Ipv6>(ip).payload_length.set(udp_length_);
        } else {
            const std::uint32_t length = udp_length_ + std::uint32_t{sizeof(wire::Ipv4)};
            const std::uint32_t sum = header.checksum_without_length_ + length;
            wire::edit<wire::Ipv4>(ip).total_length.set(static_cast<std::uint16_t>(length));
            wire::edit<wire::Ipv4>(ip).checksum.set(
                static_cast<std::uint16_t>(~(sum + (sum >> 16U))));
        }
        auto& udp = wire::edit<wire::Udp>(out + header.udp_offset_);
        udp.source_port.set(fields.udp_source_port);
        udp.length.set(udp_length_);

        std::uint8_t* bth = out + header.udp_offset_ + sizeof udp;
        // The compiler inlines a copy of fixed size.
        if (bytes_.size() <= kShortTemplate) {
            std::memcpy(bth, first_bytes_.data(), kShortTemplate);
        } else if (const TemplateId own = id_ | header.udp_offset_;
                   std::exchange(buffer.template_id, own) == own) {
            std::memcpy(bth, first_bytes_.data(), first_bytes_.size());
        } else {
            std::memcpy(bth, bytes_.data(), bytes_.size());
        }
        wire::edit<wire::Be32>(bth + 4).set(number(fields.qpn));
        wire::edit<wire::Be32>(bth + 8).set(ack_request_ | psn);
        wire::store_raw(bth + bytes_.size(), htole32(icrc(header.ipv6_, fields, psn)));
        return {header.udp_offset_ + std::uint32_t{udp_length_}, port, FrameDescriptor::Kind::data,
                buffer.template_id};
    }

private:
    static constexpr std::size_t kShortTemplate = 32;

    std::vector<std::uint8_t> bytes_;
    /// The start of `bytes_`. It is always copied, because a short frame may have overwritten that
    /// part of a buffer without changing the buffer's template ID.
    std::array<std::uint8_t, 96> first_bytes_{};
    TemplateId id_;  // unique, and with its low byte left for the offset
    std::uint16_t udp_length_ = 0;
    std::uint32_t ack_request_;
    /// The ICRC for IPv4 and for IPv6, with the addresses, the QP fields and the PSN set to zero.
    std::array<std::uint32_t, 2> icrc_{};
    /// Lookup tables that advance a CRC from the PSN's position to the end of the frame. There is
    /// one for each byte of the CRC.
    std::array<std::array<std::uint32_t, 256>, 4> to_end_{};
};

}  // namespace rocegate::gen
