#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace rocegate::drivers {

struct EalOptions {
    /// The user's own, which add to the defaults.
    std::vector<std::string> arguments;
    /// Unless the arguments choose the cores. With 0 the main lcore does the work itself.
    unsigned workers = 1;
    /// Whether the workers never sleep. They are then pinned, as they always are for NICs.
    bool spins = false;
    std::size_t memory_bytes = 0;
    std::size_t spare_bytes = 0;  // which the program may need later, and can start without
};

}  // namespace rocegate::drivers
