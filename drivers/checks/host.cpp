#include "drivers/checks/host.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace rocegate::drivers {

namespace fs = std::filesystem;

namespace {

constexpr const char* kOwnStatus = "/proc/self/status";

unsigned to_id(const std::string& text) {
    return static_cast<unsigned>(std::strtoul(text.c_str(), nullptr, 10));
}

}  // namespace

Host::Host(fs::path root) : root_(std::move(root)) {
    // The last of the four IDs is the one that counts for files.
    if (const auto ids = words(kOwnStatus, "Uid:"); !ids.empty()) account_.uid = to_id(ids.back());
    if (const auto ids = words(kOwnStatus, "Gid:"); !ids.empty())
        account_.groups.push_back(to_id(ids.back()));
    for (const std::string& id : words(kOwnStatus, "Groups:")) account_.groups.push_back(to_id(id));
    account_.name = std::to_string(account_.uid);
    std::istringstream users(read("/etc/passwd"));
    for (std::string line; std::getline(users, line);) {
        const std::vector<std::string> fields = absl::StrSplit(line, ':');
        if (fields.size() > 2 && fields[2] == account_.name) account_.name = fields[0];
    }
}

fs::path Host::locate(const fs::path& path) const {
    return root_ / path.relative_path();
}

bool Host::has(const fs::path& path) const {
    std::error_code absent;
    return fs::exists(locate(path), absent);
}

std::string Host::read(const fs::path& path) const {
    std::ostringstream text;
    text << std::ifstream(locate(path)).rdbuf();
    return std::string(absl::StripAsciiWhitespace(text.str()));
}

std::optional<std::int64_t> Host::number(const fs::path& path) const {
    const std::string text = read(path);
    char* end = nullptr;
    const std::int64_t value = std::strtoll(text.c_str(), &end, 0);
    return end == text.c_str() ? std::nullopt : std::optional(value);
}

std::vector<std::string> Host::words(const fs::path& path, const std::string& label) const {
    std::istringstream lines(read(path));
    for (std::string line; std::getline(lines, line);) {
        if (!line.starts_with(label)) continue;
        return absl::StrSplit(line.substr(label.size()), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    }
    return {};
}

std::string Host::link(const fs::path& path) const {
    std::error_code absent;
    return fs::read_symlink(locate(path), absent).filename();
}

std::vector<std::string> Host::list(const fs::path& path) const {
    std::vector<std::string> names;
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(locate(path), absent))
        names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
}

CpuSet Host::cpu_list(const fs::path& path) const {
    return parse_cpu_list(read(path)).value_or(CpuSet{});
}

CpuSet Host::allowed_cpus() const {
    const auto list = words(kOwnStatus, "Cpus_allowed_list:");
    const CpuSet online = online_cpus();
    const CpuSet allowed = list.empty() ? online : parse_cpu_list(list.front()).value_or(online);
    // The mask also covers the CPUs that could be plugged in.
    return online.empty() ? allowed : common(allowed, online);
}

CpuSet Host::online_cpus() const {
    return cpu_list("/sys/devices/system/cpu/online");
}

CpuSet Host::isolated_cpus() const {
    return cpu_list("/sys/devices/system/cpu/isolated");
}

CpuSet Host::cpus_of_node(int node) const {
    return cpu_list(fmt::format("/sys/devices/system/node/node{}/cpulist", node));
}

CpuSet Host::whole_cores(const CpuSet& cpus) const {
    CpuSet threads = cpus;
    for (const unsigned cpu : cpus) {
        threads.merge(cpu_list(
            fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)));
    }
    return threads;
}

/// A subfunction has no node of its own, and lies beneath its PCI function.
int Host::node_of_device(const fs::path& device) const {
    const auto own = number(device / "numa_node");
    return static_cast<int>(own ? *own : number(device / "../numa_node").value_or(kAnyNode));
}

fs::path Host::hugepages_of(int node) {
    if (node == kAnyNode) return "/sys/kernel/mm/hugepages";
    return fmt::format("/sys/devices/system/node/node{}/hugepages", node);
}

std::uint64_t Host::free_hugepage_bytes(int node) const {
    std::uint64_t bytes = 0;
    for (const std::string& size : list(hugepages_of(node))) {  // such as "hugepages-2048kB"
        const std::uint64_t page = std::uint64_t{to_id(size.substr(size.find('-') + 1))} << 10U;
        bytes += page * number(hugepages_of(node) / size / "free_hugepages").value_or(0);
    }
    return bytes;
}

bool Host::permits(const fs::path& path, unsigned rights) const {
    struct stat file {};
    if (stat(locate(path).c_str(), &file) != 0) return false;
    if (account_.uid == 0) return true;
    unsigned shift = std::ranges::count(account_.groups, file.st_gid) > 0 ? 3 : 0;
    if (file.st_uid == account_.uid) shift = 6;
    return (file.st_mode >> shift & rights) == rights;
}

bool Host::has_capability(unsigned capability) const {
    const auto mask = words(kOwnStatus, "CapEff:");
    return !mask.empty() && (std::strtoull(mask[0].c_str(), nullptr, 16) >> capability & 1U) != 0;
}

}  // namespace rocegate::drivers
