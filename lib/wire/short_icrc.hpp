#pragma once

#include "wire/frame.hpp"

namespace rocegate::wire {

/// Checks the ICRC of ACKs, CNPs and other short packets, for which a call of ISA-L is mostly
/// overhead: it has a seed to prepare and a CRC to finish, where a yes or no will do.
class ShortIcrc {
public:
    static constexpr std::size_t kLongest = 128;  // which itself is too long

    /// Asks the CPU whether it can multiply without carries.
    ShortIcrc();

    bool suits(const Frame& frame) const { return (frame.ip_length & unsuitable_bits_) == 0; }
    static bool is_good(const Frame& frame);

private:
    std::uint16_t unsuitable_bits_ = 0xffff;  // of a length
};

}  // namespace rocegate::wire
