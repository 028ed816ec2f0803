#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/pages.hpp"

struct rte_mempool;

namespace rocegate::drivers {

/// A pool of mbufs.
class Pool {
public:
    static constexpr unsigned kCacheSize = 256;  // for each lcore

    /// `room` is for the frame. Drivers that only copy can use any memory, so if the EAL has no
    /// hugepages they get transparent ones. Throws InputError if there is too little.
    Pool(std::uint64_t count, std::uint32_t room, int socket, bool is_only_copied = false);

    /// With some to spare.
    static std::size_t memory_needed(std::uint64_t count, std::uint32_t room);

    rte_mempool* get() const { return pool_.get(); }
    unsigned in_use() const;

private:
    bool fill_from_own_pages(const char* name, unsigned count, std::uint16_t size);

    std::optional<Pages> own_pages_;
    std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> pool_;
};

}  // namespace rocegate::drivers
