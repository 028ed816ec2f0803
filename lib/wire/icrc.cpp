#include "wire/icrc.hpp"

#include <algorithm>

namespace rocegate::wire {

std::uint32_t expected_icrc(const Frame& frame) {
    std::array<std::uint8_t, sizeof(Ipv6) + sizeof(Udp) + sizeof(Bth)> headers;
    const auto* headers_end = std::copy(frame.ip(), frame.extension(), headers.begin());
    Frame copy = frame;
    copy.data = headers.data();
    copy.ip_offset = 0;
    copy.bth_offset = static_cast<std::uint16_t>(frame.bth_offset - frame.ip_offset);
    IcrcMask().apply(copy);
    const auto crc = crc32_gzip_refl(kIcrcSeed, headers.data(), headers_end - headers.data());
    return crc32_gzip_refl(crc, frame.extension(), frame.icrc() - frame.extension());
}

}  // namespace rocegate::wire
