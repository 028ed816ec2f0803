#pragma once

namespace rocegate {

/// Starts to fetch a cache line.
[[gnu::always_inline]] inline void prefetch_line(const void* address) {
    __builtin_prefetch(address);
    // GCC takes a function that only prefetches to have no effect, and removes the calls to it.
    asm volatile("" : :);
}

}  // namespace rocegate
