#pragma once

#include <bit>

#include "wire/psn.hpp"

namespace rocegate::gen {

/// Tells late frames from repeated ones, in a stream whose PSNs count from 0. Beyond the last 64
/// PSNs it knows only how many are missing. It must be initialised with zeros.
class PsnWindow {
public:
    enum class Arrival : std::uint8_t { in_order, late, repeated };

    Arrival add(std::uint32_t psn) {
        const std::int32_t ahead = wire::psn_distance(expected_, psn);
        if (ahead >= 0) {
            const auto skipped = static_cast<unsigned>(ahead);
            if ((missing_ | skipped) != 0) [[unlikely]]
                slide(skipped);
            expected_ = psn + 1;
            return Arrival::in_order;
        }
        const auto behind = static_cast<unsigned>(-ahead - 1);
        if (behind >= kBits) {
            if (missing_earlier_ == 0) return Arrival::repeated;
            --missing_earlier_;
        } else {
            if ((missing_ >> behind & 1U) == 0) return Arrival::repeated;
            missing_ ^= std::uint64_t{1} << behind;
        }
        return Arrival::late;
    }

private:
    static constexpr unsigned kBits = 64;

    void slide(unsigned skipped) {
        const unsigned missing = std::popcount(missing_) + skipped;
        missing_ = skipped + 1 >= kBits
                       ? ~std::uint64_t{1}
                       : (missing_ << skipped | ~(~std::uint64_t{0} << skipped)) << 1U;
        missing_earlier_ += missing - std::popcount(missing_);
    }

    std::uint64_t missing_;  // bit 0 is the latest PSN
    std::uint32_t expected_;
    std::uint32_t missing_earlier_;
};

}  // namespace rocegate::gen
