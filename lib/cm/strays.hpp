#pragma once

#include <cstdint>

namespace rocegate::cm {

/// Signs that the other direction of a handshake has gone another way.
struct Strays {
    std::uint64_t replies = 0;        // REPs and SIDR_REPs to no known request
    std::uint64_t confirmations = 0;  // RTUs for no known REP
};

}  // namespace rocegate::cm
