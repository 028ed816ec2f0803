#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace rocegate::datapath {

inline constexpr std::size_t kBurst = 32;

/// Some of a burst's frames, by their indices. A loop goes over them in rising order.
class FrameSet {
public:
    FrameSet() = default;
    static FrameSet first(std::size_t count) {
        return FrameSet(static_cast<std::uint32_t>((std::uint64_t{1} << count) - 1));
    }

    bool empty() const { return bits_ == 0; }
    std::size_t size() const { return std::popcount(bits_); }
    bool contains(std::size_t index) const { return (bits_ >> index & 1U) != 0; }
    void insert(std::size_t index) { bits_ |= 1U << index; }

    FrameSet operator-(FrameSet other) const { return FrameSet(bits_ & ~other.bits_); }
    void operator|=(FrameSet other) { bits_ |= other.bits_; }
    bool operator==(const FrameSet&) const = default;

    // The set of those that are left is its own iterator.
    FrameSet begin() const { return *this; }
    static FrameSet end() { return {}; }
    std::size_t operator*() const { return std::countr_zero(bits_); }
    void operator++() { bits_ &= bits_ - 1; }

private:
    explicit FrameSet(std::uint32_t bits) : bits_(bits) {}

    std::uint32_t bits_ = 0;
};

}  // namespace rocegate::datapath
