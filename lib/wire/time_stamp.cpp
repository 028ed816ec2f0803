#include "wire/time_stamp.hpp"

#include <cstring>

#include "wire/parser.hpp"

namespace rocegate::wire {

namespace {

/// Arista's header has a subtype and a version before the time. The version's middle digit gives
/// the time's width, and the others tell the clock and the chip.
std::size_t size_of_arista_header(std::span<const std::uint8_t> header) {
    constexpr std::uint16_t kTimeStamp = 1;
    constexpr std::size_t kBeforeTime = 3 * sizeof(Be16);
    if (header.size() < kBeforeTime || view<Be16>(&header[2]).get() != kTimeStamp) return 0;
    switch (view<Be16>(&header[4]).get() & ~0x0101U) {
    case 0x10: return kBeforeTime + 8;
    case 0x20: return kBeforeTime + 6;
    default: return 0;
    }
}

/// `header` begins with an Ethertype. The size is 0 unless that is a known time stamp's.
std::size_t size_of_time_stamp(std::span<const std::uint8_t> header) {
    constexpr std::uint16_t kCisco = 0x8988;
    constexpr std::uint16_t kArista = 0xd28b;
    switch (view<Be16>(header.data()).get()) {
    case kCisco: return sizeof(Be16) + 6;
    case kArista: return size_of_arista_header(header);
    default: return 0;
    }
}

struct StampPlace {
    std::size_t offset = 0;
    std::size_t size = 0;  // 0 if there is no time stamp
};

StampPlace find_time_stamp(std::span<const std::uint8_t> frame) {
    std::size_t at = offsetof(Ethernet, type);
    for (; at + sizeof(Be16) <= frame.size(); at += sizeof(VlanTag)) {
        if (detail::is_vlan_tag(view<Be16>(&frame[at]).get())) continue;
        const std::size_t size = size_of_time_stamp(frame.subspan(at));
        return {at, at + size + sizeof(Be16) <= frame.size() ? size : 0};
    }
    return {};
}

}  // namespace

bool has_time_stamp(std::span<const std::uint8_t> frame) {
    return find_time_stamp(frame).size != 0;
}

std::size_t strip_time_stamps(std::span<std::uint8_t> frame) {
    constexpr unsigned kMostStamps = 8;  // each switch on the way may add its own
    std::size_t start = 0;
    for (unsigned i = 0; i < kMostStamps; ++i) {
        const StampPlace stamp = find_time_stamp(frame.subspan(start));
        if (stamp.size == 0) break;
        std::memmove(&frame[start + stamp.size], &frame[start], stamp.offset);
        start += stamp.size;
    }
    return start;
}

}  // namespace rocegate::wire
