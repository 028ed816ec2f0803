#include "gen/plan/load.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "base/bit_rate.hpp"

namespace rocegate::gen {

std::optional<Rate> Rate::parse(const std::string& text) {
    if (const auto bits = parse_bit_rate(text)) return Rate{*bits, Unit::bits};
    absl::string_view number = absl::StripAsciiWhitespace(text);
    const bool is_share = absl::ConsumeSuffix(&number, "%");
    double amount = 0;
    if (!absl::SimpleAtod(number, &amount)) return std::nullopt;
    if (is_share && amount >= 1e-3 && amount <= 100) return Rate{amount, Unit::percent};
    if (!is_share && amount >= 1 && amount <= 1e10) return Rate{amount, Unit::frames};
    return std::nullopt;
}

std::uint64_t Pacer::allowance(std::uint64_t frames, std::uint64_t bytes, Time now) {
    if (!rate_) return UINT64_MAX;
    if (frames < burst_end_) return burst_end_ - frames;
    if (rate_->amount == 0) return 0;
    const auto sent = static_cast<double>(frames);
    const double spent = rate_->unit == Rate::Unit::frames
                             ? sent
                             : 8 * (static_cast<double>(bytes) + kWireOverhead * sent);
    const double credit = rate_->amount * to_seconds(now - start_) - spent;
    if (credit < 0) {
        next_due_ = now + from_seconds(-credit / rate_->amount);
        return 0;
    }
    if (burst_ > 1) {
        burst_end_ = frames + burst_;
        return burst_;
    }
    // The mean size of the frames sent so far estimates how many more the credit pays for.
    return 1 + (frames == 0 ? 0 : static_cast<std::uint64_t>(credit * sent / spent));
}

}  // namespace rocegate::gen
