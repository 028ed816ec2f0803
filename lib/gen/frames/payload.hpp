#pragma once

#include <array>
#include <cstring>
#include <numeric>
#include <span>

#include "wire/frame.hpp"

namespace rocegate::gen {

inline constexpr std::uint32_t kImmediate = 0x726f6365;  // "roce"

constexpr bool has_immediate(std::uint8_t opcode) {
    return opcode == IBV_OPCODE_RC_SEND_LAST_WITH_IMMEDIATE ||
           opcode == IBV_OPCODE_RC_SEND_ONLY_WITH_IMMEDIATE ||
           opcode == IBV_OPCODE_RC_RDMA_WRITE_LAST_WITH_IMMEDIATE ||
           opcode == IBV_OPCODE_RC_RDMA_WRITE_ONLY_WITH_IMMEDIATE;
}

/// Every packet's payload is its opcode, and then bytes that count up from 0x42. The opcode is
/// there so that no change of it can turn one good frame into another.
class Payload {
public:
    static constexpr std::size_t kLongest = 4096;

    Payload() { std::iota(bytes_.begin(), bytes_.end(), std::uint8_t{0x41}); }

    /// The result lasts until the next call.
    std::span<const std::uint8_t> of(std::uint8_t opcode, std::size_t size) {
        bytes_[0] = opcode;
        return std::span(bytes_).first(size);
    }

    /// Whether the frame has this payload, and the right immediate data if it has any.
    bool is_in(const wire::Frame& frame) const {
        const auto found = frame.payload();
        if (has_immediate(frame.bth().opcode) &&
            wire::view<wire::Be32>(found.data() - sizeof kImmediate).get() != kImmediate)
            return false;
        return found.empty() || (found.size() <= kLongest && found[0] == frame.bth().opcode &&
                                 std::memcmp(found.data() + 1, &bytes_[1], found.size() - 1) == 0);
    }

private:
    std::array<std::uint8_t, kLongest> bytes_{};
};

}  // namespace rocegate::gen
