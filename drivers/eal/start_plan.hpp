#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drivers/checks/host.hpp"
#include "drivers/eal/allow_list.hpp"
#include "drivers/eal/core_plan.hpp"
#include "drivers/eal/eal_options.hpp"
#include "drivers/port/port_needs.hpp"

namespace rocegate::drivers {

/// All that is decided before the EAL starts. `run` carries it out, and `doctor` only checks it.
struct StartPlan {
    /// In bytes. The size of a NIC's rings depends on its speed, which is not known yet.
    struct Memory {
        std::uint64_t least = 0;
        std::uint64_t most = 0;
    };

    std::vector<PortSpec> ports;
    PortNeeds needs;
    std::vector<Nic> nics;
    int node = kAnyNode;  // the first NIC's
    CorePlan cores;
    std::map<int, Memory> memory;   // by NUMA node
    std::uint32_t shared_room = 0;  // of each mbuf in the shared pool, if there is one
    std::uint64_t spare_mbufs = 0;  // in it, for ports that are added later
    bool wants_hugepages = false;
    bool uses_hugepages = false;
    EalArguments own_arguments;
    std::vector<std::string> arguments;  // the defaults, and then the user's own
};

/// `mbufs_held` is the most that a worker keeps at a time. Throws InputError.
StartPlan plan_start(const Host& host, const std::vector<PortSpec>& ports,
                     const PortOptions& options, const EalOptions& eal, unsigned mbufs_held);

}  // namespace rocegate::drivers
