#include "drivers/pool.hpp"

#include <rte_errno.h>
#include <rte_mbuf.h>

#include "base/error.hpp"
#include "drivers/eal.hpp"

namespace rocegate::drivers {

Pool::Pool(std::uint64_t count, std::uint32_t room, int socket)
    : pool_(nullptr, &rte_mempool_free) {
    static unsigned made = 0;
    const std::string name = fmt::format("rocegate{}", made++);
    const auto size = static_cast<std::uint16_t>(
        std::min<std::uint32_t>(RTE_PKTMBUF_HEADROOM + room, UINT16_MAX));
    pool_.reset(rte_pktmbuf_pool_create(name.c_str(), static_cast<unsigned>(count), kCacheSize, 0,
                                        size, socket));
    if (!pool_) {
        throw InputError(
            "no memory for {} mbufs of {} bytes ({} MiB); give the EAL more with -m, or more "
            "hugepages: {}",
            count, size, memory_needed(count, room) >> 20U, Eal::explain(rte_errno));
    }
}

std::size_t Pool::memory_needed(std::uint64_t count, std::uint32_t room) {
    constexpr std::size_t kPage = 4096;
    const std::size_t each =
        sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM + room + std::size_t{4} * RTE_CACHE_LINE_SIZE;
    // Objects smaller than a page do not cross one.
    return count * (each > kPage ? each : kPage / (kPage / each));
}

unsigned Pool::in_use() const {
    return rte_mempool_in_use_count(pool_.get());
}

}  // namespace rocegate::drivers
