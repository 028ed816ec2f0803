#pragma once

// Verifies the ICRCs of a burst with a few calls of ISA-L, and not one for each frame.
//
// A masked packet (masks.hpp) leaves a remainder r modulo the CRC's polynomial, which is 0 if its
// ICRC is right. The polynomial is primitive, so the remainders form the field GF(2^32), in which
// moving a packet by d bits multiplies its r by x^d. That is never 0, and differs for each d.
//
// Short packets are laid end to end, and the whole has the remainder Σ r_i·x^(d_i).
// - One bad packet is found exactly when it would be found alone.
// - The same error in two packets cannot cancel.
//
// Long packets are XORed into two sums, which costs far less than multiplying them does. In P they
// all begin at one place. In Q packet i is moved by i vectors, each of which is a factor α. So
// P = Σ r_i and Q = Σ r_i·α^i, which is a Reed-Solomon check like that of RAID 6.
// - One or two bad packets are always found, and for one Q/P says which it is.
// - The same error at one offset is found in any number of packets of one layout. A vector has 2^k
//   bits, so α is a conjugate of x, and its first 32 powers are linearly independent.
// - The packets are taken in rising order of length, so no two ICRCs meet in Q either. Otherwise
//   the same error in those of a WRITE's first and last packets would cancel.
// - The least that escapes both sums is three bad packets whose errors are made for each other. Of
//   single wrong bits it takes four: two pairs, each at one offset, at the same bit of their
//   vectors, and placed so that they also meet in Q.
//
// Unrelated errors cancel with a chance of at most 2^-32, which is the chance that the ICRC misses
// one. A sender that makes its errors cancel gains nothing, since it could send right ICRCs.

#include "datapath/icrc/sums.hpp"
#include "datapath/packet.hpp"

namespace rocegate::datapath {

class IcrcBatch {
public:
    /// From the IP header on. It covers ACKs and CNPs.
    static constexpr std::size_t kLongestShort = 128;

    explicit IcrcBatch(VectorWidth width) : width_(width) {}

    /// Returns those of the frames that are RoCE and have a wrong ICRC. It reads nothing outside
    /// the frames.
    FrameSet find_bad(const Burst& burst, FrameSet frames);

private:
    struct Remainders {
        std::uint32_t p;
        std::uint32_t q;
    };

    static constexpr std::size_t kWidest = static_cast<std::size_t>(VectorWidth::bits512);
    static constexpr std::size_t kLongestSum = (wire::kMaxFrameBytes / kWidest + 2) * kWidest;

    FrameSet find_bad_short(const Burst& burst, FrameSet frames) const;
    FrameSet find_bad_long(const Burst& burst, FrameSet frames);
    /// `length` is that of P.
    Remainders remainders_of(std::span<const IcrcTerm> terms, std::size_t length);
    FrameSet find_lone_bad(std::span<const IcrcTerm> terms, std::size_t length, Remainders sums);

    VectorWidth width_;
    alignas(kWidest) std::array<std::uint8_t, kBurst * kLongestShort> short_packets_{};
    // These are all zero between bursts.
    alignas(kWidest) std::array<std::uint8_t, kLongestSum> p_{};
    alignas(kWidest) std::array<std::uint8_t, kLongestSum + kBurst * kWidest> q_{};
};

}  // namespace rocegate::datapath
