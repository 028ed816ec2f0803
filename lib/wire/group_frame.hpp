#pragma once

#include <span>

#include "wire/headers.hpp"

namespace rocegate::wire {

/// What redundant gateways send each other goes to a locally administered multicast address, under
/// IEEE 802's first experimental Ethertype.
inline constexpr Mac kGroupMac{{0x03, 'r', 'o', 'c', 'e', 'g'}};
inline constexpr std::uint16_t kEtherGroup = 0x88b5;

/// What follows the Ethertype of such a frame. Empty for any other frame.
inline std::span<const std::uint8_t> group_payload(std::span<const std::uint8_t> frame) {
    std::size_t offset = sizeof(Ethernet);
    if (frame.size() < offset + sizeof(VlanTag) ||
        view<Ethernet>(frame.data()).destination != kGroupMac) {
        return {};
    }
    std::uint16_t type = view<Ethernet>(frame.data()).type.get();
    if (type == kEtherVlan || type == kEtherQinQ) {
        type = view<VlanTag>(&frame[offset]).type.get();
        offset += sizeof(VlanTag);
    }
    return frame.subspan(type == kEtherGroup ? offset : frame.size());
}

}  // namespace rocegate::wire
