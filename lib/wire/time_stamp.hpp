#pragma once

#include <cstdint>
#include <span>

namespace rocegate::wire {

/// Whether strip_time_stamps() would change the frame.
bool has_time_stamp(std::span<const std::uint8_t> frame);

/// Removes the headers in which switches put their time stamps: Cisco's ttag (Ethertype 0x8988) and
/// Arista's (0xd28b). They may stand before, between or behind VLAN tags. The MACs and tags are
/// moved up to the packet, and the result is where the frame now begins.
std::size_t strip_time_stamps(std::span<std::uint8_t> frame);

}  // namespace rocegate::wire
