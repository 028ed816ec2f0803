#include "drivers/eal/pool.hpp"

#include <rte_errno.h>
#include <rte_mbuf.h>

#include "base/error.hpp"
#include "drivers/eal/eal.hpp"

namespace rocegate::drivers {

Pool::Pool(std::uint64_t count, std::uint32_t room, int socket, bool is_only_copied)
    : pool_(nullptr, &rte_mempool_free) {
    static unsigned made = 0;
    const std::string name = fmt::format("rocegate{}", made++);
    const auto size = static_cast<std::uint16_t>(
        std::min<std::uint32_t>(RTE_PKTMBUF_HEADROOM + room, UINT16_MAX));
    if (is_only_copied && rte_eal_has_hugepages() == 0 &&
        fill_from_own_pages(name.c_str(), static_cast<unsigned>(count), size))
        return;
    pool_.reset();
    pool_.reset(rte_pktmbuf_pool_create(name.c_str(), static_cast<unsigned>(count), kCacheSize, 0,
                                        size, socket));
    if (!pool_) {
        throw InputError(
            "no memory for {} mbufs of {} bytes ({} MiB); give the EAL more with -m, or more "
            "hugepages: {}",
            count, size, memory_needed(count, room) >> 20U, Eal::explain(rte_errno));
    }
}

bool Pool::fill_from_own_pages(const char* name, unsigned count, std::uint16_t size) {
    pool_.reset(rte_mempool_create_empty(name, count, sizeof(rte_mbuf) + size, kCacheSize,
                                         sizeof(rte_pktmbuf_pool_private), SOCKET_ID_ANY,
                                         RTE_MEMPOOL_F_NO_IOVA_CONTIG));
    if (!pool_ || rte_mempool_set_ops_byname(pool_.get(), "ring_mp_mc", nullptr) != 0) return false;
    rte_pktmbuf_pool_private layout{.mbuf_data_room_size = size};
    rte_pktmbuf_pool_init(pool_.get(), &layout);
    const std::size_t bytes =
        std::size_t{count + 1} * (pool_->header_size + pool_->elt_size + pool_->trailer_size);
    auto* memory = static_cast<char*>(own_pages_.emplace(bytes).data());
    if (rte_mempool_populate_iova(pool_.get(), memory, RTE_BAD_IOVA, bytes, nullptr, nullptr) !=
        static_cast<int>(count))
        return false;
    rte_mempool_obj_iter(pool_.get(), rte_pktmbuf_init, nullptr);
    return true;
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
