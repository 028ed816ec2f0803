#include "datapath/ring.hpp"

#include <rte_ring.h>

namespace rocegate::datapath {

RawRing::RawRing(unsigned capacity, unsigned element_bytes, Producers producers)
    : element_bytes_(element_bytes),
      // C++ cannot link with rte_ring_get_memsize_elem() since DPDK 24.11.
      memory_(sizeof(rte_ring) + std::size_t{element_bytes} * rte_align32pow2(capacity + 1)),
      ring_(static_cast<rte_ring*>(memory_.data())) {
    rte_ring_init(
        ring_, "rocegate", capacity,
        (producers == Producers::one ? RING_F_SP_ENQ : 0) | RING_F_SC_DEQ | RING_F_EXACT_SZ);
}

bool RawRing::push(const void* elements, unsigned count) {
    return rte_ring_enqueue_bulk_elem(ring_, elements, element_bytes_, count, nullptr) == count;
}

bool RawRing::pop(void* elements, unsigned count) {
    return rte_ring_sc_dequeue_bulk_elem(ring_, elements, element_bytes_, count, nullptr) == count;
}

bool RawRing::empty() const {
    return rte_ring_empty(ring_) != 0;
}

unsigned RawRing::size() const {
    return rte_ring_count(ring_);
}

}  // namespace rocegate::datapath
