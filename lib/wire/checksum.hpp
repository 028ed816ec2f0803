#pragma once

#include <cstdint>
#include <span>

#include "wire/endian.hpp"

namespace rocegate::wire {

/// The one's complement sum of RFC 1071, over an even number of bytes.
inline std::uint16_t ones_sum(std::span<const std::uint8_t> bytes, std::uint32_t sum = 0) {
    for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) sum += view<Be16>(&bytes[i]).get();
    sum = (sum & 0xffffU) + (sum >> 16U);
    return static_cast<std::uint16_t>(sum + (sum >> 16U));
}

}  // namespace rocegate::wire
