#pragma once

// Builds frames that are not RoCE.

#include <netinet/in.h>

#include "test/unit/support/hosts.hpp"

namespace rocegate::test {

inline Bytes operator+(Bytes front, const Bytes& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

inline Bytes be16(std::size_t value) {
    return {static_cast<std::uint8_t>(value >> 8U), static_cast<std::uint8_t>(value)};
}

inline Bytes ether(unsigned type, const Bytes& payload) {
    return Bytes(12, 2) + be16(type) + payload;
}

inline Bytes ip_frame(const char* from, const char* to, std::uint8_t protocol,
                      const Bytes& payload) {
    const bool ipv6 = std::string_view(from).find(':') != std::string_view::npos;
    const auto address = [&](const char* text) {
        const auto bytes = ip(text).bytes();
        return Bytes(bytes.begin() + (ipv6 ? 0 : 12), bytes.end());
    };
    const Bytes start =
        ipv6 ? Bytes{0x60, 0, 0, 0} + be16(payload.size()) + Bytes{protocol, 1}
             : Bytes{0x45, 0} + be16(20 + payload.size()) + Bytes{0, 0, 0, 0, 1, protocol, 0, 0};
    return ether(ipv6 ? 0x86dd : 0x0800, start + address(from) + address(to) + payload);
}

inline Bytes udp_frame(const char* from, const char* to, unsigned port,
                       const Bytes& payload = Bytes(24), unsigned source_port = 50000) {
    return ip_frame(from, to, IPPROTO_UDP,
                    be16(source_port) + be16(port) + be16(8 + payload.size()) + be16(0) + payload);
}

inline constexpr std::uint8_t kSyn = 0x02;
inline constexpr std::uint8_t kSynAck = 0x12;

inline Bytes tcp_frame(const char* from, const char* to, unsigned source_port, unsigned port,
                       std::uint8_t flags) {
    return ip_frame(from, to, IPPROTO_TCP,
                    be16(source_port) + be16(port) + Bytes(8) + Bytes{0x50, flags} + Bytes(6));
}

inline Bytes tagged(unsigned vlan, Bytes frame) {
    const Bytes tag = be16(0x8100) + be16(vlan);
    frame.insert(frame.begin() + 12, tag.begin(), tag.end());
    return frame;
}

inline Bytes patched(Bytes frame, std::size_t at, std::uint8_t value) {
    frame.at(at) = value;
    return frame;
}

}  // namespace rocegate::test
