#pragma once

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <rte_config.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "drivers/eal/start_plan.hpp"

namespace rocegate::test {

/// The sysfs and procfs of a machine that is ready, for root. Each of its two NUMA nodes has four
/// cores of two threads, and CPU n + 8 is the sibling of CPU n. It has two Intel NICs on node 0.
class MockMachine {
public:
    static constexpr const char* kLeft = "0000:01:00.0";
    static constexpr const char* kRight = "0000:02:00.0";

    MockMachine() {
        std::string name = std::filesystem::temp_directory_path() / "machine-XXXXXX";
        root_ = mkdtemp(name.data());
        write("/sys/devices/system/cpu/online", "0-15");
        write("/sys/devices/system/node/node0/cpulist", "0-3,8-11");
        write("/sys/devices/system/node/node1/cpulist", "4-7,12-15");
        for (unsigned cpu = 0; cpu < 16; ++cpu) {
            write(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
                  fmt::format("{},{}", cpu % 8, cpu % 8 + 8));
        }
        set_process(0, "1ffffffffff", "0-15");
        write("/proc/self/limits", "Max locked memory         8388608     8388608     bytes");
        write("/proc/cpuinfo", "vendor_id\t: GenuineIntel");
        write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nrocegate:x:64999:64999::/:/bin/false");
        write("/dev/vfio/vfio", "", 0666);
        set_hugepages(512, 512);
        add_nic(kLeft, 1);
        add_nic(kRight, 2);
        add_pmd("ice", 0x8086, 0x1592);
    }
    ~MockMachine() { std::filesystem::remove_all(root_); }
    MockMachine(const MockMachine&) = delete;
    MockMachine& operator=(const MockMachine&) = delete;

    static std::string pci(const std::string& address) { return "/sys/bus/pci/devices/" + address; }

    void write(const std::string& path, const std::string& text, unsigned mode = 0644) const {
        std::ofstream(prepare(path)) << text << '\n';
        set_mode(path, mode);
    }
    void set_mode(const std::string& path, unsigned mode) const {
        std::filesystem::permissions(root_ + path, static_cast<std::filesystem::perms>(mode));
    }
    void link(const std::string& path, const std::string& target) const {
        remove(path);
        std::filesystem::create_symlink(root_ + target, prepare(path));
    }
    void remove(const std::string& path) const { std::filesystem::remove_all(root_ + path); }

    void set_process(unsigned uid, const std::string& capabilities, const std::string& cpus) const {
        write("/proc/self/status",
              fmt::format("Uid:\t{0}\t{0}\t{0}\t{0}\nGid:\t{0}\t{0}\t{0}\t{0}\nGroups:\t\n"
                          "CapEff:\t{1}\nCpus_allowed_list:\t{2}",
                          uid, capabilities, cpus));
    }
    void set_hugepages(unsigned on_first, unsigned on_second) const {
        for (const auto& [node, count] :
             {std::pair{0, on_first}, {1, on_second}, {drivers::kAnyNode, on_first + on_second}}) {
            const auto folder = drivers::Host::hugepages_of(node) / "hugepages-2048kB";
            write(folder / "free_hugepages", std::to_string(count));
            write(folder / "nr_hugepages", std::to_string(count));
        }
    }
    void add_nic(const std::string& address, unsigned group) const {
        write(pci(address) + "/vendor", "0x8086");
        write(pci(address) + "/device", "0x1592");
        write(pci(address) + "/numa_node", "0");
        for (const char* which : {"/current", "/max"}) {
            write(pci(address) + which + "_link_width", "16");
            write(pci(address) + which + "_link_speed", "16.0 GT/s PCIe");
        }
        bind(address, "vfio-pci");
        const std::string folder = fmt::format("/sys/kernel/iommu_groups/{}", group);
        link(folder + "/devices/" + address, pci(address));
        link(pci(address) + "/iommu_group", folder);
        write(fmt::format("/dev/vfio/{}", group), "", 0600);
    }
    void bind(const std::string& address, const std::string& driver) const {
        link(pci(address) + "/driver", "/sys/bus/pci/drivers/" + driver);
    }
    void add_pmd(const std::string& name, unsigned vendor, unsigned device) const {
        write(fmt::format("{}/librte_net_{}.so.1", RTE_EAL_PMD_PATH, name),
              fmt::format(R"(ELF{0}PMD_INFO_STRING= {{"pci_ids": [[{1}, {2}, 65535, 65535]]}}{0})",
                          '\0', vendor, device));
    }

    drivers::Host host() const { return drivers::Host(root_); }

    /// The ports and the EAL arguments are each separated by spaces.
    drivers::StartPlan plan(const std::string& ports, const std::string& eal = "",
                            unsigned workers = 1) const {
        const drivers::PortOptions options{.ports = absl::StrSplit(ports, ' ', absl::SkipEmpty())};
        return plan_start(host(), parse_ports(options, host()), options,
                          {absl::StrSplit(eal, ' ', absl::SkipEmpty()), workers}, 2048);
    }

private:
    std::string prepare(const std::string& path) const {
        std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
        return root_ + path;
    }

    std::string root_;
};

}  // namespace rocegate::test
