#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "base/time.hpp"

namespace rocegate::gen {

/// A histogram of delays, with buckets about 1.6% wide.
class Latency {
public:
    void add(Duration delay) {
        const auto value = static_cast<std::uint64_t>(delay.count());
        const auto shift = static_cast<unsigned>(std::bit_width(value >> (kFineBits + 1)));
        ++buckets_[(shift << kFineBits) + (value >> shift)];
        ++samples_;
    }

    void add(const Latency& other) {
        for (std::size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
        samples_ += other.samples_;
    }

    std::uint64_t samples() const { return samples_; }

    /// The upper edge of the bucket that holds the percentile. There must be samples.
    Duration percentile(double percent) const {
        std::size_t bucket = 0;
        std::uint64_t seen = buckets_[0];
        while (seen == 0 ||
               static_cast<double>(seen) < static_cast<double>(samples_) * (percent / 100)) {
            seen += buckets_[++bucket];
        }
        const std::size_t shift = std::max<std::size_t>(bucket >> kFineBits, 1) - 1;
        return Duration(((bucket - (shift << kFineBits) + 1) << shift) - 1);
    }

private:
    static constexpr unsigned kFineBits = 6;

    std::array<std::uint64_t, 64U << kFineBits> buckets_{};
    std::uint64_t samples_ = 0;
};

}  // namespace rocegate::gen
