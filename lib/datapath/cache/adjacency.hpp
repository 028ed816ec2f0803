#pragma once

#include <array>

#include "base/port_index.hpp"
#include "wire/address.hpp"

namespace rocegate::datapath {

/// How a flow's frames leave, in any mode of forwarding. The caches keep it for the forward stage
/// that made it, and that stage checks before each use that its tables still say the same.
struct Adjacency {
    /// Of the forwarding tables that it came from. It is 0 for none.
    std::uint32_t version = 0;
    PortIndex port = 0;

    // Of a router.
    std::uint16_t vlan = 0;
    std::array<wire::Mac, 2> macs{};  // the destination and the source
    std::uint16_t mtu = 0;

    // Of a bridge: the generation counters of the frames' two MACs in the FDB, and their sum.
    std::array<std::uint16_t, 2> counters{};
    std::uint32_t generation = 0;
};

static_assert(sizeof(Adjacency) == 32);
inline constexpr Adjacency kNoAdjacency;

}  // namespace rocegate::datapath
