#pragma once

// The invariant CRC (CA17-22): CRC-32 from the IP header to the pad, behind eight 0xFF bytes and
// with the fields that routers may change forced to one. It travels least significant byte first.

#include <isa-l/crc.h>

#include <array>
#include <cstdint>

#include "wire/frame.hpp"

namespace rocegate::wire {

/// The CRC of the eight 0xFF bytes, and also of any packet together with its correct ICRC.
inline constexpr std::uint32_t kIcrcSeed = 0x2144df1c;

/// Runs the bare CRC register over some bytes, with no inversion at either end. It is linear: from
/// 0, it gives what those bytes add to a CRC over zeros.
inline std::uint32_t crc_register(std::uint32_t value, std::span<const std::uint8_t> bytes) {
    return ~crc32_gzip_refl(~value, bytes.data(), bytes.size());
}

/// The ICRC that a RoCE frame should carry. Does not write to the frame.
std::uint32_t expected_icrc(const Frame& frame);

/// The ICRC that it does carry, in the same byte order.
inline std::uint32_t found_icrc(const Frame& frame) {
    return le32toh(load_raw<std::uint32_t>(frame.icrc()));
}

/// Checks an ICRC with one call of ISA-L, by forcing the variant fields to one in the frame itself
/// and putting them back afterwards. The three steps are apart so that each can run over a whole
/// burst: a wide load right behind narrow stores stalls. Nobody else may read the frame meanwhile.
class IcrcMask {
public:
    void apply(const Frame& frame) {
        auto* ip = const_cast<std::uint8_t*>(frame.ip());
        auto* tail = const_cast<std::uint8_t*>(frame.data) + frame.bth_offset - kUdpChecksumBytes;
        if (frame.ipv6) {
            saved_ip_ = force(ip, kIpv6Variant);
        } else {
            saved_ip_ = force(ip, kIpv4Variant);
            saved_ttl_ = force(ip + kTtlOffset, kIpv4TtlAndChecksum);
        }
        saved_tail_ = force(tail, kUdpChecksumAndBth);
    }

    static bool verify(const Frame& frame) {
        return crc32_gzip_refl(kIcrcSeed, frame.ip(), frame.ip_length) == kIcrcSeed;
    }

    void restore(const Frame& frame) const {
        auto* data = const_cast<std::uint8_t*>(frame.data);
        store_raw(data + frame.ip_offset, saved_ip_);
        if (!frame.ipv6) store_raw(data + frame.ip_offset + kTtlOffset, saved_ttl_);
        store_raw(data + frame.bth_offset - kUdpChecksumBytes, saved_tail_);
    }

private:
    using Mask = std::array<std::uint8_t, 8>;
    static constexpr std::size_t kTtlOffset = 8;
    static constexpr std::size_t kUdpChecksumBytes = 2;
    static constexpr Mask kIpv4Variant{0, 0xff};
    static constexpr Mask kIpv4TtlAndChecksum{0xff, 0, 0xff, 0xff};
    static constexpr Mask kIpv6Variant{0x0f, 0xff, 0xff, 0xff, 0, 0, 0, 0xff};
    static constexpr Mask kUdpChecksumAndBth{0xff, 0xff, 0, 0, 0, 0, 0xff};

    static std::uint64_t force(std::uint8_t* bytes, const Mask& mask) {
        const auto old = load_raw<std::uint64_t>(bytes);
        store_raw(bytes, old | load_raw<std::uint64_t>(mask.data()));
        return old;
    }

    std::uint64_t saved_ip_ = 0;
    std::uint64_t saved_ttl_ = 0;
    std::uint64_t saved_tail_ = 0;
};

}  // namespace rocegate::wire
