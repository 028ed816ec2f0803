#pragma once

#include <optional>

#include "base/time.hpp"

namespace rocegate::gen::rc {

/// The defaults are those of the paper by Zhu and others (SIGCOMM 2015). Rates are in bits a
/// second.
struct DcqcnSettings {
    bool is_on = true;
    std::optional<double> line_rate;  // otherwise the port's speed
    double least_rate = 1e6;
    double increase = 40e6;
    double hyper_increase = 400e6;
    double gain = 1.0 / 256;
    Duration alpha_period = std::chrono::microseconds(55);
    Duration increase_period = std::chrono::microseconds(55);
    std::uint32_t increase_bytes = 10'000'000;
    std::uint32_t fast_recovery_steps = 5;
    Duration cnp_interval = std::chrono::microseconds(50);
};

inline constexpr std::uint8_t kEndlessRnrRetries = 7;

struct Settings {
    std::uint32_t window = 128;  // packets of one QP that may be unacknowledged
    Duration timeout{4096 << 14};
    std::uint32_t retries = 7;  // with no progress between them
    DcqcnSettings dcqcn;
    /// The handshake tells the peer this count. The peer's own count applies if it is lower.
    std::uint8_t rnr_retries = kEndlessRnrRetries;
};

inline constexpr std::uint32_t kLargestWindow = 65536;

}  // namespace rocegate::gen::rc
