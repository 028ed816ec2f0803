#pragma once

#include <rte_mbuf.h>

#include <cstring>
#include <span>

namespace rocegate::datapath {

/// Fills `out` from a frame of any number of segments, or leaves it if the frame is too short.
inline void copy_from(const rte_mbuf* mbuf, std::size_t offset, std::span<std::uint8_t> out) {
    if (const void* bytes = rte_pktmbuf_read(mbuf, static_cast<std::uint32_t>(offset),
                                             static_cast<std::uint32_t>(out.size()), out.data()))
        std::memmove(out.data(), bytes, out.size());
}

}  // namespace rocegate::datapath
