#include "drivers/eal/placement.hpp"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <string>

namespace rocegate::drivers {

std::vector<pid_t> list_threads() {
    std::vector<pid_t> threads;
    std::error_code absent;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", absent))
        threads.push_back(std::stoi(task.path().filename()));
    return threads;
}

bool is_pinned(pid_t thread) {
    cpu_set_t mask;
    return sched_getaffinity(thread, sizeof mask, &mask) == 0 && CPU_COUNT(&mask) == 1;
}

void confine_thread(pid_t thread, const CpuSet& cpus) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (const unsigned cpu : cpus) CPU_SET(cpu, &mask);
    sched_setaffinity(thread, sizeof mask, &mask);
}

void prefer_node(int node) {
    constexpr int kMaskBits = sizeof(unsigned long) * CHAR_BIT;
    if (node < 0 || node >= kMaskBits) return;
    const unsigned long mask = 1UL << static_cast<unsigned>(node);
    // The kernel reads one bit fewer than it is told.
    syscall(SYS_set_mempolicy, MPOL_PREFERRED, &mask, kMaskBits + 1);
}

void lock_touched_memory() {
    mlockall(MCL_CURRENT | MCL_ONFAULT);
}

}  // namespace rocegate::drivers
