#pragma once

// Whether a machine is ready for a plan. `doctor` prints the findings, and `run` logs them and
// gives the failures as the cause when it cannot start. The checks only read.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "drivers/checks/host.hpp"
#include "drivers/eal/start_plan.hpp"

namespace rocegate::drivers {

struct Finding {
    enum class Level {
        ok,
        advice,   // it could be tuned
        warning,  // it runs, but may lose frames
        failure,  // it does not start
    };

    Level level = Level::ok;
    std::string check;
    std::string message;
    std::string cure;  // a shell command, or options to add

    /// The message and its cure in a line.
    std::string text() const;
};

using Findings = std::vector<Finding>;

/// Its IOMMU group, its driver in the kernel and in DPDK, its device files and its PCIe link.
void check_nic(const Host& host, const StartPlan& plan, const Nic& nic, Findings& findings);
void check_pmd(const Host& host, const StartPlan& plan, const Nic& nic, Findings& findings);
/// For a plan that has no ports yet. It says nothing unless the machine has a NIC on PCI.
void check_iommu(const Host& host, Findings& findings);
void check_interface(const Host& host, const StartPlan& plan, const PortSpec& port,
                     Findings& findings);
/// Whether its kernel interfaces can be taken from the machine. It asks the running kernel, and is
/// no part of check_all(), since opening the port tells `run` the same.
void check_in_line(const Host& host, const PortSpec& port, Findings& findings);
/// For ports between which frames pass unchanged. It asks the running kernel too.
void check_same_mtu(std::span<const PortSpec> ports, Findings& findings);
/// Hugepages, their mount, and the memlock limit.
void check_memory(const Host& host, const StartPlan& plan, Findings& findings);
/// Their number, NUMA nodes, siblings and isolation.
void check_cores(const Host& host, const StartPlan& plan, Findings& findings);
/// The kernel's settings that a router depends on.
void check_routing(const Host& host, Findings& findings);

/// For the gateway's own files. What is to be written need not exist yet.
Finding check_readable(const Host& host, const std::filesystem::path& path);
Finding check_writable(const Host& host, const std::filesystem::path& path);

Findings check_all(const Host& host, const StartPlan& plan);

}  // namespace rocegate::drivers
