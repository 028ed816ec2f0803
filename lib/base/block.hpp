#pragma once

#include <cstdint>
#include <cstring>

#ifdef __SSE4_1__
#include <smmintrin.h>
#endif

namespace rocegate {

/// Sixteen bytes in a vector register. SSE2 and NEON have one on every CPU that DPDK runs on, so
/// nothing needs to be chosen at run time.
using Block = std::uint64_t __attribute__((vector_size(16)));

inline Block load_block(const void* bytes) {
    Block block;
    std::memcpy(&block, bytes, sizeof block);
    return block;
}

inline void store_block(void* bytes, Block block) {
    std::memcpy(bytes, &block, sizeof block);
}

inline bool is_zero(Block block) {
#ifdef __SSE4_1__
    return _mm_testz_si128(reinterpret_cast<__m128i>(block), reinterpret_cast<__m128i>(block)) != 0;
#else
    return (block[0] | block[1]) == 0;
#endif
}

}  // namespace rocegate
