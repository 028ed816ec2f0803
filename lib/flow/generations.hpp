#pragma once

#include <array>
#include <atomic>

#include "flow/entry.hpp"

namespace rocegate::flow {

/// Generation counters, which tell the workers' flow caches when an answer of the table may have
/// changed. The control core raises one after the change, and a worker reads it before it asks the
/// table. Many answers share each, so that the counters stay in the CPUs' caches.
class Generations {
public:
    using Index = std::uint16_t;

    /// For answers that an entry has given.
    static Index of_entry(Slot slot) { return slot % kEach; }
    /// For answers that depend on the absence of an entry for a QP, or on the claims to it. It goes
    /// by the number alone, since a claim covers all of a host's addresses.
    static Index of_target(wire::Qpn qpn) {
        return static_cast<Index>(kEach + (number(qpn) * 0x9e3779b1U >> (32 - kBits)));
    }

    std::uint32_t operator[](Index index) const {
        return counters_[index].load(std::memory_order_acquire);
    }
    /// How often any has been raised. It rises first, so a reader that finds it unchanged has read
    /// no counter that is newer than the table that it has seen.
    std::uint64_t total() const { return total_.load(std::memory_order_acquire); }

    void raise(Index index) {
        total_.store(total() + 1, std::memory_order_release);
        counters_[index].store((*this)[index] + 1, std::memory_order_release);
    }

private:
    static constexpr unsigned kBits = 10;
    static constexpr std::size_t kEach = 1U << kBits;

    alignas(kCacheLine) std::array<std::atomic<std::uint32_t>, 2 * kEach> counters_{};
    alignas(kCacheLine) std::atomic<std::uint64_t> total_{0};
};

}  // namespace rocegate::flow
