#pragma once

#include <cstdint>
#include <memory>
#include <string>

struct rte_mempool;

namespace rocegate::drivers {

/// A pool of mbufs.
class Pool {
public:
    static constexpr unsigned kCacheSize = 256;  // for each lcore

    /// `room` is for the frame. Throws InputError if the EAL has too little memory.
    Pool(std::uint64_t count, std::uint32_t room, int socket);

    /// With some to spare.
    static std::size_t memory_needed(std::uint64_t count, std::uint32_t room);

    rte_mempool* get() const { return pool_.get(); }
    unsigned in_use() const;

private:
    std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> pool_;
};

}  // namespace rocegate::drivers
