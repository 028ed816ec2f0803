#pragma once

// The common arrangements of a RoCE frame's headers, and for each the bits that identify a flow.
// Two frames that agree in those bits differ in nothing that the parser or the rules look at, but
// for their lengths and their opcode.

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "base/block.hpp"
#include "base/keyed_hash.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::wire {

/// With `InVxlan`, the tag is the outer one, and the outer packet is IPv4.
template <typename IpHeader, bool Tagged, bool InVxlan = false>
struct FlowLayout {
    using Ip = IpHeader;
    static constexpr bool kIsIpv6 = std::is_same_v<Ip, Ipv6>;
    static constexpr std::size_t kOuterIp = sizeof(Ethernet) + (Tagged ? sizeof(VlanTag) : 0);
    static constexpr std::size_t kLink = InVxlan ? kOuterIp + sizeof(Ipv4) + kVxlanBytes : 0;
    static constexpr std::size_t kIp = InVxlan ? kLink + sizeof(Ethernet) : kOuterIp;
    static constexpr std::size_t kBth = kIp + sizeof(Ip) + sizeof(Udp);
    static constexpr std::size_t kKeyEnd = kBth + offsetof(Bth, ack_request);
    static constexpr std::size_t kShortestFrame = kBth + sizeof(Bth) + kIcrcBytes;

    /// Untagged IPv4 fits into three blocks by passing over its length and its ID.
    static constexpr bool kIsPlain = kIp == sizeof(Ethernet) && !kIsIpv6;
    static constexpr std::size_t kBlocks =
        kIsPlain ? 3 : (kKeyEnd + sizeof(Block) - 1) / sizeof(Block);
    static constexpr std::size_t offset_of_block(std::size_t index) {
        if (index + 1 == kBlocks) return kKeyEnd - sizeof(Block);
        return kIsPlain && index == 1 ? kIp + offsetof(Ipv4, fragment) : index * sizeof(Block);
    }

    static constexpr auto kMask = [] {
        std::array<std::uint8_t, kKeyEnd> mask{};
        const auto set = [&](std::size_t first, std::size_t count, std::uint8_t bits = 0xff) {
            for (std::size_t i = first; i < first + count; ++i) mask[i] = bits;
        };
        const auto set_ipv4_and_ports = [&](std::size_t ip) {
            set(ip, 1);
            set(ip + offsetof(Ipv4, fragment), 1, 0x3f);
            set(ip + offsetof(Ipv4, fragment) + 1, 1);
            set(ip + offsetof(Ipv4, protocol), 1);
            set(ip + offsetof(Ipv4, source), 12);
        };
        set(0, kOuterIp);
        if (Tagged) set(sizeof(Ethernet), 1, 0x0f);  // without the priority
        if (InVxlan) {
            set_ipv4_and_ports(kOuterIp);
            set(kLink - sizeof(Vxlan) + offsetof(Vxlan, vni), 3);
            set(kLink, sizeof(Ethernet));
        }
        if (kIsIpv6) {
            set(kIp, 1, 0xf0);
            set(kIp + offsetof(Ipv6, next_header), 1);
            set(kIp + offsetof(Ipv6, source), 36);
        } else {
            set_ipv4_and_ports(kIp);
        }
        set(kBth + offsetof(Bth, flags), 1, 0x0f);
        set(kBth + offsetof(Bth, pkey), 2);
        set(kBth + offsetof(Bth, destination_qp), 3);
        return mask;
    }();

    [[gnu::always_inline]] static Block key_block(const std::uint8_t* frame, std::size_t index) {
        const std::size_t offset = offset_of_block(index);
        return load_block(frame + offset) & load_block(&kMask[offset]);
    }

    /// It takes in only two words, which tell most flows apart.
    [[gnu::always_inline]] static std::uint64_t hash(const KeyedHash& keyed,
                                                     const std::uint8_t* frame, std::uint8_t port) {
        const auto word = [&](std::size_t offset) {
            return load_raw<std::uint64_t>(frame + offset);
        };
        const std::size_t udp = kBth - sizeof(Udp);
        const std::uint64_t addresses =
            kIsIpv6 ? word(udp - 8) + std::rotl(word(udp - 24), 29) : word(udp - 8);
        std::uint64_t rest = word(kBth) & load_raw<std::uint64_t>(&kMask[kBth]);
        rest += load_raw<std::uint16_t>(frame + udp);
        if (Tagged) rest += std::rotl(word(8) & load_raw<std::uint64_t>(&kMask[8]), 16);
        if (InVxlan) rest += std::uint64_t{vni_before(frame + kLink)} << 16U;
        return keyed.upper(addresses, rest + port);
    }

    /// For a frame of at least kShortestFrame bytes whose key is that of a sound frame. Returns
    /// its IP length, or 0 if the parser would not take it.
    [[gnu::always_inline]] static std::size_t sound_length(const std::uint8_t* frame,
                                                           std::size_t size) {
        if constexpr (InVxlan) {
            const std::size_t outer = view<Ipv4>(frame + kOuterIp).total_length.get();
            if (kOuterIp + outer > size || kOuterIp + outer < kShortestFrame ||
                view<Udp>(frame + kLink - kVxlanBytes).length.get() != outer - sizeof(Ipv4))
                return 0;
            size = kOuterIp + outer;
        }
        const std::size_t length = kIsIpv6
                                       ? sizeof(Ipv6) + view<Ipv6>(frame + kIp).payload_length.get()
                                       : view<Ipv4>(frame + kIp).total_length.get();
        return detail::has_sound_lengths<Ip>(frame + kIp, length, size - kIp) ? length : 0;
    }

    /// Fills in all but `data`.
    [[gnu::always_inline]] static void describe(Frame& frame, std::size_t ip_length) {
        static constexpr Frame kShape{nullptr, kIp, kLink, kBth, 0, Frame::Kind::roce, kIsIpv6};
        // This takes one store, where assigning the fields takes five.
        store_raw(&frame.ip_offset, load_raw<std::uint64_t>(&kShape.ip_offset));
        static_assert(sizeof(Frame) == offsetof(Frame, ip_offset) + sizeof(std::uint64_t));
        frame.ip_length = static_cast<std::uint16_t>(ip_length);
    }
};

/// No two have the BTH at one offset.
using FlowLayouts =
    std::tuple<FlowLayout<Ipv4, false>, FlowLayout<Ipv4, true>, FlowLayout<Ipv6, false>,
               FlowLayout<Ipv6, true>, FlowLayout<Ipv4, false, true>, FlowLayout<Ipv4, true, true>>;

/// Calls `visit(layout)` with the layout that has its BTH there, if any.
template <typename Visit>
[[gnu::always_inline]] inline void visit_layout(std::size_t bth_offset, Visit visit) {
    std::apply([&](auto... each) { ((each.kBth == bth_offset ? visit(each) : void()), ...); },
               FlowLayouts());
}

/// Whether a RoCE frame has one of those layouts.
inline bool has_common_layout(const Frame& frame) {
    bool agrees = false;
    visit_layout(frame.bth_offset, [&]<typename Layout>(Layout) {
        agrees = frame.ip_offset == Layout::kIp && frame.link_offset == Layout::kLink;
    });
    return agrees;
}

}  // namespace rocegate::wire
