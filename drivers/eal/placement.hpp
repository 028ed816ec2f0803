#pragma once

// Where this process's threads run, and where its memory lies.

#include <sys/types.h>

#include <vector>

#include "drivers/eal/cpu_set.hpp"

namespace rocegate::drivers {

inline constexpr pid_t kThisThread = 0;

std::vector<pid_t> list_threads();
bool is_pinned(pid_t thread);
/// A thread that has ended, or a CPU that the cgroup forbids, leaves things as they were.
void confine_thread(pid_t thread, const CpuSet& cpus);

/// Pages that this thread and its later children first touch come from `node` while it has any.
void prefer_node(int node);
/// Keeps what is mapped now in memory from its first use on. It touches nothing, since the tables
/// reserve far more than they use. The memlock limit may prevent it.
void lock_touched_memory();

}  // namespace rocegate::drivers
