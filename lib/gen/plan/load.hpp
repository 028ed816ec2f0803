#pragma once

#include <optional>
#include <string>

#include "base/time.hpp"

namespace rocegate::gen {

/// A frame takes this much more on the wire: its FCS, the preamble and the gap.
inline constexpr unsigned kWireOverhead = 24;

struct Rate {
    enum class Unit : std::uint8_t { frames, bits, percent };

    double amount = 0;  // a second, or of the links' speed
    Unit unit = Unit::frames;

    /// Takes "1e6", "25Gbit" or "50%".
    static std::optional<Rate> parse(const std::string& text);
};

/// How much to send, and how fast.
struct Load {
    std::optional<Rate> rate;  // otherwise flat out
    std::uint32_t burst = 1;   // frames that are sent back to back
    std::optional<std::uint64_t> messages;
    std::optional<double> seconds;
    Duration stagger{};
    std::optional<std::uint64_t> rounds;  // of a collective; they set the number of messages
};

/// Holds a sender to a rate in frames or bits.
class Pacer {
public:
    Pacer() = default;
    Pacer(Rate rate, std::uint32_t burst, Time start) : rate_(rate), burst_(burst), start_(start) {}

    /// How many more frames are due, given what has been sent so far.
    std::uint64_t allowance(std::uint64_t frames, std::uint64_t bytes, Time now);
    /// When the next frame is due, as of the last allowance of 0.
    Time next_due() const { return next_due_; }

private:
    std::optional<Rate> rate_;
    std::uint32_t burst_ = 1;
    Time start_;
    Time next_due_;
    std::uint64_t burst_end_ = 0;  // in frames sent
};

}  // namespace rocegate::gen
