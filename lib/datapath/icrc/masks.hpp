#pragma once

#include "wire/icrc.hpp"

namespace rocegate::datapath {

/// With each of its first bytes taken as (byte & keep) ^ flip, and its ICRC inverted, a good packet
/// is a multiple of the CRC's polynomial.
struct alignas(64) IcrcMask {
    /// The place in the mask for the first byte of the IP header.
    static constexpr std::size_t kStart = 64;
    static constexpr std::size_t kLength = kStart + 128;

    /// Takes out all before the IP header, sets the variant bits, and applies the CRC's seed.
    static constexpr IcrcMask of(std::span<const wire::VariantByte> variants) {
        IcrcMask mask;
        for (const auto& [offset, bits] : variants) mask.flip[kStart + offset] = bits;
        for (std::size_t i = kStart; i < kLength; ++i)
            mask.keep[i] = static_cast<std::uint8_t>(~mask.flip[i]);
        for (std::size_t i = 0; i < wire::kIcrcBytes; ++i)
            mask.flip[kStart + i] ^= static_cast<std::uint8_t>(~wire::kIcrcResidue >> (8 * i));
        return mask;
    }

    std::array<std::uint8_t, kLength> keep{};
    std::array<std::uint8_t, kLength> flip{};
};

/// For IPv4 and for IPv6.
inline constexpr std::array kIcrcMasks{IcrcMask::of(wire::kIpv4Variants),
                                       IcrcMask::of(wire::kIpv6Variants)};

/// Inverts the ICRC in a vector of up to 64 bytes that ends where this does.
alignas(64) inline constexpr auto kIcrcInversion = [] {
    std::array<std::uint8_t, 64> flip{};
    std::fill(flip.end() - wire::kIcrcBytes, flip.end(), 0xff);
    return flip;
}();

}  // namespace rocegate::datapath
