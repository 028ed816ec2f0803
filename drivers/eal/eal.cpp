#include "drivers/eal/eal.hpp"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <getopt.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <sched.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <mutex>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "drivers/eal/start_plan.hpp"

namespace rocegate::drivers {

namespace {

/// DPDK has one log for the whole process.
struct EalWarnings {
    std::mutex mutex;
    std::vector<std::string> lines;
    bool are_logged = false;
} eal_warnings;

ssize_t take_log_line(void* /*cookie*/, const char* text, std::size_t size) {
    constexpr std::size_t kMostKept = 2;  // the first say why, the rest only that it failed
    const std::string line(absl::StripAsciiWhitespace({text, size}));
    const bool is_complaint = rte_log_cur_msg_loglevel() <= static_cast<int>(RTE_LOG_ERR);
    const std::lock_guard lock(eal_warnings.mutex);
    spdlog::log(
        is_complaint && eal_warnings.are_logged ? spdlog::level::warn : spdlog::level::debug,
        "DPDK: {}", line);
    if (is_complaint && eal_warnings.lines.size() < kMostKept) eal_warnings.lines.push_back(line);
    return static_cast<ssize_t>(size);
}

/// The EAL prints its whole usage text on standard output, which is for results.
class MutedStdout {
public:
    MutedStdout() {
        dup2(Descriptor(open("/dev/null", O_WRONLY | O_CLOEXEC), "open").get(), STDOUT_FILENO);
    }
    ~MutedStdout() {
        static_cast<void>(std::fflush(stdout));
        dup2(saved_.get(), STDOUT_FILENO);
    }
    MutedStdout(const MutedStdout&) = delete;
    MutedStdout& operator=(const MutedStdout&) = delete;

private:
    Descriptor saved_{fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "dup"};
};

}  // namespace

Eal::Eal(const EalOptions& options, const std::vector<PortSpec>& ports)
    : Eal(plan_start(Host(), ports, {}, options, 0)) {}

Eal::Eal(const StartPlan& plan)
    : has_memif_(std::ranges::any_of(
          plan.ports, [](const PortSpec& port) { return uses_driver(port, "memif"); })) {
    // The EAL keeps pointers into its arguments.
    static std::vector<std::string> arguments;
    arguments = plan.arguments;
    const std::string shown = fmt::format("{}", fmt::join(arguments, " "));
    spdlog::debug("EAL arguments: {}", shown);

    arguments.insert(arguments.begin(), "rocegate");
    std::vector<char*> pointers;
    pointers.reserve(arguments.size() + 1);
    for (std::string& each : arguments) pointers.push_back(each.data());
    pointers.push_back(nullptr);
    rte_openlog_stream(fopencookie(nullptr, "w", {.write = take_log_line}));
    const MutedStdout muted;
    if (rte_eal_init(static_cast<int>(arguments.size()), pointers.data()) < 0) {
        throw InputError("DPDK does not start with the EAL arguments \"{}\": {}", shown,
                         explain(rte_errno));
    }
    explain(0);  // whatever it said, it got by
}

Eal::~Eal() {
    // DPDK 22.11's memif driver never unregisters its listener. The interrupt thread, which runs
    // on, would read that handle from memory that the cleanup unmaps.
    if (!has_memif_) rte_eal_cleanup();
}

std::string Eal::explain(int error) {
    const std::lock_guard lock(eal_warnings.mutex);
    const auto lines = std::exchange(eal_warnings.lines, {});
    return lines.empty() ? rte_strerror(std::abs(error))
                         : fmt::format("{}", fmt::join(lines, "; "));
}

void Eal::log_eal_warnings() {
    const std::lock_guard lock(eal_warnings.mutex);
    eal_warnings.are_logged = true;
}

unsigned WorkerThreads::size() {
    return std::max(1U, rte_lcore_count() - 1);
}

WorkerThreads::WorkerThreads(std::vector<std::function<void()>> jobs) : jobs_(std::move(jobs)) {
    if (rte_lcore_count() == 1) {
        stand_in_ = std::jthread([this] {
            const rte_cpuset_t cpus = rte_lcore_cpuset(rte_get_main_lcore());
            sched_setaffinity(0, sizeof cpus, &cpus);
            rte_thread_register();  // for a mempool cache
            jobs_.front()();
            rte_thread_unregister();
        });
        return;
    }
    const auto run = [](void* job) {
        (*static_cast<std::function<void()>*>(job))();
        return 0;
    };
    unsigned lcore = -1U;
    for (auto& job : jobs_) {
        job = [this, work = std::move(job)] {
            work();
            finished_.fetch_add(1, std::memory_order_release);
        };
        lcore = rte_get_next_lcore(lcore, 1, 0);
        rte_eal_remote_launch(run, &job, lcore);
    }
}

WorkerThreads::~WorkerThreads() {
    rte_eal_mp_wait_lcore();
    static_cast<void>(finished_.load(std::memory_order_acquire));
}

}  // namespace rocegate::drivers
