#pragma once

// The invariant CRC (CA17-22): CRC-32 from the IP header to the pad, behind eight 0xFF bytes and
// with the fields that routers may change forced to one. It travels least significant byte first.
//
// Nothing here copies or masks those fields. The CRC is linear, so forcing a byte at a fixed
// offset has the same effect as a certain change of the seed, and one call of ISA-L over the
// frame as it lies does the rest.

#include <isa-l/crc.h>

#include <array>
#include <cstdint>
#include <span>

#include "wire/frame.hpp"

namespace rocegate::wire {

/// The CRC of the eight 0xFF bytes, and also of any packet together with its correct ICRC.
inline constexpr std::uint32_t kIcrcResidue = 0x2144df1c;

namespace detail {

/// By a byte's value, the change of seed that stands for forcing its variant bits to one.
template <std::size_t Offset, std::uint8_t Variant = 0xff>
inline constexpr auto kSeedChange = [] {
    constexpr std::uint32_t kPolynomial = 0xedb88320;
    std::array<std::uint32_t, 256> changes{};
    for (unsigned bit = 1; bit < changes.size(); bit <<= 1U) {
        // Runs the register backwards, from that byte to the start.
        std::uint32_t change = bit & Variant;
        for (std::size_t step = 0; step < 8 * Offset; ++step) {
            change = change >> 31U != 0 ? (change ^ kPolynomial) << 1U | 1U : change << 1U;
        }
        for (unsigned value = 0; value < changes.size(); ++value) {
            if ((value & bit) == 0) changes[value] ^= change;
        }
    }
    return changes;
}();

template <std::size_t... Offsets>
std::uint32_t seed_change(const std::uint8_t* ip) {
    return (kSeedChange<Offsets>[ip[Offsets]] ^ ...);
}

}  // namespace detail

/// The seed for a RoCE frame's ICRC.
inline std::uint32_t icrc_seed(const Frame& frame) {
    const std::uint8_t* ip = frame.ip();
    // Traffic class, flow label, hop limit or TTL, the checksums, and the BTH's congestion byte.
    if (!frame.ipv6) return kIcrcResidue ^ detail::seed_change<1, 8, 10, 11, 26, 27, 32>(ip);
    return kIcrcResidue ^ detail::kSeedChange<0, 0x0f>[ip[0]] ^
           detail::seed_change<1, 2, 3, 7, 46, 47, 52>(ip);
}

inline bool has_good_icrc(const Frame& frame, std::uint32_t seed) {
    return crc32_gzip_refl(seed, frame.ip(), frame.ip_length) == kIcrcResidue;
}

/// The ICRC that a RoCE frame should carry.
inline std::uint32_t expected_icrc(const Frame& frame) {
    return crc32_gzip_refl(icrc_seed(frame), frame.ip(), frame.ip_length - kIcrcBytes);
}

/// The ICRC that it does carry, in the same byte order.
inline std::uint32_t found_icrc(const Frame& frame) {
    return le32toh(load_raw<std::uint32_t>(frame.icrc()));
}

/// Runs the bare CRC register over some bytes, with no inversion at either end. From 0, it gives
/// what those bytes add to a CRC over zeros.
inline std::uint32_t crc_register(std::uint32_t value, std::span<const std::uint8_t> bytes) {
    return ~crc32_gzip_refl(~value, bytes.data(), bytes.size());
}

}  // namespace rocegate::wire
