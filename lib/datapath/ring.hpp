#pragma once

#include <cstddef>
#include <type_traits>

#include "base/pages.hpp"

struct rte_ring;

namespace rocegate::datapath {

enum class Producers : bool { one, many };

/// DPDK's ring for one consumer, on memory of its own so that it works without
/// the EAL.
class RawRing {
public:
    RawRing(unsigned capacity, unsigned element_bytes, Producers producers);

    /// Each moves all the elements or none.
    bool push(const void* elements, unsigned count = 1);
    bool pop(void* elements, unsigned count = 1);
    bool empty() const;
    unsigned size() const;

private:
    unsigned element_bytes_;
    Pages memory_;
    rte_ring* ring_;
};

template <typename T>
class Ring {
    static constexpr unsigned kBytes =
        sizeof(T);  // NOLINT(bugprone-sizeof-expression): pointers too
    static_assert(std::is_trivially_copyable_v<T> && kBytes % 4 == 0);

public:
    explicit Ring(unsigned capacity, Producers producers = Producers::one)
        : raw_(capacity, kBytes, producers) {}

    bool push(const T& element) { return raw_.push(&element); }
    bool pop(T& element) { return raw_.pop(&element); }
    bool empty() const { return raw_.empty(); }
    unsigned size() const { return raw_.size(); }

private:
    RawRing raw_;
};

}  // namespace rocegate::datapath
