#pragma once

// What any router checks in an IP header, whatever the policy says.

#include "wire/checksum.hpp"
#include "wire/frame.hpp"
#include "wire/verdict.hpp"

namespace rocegate::forward {

inline std::uint8_t hops_left(const wire::Frame& frame) {
    return frame.ipv6 ? wire::view<wire::Ipv6>(frame.ip()).hop_limit
                      : wire::view<wire::Ipv4>(frame.ip()).ttl;
}

inline std::size_t ip_length_of(const wire::Frame& frame) {
    return frame.ipv6 ? sizeof(wire::Ipv6) + wire::view<wire::Ipv6>(frame.ip()).payload_length.get()
                      : wire::view<wire::Ipv4>(frame.ip()).total_length.get();
}

/// RFC 1812, 5.2.2. The parser has checked this for RoCE and for its tunnels.
inline Verdict check_ip_length(const wire::Frame& frame, std::size_t size) {
    if (frame.kind != wire::Frame::Kind::ip) return Verdict::forward;
    if (frame.ipv6 && *frame.ip() >> 4U != 6) return Verdict::malformed;
    return frame.ip_offset + ip_length_of(frame) > size ? Verdict::truncated : Verdict::forward;
}

inline std::size_t ipv4_header_length(const std::uint8_t* ip) {
    return std::size_t{4} * (*ip & 0xfU);
}

/// Whether an IPv4 header has no options and the right checksum. A one's complement sum is the sum
/// modulo 0xffff, in either byte order and in words of any even size (RFC 1071).
inline bool is_sound_plain_ipv4(const std::uint8_t* ip) {
    const auto word = [&](std::size_t offset) -> std::uint64_t {
        return wire::load_raw<std::uint32_t>(ip + offset);
    };
    return *ip == wire::Ipv4::kPlain &&
           (word(0) + word(4) + word(8) + word(12) + word(16)) % 0xffff == 0;
}

/// RFC 1812, 5.2.2. `packet` has at least the 20 bytes of a plain header.
inline bool is_sound_ipv4(std::span<const std::uint8_t> packet) {
    const std::size_t length = ipv4_header_length(packet.data());
    return packet[0] >> 4U == 4 && length >= sizeof(wire::Ipv4) && length <= packet.size() &&
           length <= wire::view<wire::Ipv4>(packet.data()).total_length.get() &&
           wire::ones_sum(packet.first(length)) == 0xffff;
}

/// :: or 0.0.0.0.
inline bool is_unspecified(const wire::IpAddress& address) {
    return address.is_v4() ? address.v4() == 0 : address.is_unspecified();
}

inline bool is_limited_broadcast(const wire::IpAddress& address) {
    return address.is_v4() && address.v4() == UINT32_MAX;
}

/// fe80::/10 or 169.254.0.0/16, which never leave their link (RFC 4291, 2.5.6, and RFC 3927, 7).
inline bool is_link_local(const wire::IpAddress& address) {
    return address.is_v4() ? be32toh(address.v4()) >> 16U == 0xa9fe : address.is_ipv6_link_local();
}

/// RFC 1812, 5.3.7, and RFC 4291, 2.5: no single host on a wire has such an address. `ipv6` is the
/// header's family, so that an IPv4-mapped address in an IPv6 header counts too.
inline bool is_martian(const wire::IpAddress& address, bool ipv6) {
    if (address.is_multicast()) return true;
    if (ipv6) return address.high() == 0;
    const std::uint32_t first = be32toh(address.v4()) >> 24U;
    return first == 0 || first == 127 || address.v4() == UINT32_MAX;
}

/// Whether a packet from or to this address may be forwarded.
inline bool may_transit(const wire::IpAddress& address, bool ipv6) {
    return !is_martian(address, ipv6) && !is_link_local(address);
}

}  // namespace rocegate::forward
