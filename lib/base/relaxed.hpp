#pragma once

#include <atomic>
#include <cstdint>

namespace rocegate {

/// A value that other threads may read at any time, with no ordering and no locked instruction.
/// Arithmetic is for a single writer only.
template <typename T>
class Relaxed {
public:
    Relaxed() = default;
    Relaxed(const Relaxed& other) : value_(other.get()) {}
    Relaxed& operator=(const Relaxed& other) {
        if (this != &other) set(other.get());
        return *this;
    }

    T get() const { return value_.load(std::memory_order_relaxed); }
    void set(T value) { value_.store(value, std::memory_order_relaxed); }
    void add(T amount = 1) { set(get() + amount); }
    void subtract(T amount = 1) { set(get() - amount); }

private:
    std::atomic<T> value_{};
};

using Counter = Relaxed<std::uint64_t>;

inline constexpr std::size_t kCacheLine = 64;

}  // namespace rocegate
