#pragma once

#include <string>
#include <vector>

#include "drivers/checks/host.hpp"
#include "drivers/eal/eal_arguments.hpp"

namespace rocegate::drivers {

/// Which CPUs each thread may run on.
struct CorePlan {
    std::vector<CpuSet> workers;
    CpuSet control;
    CpuSet management;

    /// Whether each worker has one CPU. If not, the kernel places all the threads.
    bool is_pinned() const;
    CpuSet worker_cpus() const;
    /// The value for --lcores.
    std::string lcore_map() const;
};

/// Pinned workers get the last whole cores of `node`, and the control thread the next. They are
/// pinned only if a CPU is then left for the other threads.
CorePlan choose_cores(const Host& host, unsigned workers, bool pin, int node);

/// What the user's EAL arguments amount to. It has no workers if the EAL will refuse them.
CorePlan cores_given(const Host& host, const EalArguments& arguments);

}  // namespace rocegate::drivers
