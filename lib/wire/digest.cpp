#include "wire/digest.hpp"

namespace rocegate::wire {

/// IEEE 802.3, annexes 31B and 31D. A time of 0 lets the traffic go again.
std::optional<Digest> Digest::of_pause(std::span<const std::uint8_t> bytes, Time now) {
    constexpr std::uint16_t kMacControl = 0x8808;
    constexpr std::uint16_t kPause = 0x0001;
    constexpr std::uint16_t kPriorityPause = 0x0101;
    constexpr unsigned kPriorities = 8;
    if (bytes.size() < sizeof(Ethernet) + (2 + kPriorities) * sizeof(Be16)) return std::nullopt;
    const auto& header = view<Ethernet>(bytes.data());
    if (header.type.get() != kMacControl) return std::nullopt;
    const auto word = [&](unsigned index) {
        return view<Be16>(&bytes[sizeof header + index * sizeof(Be16)]).get();
    };
    Digest pause{};  // its payload_size is the longest time that it asks for, in quanta
    if (word(0) == kPause && word(1) != 0) {
        pause.detail = kWholeLink;
        pause.payload_size = word(1);
    }
    for (unsigned priority = 0; word(0) == kPriorityPause && priority < kPriorities; ++priority) {
        if (word(2 + priority) == 0 || (word(1) & 1U << priority) == 0) continue;
        pause.detail |= 1U << priority;
        pause.payload_size = std::max(pause.payload_size, word(2 + priority));
    }
    if (pause.detail == 0) return std::nullopt;
    pause.flags = kIsPause;
    pause.time = now;
    pause.source_mac = header.source;
    return pause;
}

}  // namespace rocegate::wire
