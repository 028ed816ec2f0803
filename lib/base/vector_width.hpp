#pragma once

// Runs portable vector code at a width that is chosen at run time, so that one binary suits every
// CPU that DPDK runs on.

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace rocegate {

/// In bytes. SSE2 and NEON have the first.
enum class VectorWidth : std::uint8_t { bits128 = 16, bits256 = 32, bits512 = 64 };

/// The widest that this CPU has, within the limit.
inline VectorWidth widest_vectors([[maybe_unused]] unsigned most_bits = 512) {
#ifdef __x86_64__
    if (most_bits >= 256 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2")) {
        // Intel's CPUs before Ice Lake lack VBMI2, and lower their clock for 512 bits.
        return most_bits >= 512 && __builtin_cpu_supports("avx512vl") &&
                       __builtin_cpu_supports("avx512vbmi2")
                   ? VectorWidth::bits512
                   : VectorWidth::bits256;
    }
#endif
    return VectorWidth::bits128;
}

/// A vector at any address. It must not be passed or returned by value, since the calling
/// convention for that depends on the width that each function is compiled for.
template <std::size_t Bytes>
struct [[gnu::packed, gnu::may_alias]] Vector {
    // GCC ignores the attribute on an alias declaration.
    typedef std::uint64_t Bits __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using)

    static Vector* at(std::uint8_t * bytes) {
        return reinterpret_cast<Vector*>(bytes);
    }
    static const Vector* at(const std::uint8_t* bytes) {
        return reinterpret_cast<const Vector*>(bytes);
    }

    Bits bits;
};

namespace detail {

template <typename Job>
[[gnu::flatten, gnu::noinline]] auto run_in_128_bits(Job job) {
    return job(std::integral_constant<std::size_t, 16>());
}

#ifdef __x86_64__
template <typename Job>
[[gnu::flatten, gnu::target("avx2,bmi,bmi2")]] auto run_in_256_bits(Job job) {
    return job(std::integral_constant<std::size_t, 32>());
}

template <typename Job>
[[gnu::flatten, gnu::target("avx512f,avx512vl,bmi,bmi2")]] auto run_in_512_bits(Job job) {
    return job(std::integral_constant<std::size_t, 64>());
}
#endif

}  // namespace detail

/// Calls `job(bytes)`, compiled with all that it calls for the instructions that go with the width.
/// `bytes` is the width as a constant.
template <typename Job>
auto with_vectors([[maybe_unused]] VectorWidth width, Job job) {
#ifdef __x86_64__
    if (width == VectorWidth::bits512) return detail::run_in_512_bits(job);
    if (width == VectorWidth::bits256) return detail::run_in_256_bits(job);
#endif
    return detail::run_in_128_bits(job);
}

/// As with_vectors(), for a job that gains nothing from more than 256 bits.
template <typename Job>
auto with_narrow_vectors([[maybe_unused]] VectorWidth width, Job job) {
#ifdef __x86_64__
    if (width != VectorWidth::bits128) return detail::run_in_256_bits(job);
#endif
    return detail::run_in_128_bits(job);
}

}  // namespace rocegate
