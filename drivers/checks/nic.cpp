#include <fmt/format.h>
#include <fmt/ranges.h>
#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "drivers/checks/checks.hpp"

namespace rocegate::drivers {

namespace {

constexpr std::int64_t kNvidia = 0x15b3;

std::string iommu_cure(const Host& host) {
    const auto vendor = host.words("/proc/cpuinfo", "vendor_id");
    const bool is_intel = host.has("/sys/firmware/acpi/tables/DMAR") ||
                          (!vendor.empty() && vendor.back() == "GenuineIntel");
    // Linux turns the others on by itself, if the firmware has them.
    if (!is_intel || host.read("/proc/cmdline").find("intel_iommu=on") != std::string::npos)
        return "sudo systemctl reboot --firmware-setup  # and turn on VT-d, AMD-Vi or the SMMU";
    return "sudo mkdir -p /etc/default/grub.d && echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX "
           "intel_iommu=on iommu=pt\"' | sudo tee /etc/default/grub.d/iommu.cfg && sudo "
           "update-grub && sudo reboot";
}

class NicChecks {
public:
    NicChecks(const Host& host, const Nic& nic, Findings& findings)
        : host_(host), nic_(nic), findings_(findings) {}

    bool is_present() {
        if (!host_.has(path_))
            add(Level::failure, "device", "does not exist", "lspci -D -d ::0200");
        return host_.has(path_);
    }

    void check_driver() {
        if (nic_.bus == Bus::auxiliary || host_.number(path_ / "vendor") == kNvidia)
            return check_bifurcated();
        if (driver_ == "igb_uio" || driver_ == "uio_pci_generic") {
            return add(Level::warning, "binding",
                       fmt::format("is bound to {}, so no IOMMU confines it", driver_), bind());
        }
        check_group();
        if (!driver_.ends_with("vfio-pci") && !driver_.ends_with("vfio_pci")) {
            return add(Level::failure, "binding",
                       driver_.empty() ? "is bound to no driver, and DPDK needs vfio-pci"
                                       : fmt::format("is bound to the kernel's driver {}, and DPDK "
                                                     "needs vfio-pci",
                                                     driver_),
                       bind());
        }
        add(Level::ok, "binding", "is bound to vfio-pci");
        if (group_.empty()) return;
        const bool is_unconfined = host_.has("/dev/vfio/noiommu-" + group_);
        check_files(
            {"/dev/vfio/vfio", (is_unconfined ? "/dev/vfio/noiommu-" : "/dev/vfio/") + group_},
            "vfio-pci");
    }

    void check_pcie() {
        const auto width = host_.number(path_ / "current_link_width").value_or(0);
        const auto widest = host_.number(path_ / "max_link_width").value_or(0);
        if (width == 0) return;  // a VF has no link of its own
        const double speed = transfers("current_link_speed");
        const double fastest = transfers("max_link_speed");
        const std::string link = fmt::format("has a PCIe link of x{} at {} GT/s", width, speed);
        if (width >= widest && speed >= fastest) return add(Level::ok, "pcie", link);
        add(Level::warning, "pcie",
            fmt::format("{}, and could use x{} at {} GT/s in another slot", link, widest, fastest),
            "sudo dmidecode -t slot  # and move the card");
    }

private:
    using Level = Finding::Level;

    void add(Level level, const char* check, const std::string& what, std::string cure = "") {
        findings_.push_back(
            {level, check, fmt::format("{} {}", nic_.subject(), what), std::move(cure)});
    }

    double transfers(const char* file) const {
        return std::strtod(host_.read(path_ / file).c_str(), nullptr);
    }

    /// dpdk-devbind.py refuses a NIC whose interface has routes.
    std::string bind() const {
        std::vector<std::string> interfaces = host_.list(path_ / "net");
        for (const std::string& child : host_.list(path_)) {
            if (child.starts_with("virtio")) interfaces = host_.list(path_ / child / "net");
        }
        std::string command = "sudo modprobe vfio-pci && ";
        for (const std::string& name : interfaces)
            command += fmt::format("sudo ip link set {} down && ", name);
        return command + "sudo dpdk-devbind.py -b vfio-pci " + nic_.device;
    }

    void check_group() {
        if (group_.empty()) {
            return add(Level::failure, "iommu", "is in no IOMMU group, because the IOMMU is off",
                       iommu_cure(host_));
        }
        if (host_.read(path_ / "iommu_group/name") == "vfio-noiommu")
            return add(Level::warning, "iommu", "is confined by no IOMMU", iommu_cure(host_));
        std::vector<std::string> others;
        for (const std::string& device : host_.list(path_ / "iommu_group/devices")) {
            const std::string driver = host_.link(sysfs_path_of(Bus::pci, device) + "/driver");
            if (device != nic_.device && !driver.empty() && driver != "pcieport" &&
                driver != "pci-stub" && driver.find("vfio") == std::string::npos)
                others.push_back(device);
        }
        if (others.empty()) return add(Level::ok, "iommu", "is in IOMMU group " + group_);
        add(Level::failure, "iommu",
            fmt::format("shares IOMMU group {} with {}, which the kernel drives; VFIO takes only "
                        "whole groups, so give that up too or move the card",
                        group_, fmt::join(others, " and ")),
            fmt::format("sudo dpdk-devbind.py -b vfio-pci {}", fmt::join(others, " ")));
    }

    /// NVIDIA's NICs keep their kernel driver, and DPDK reaches them through verbs.
    void check_bifurcated() {
        if (!driver_.starts_with("mlx")) {
            return add(
                Level::failure, "binding",
                fmt::format("is bound to {}, and NVIDIA's NICs need their kernel driver",
                            driver_.empty() ? "no driver" : driver_),
                nic_.bus == Bus::pci
                    ? "sudo modprobe mlx5_core && sudo dpdk-devbind.py -b mlx5_core " + nic_.device
                    : fmt::format("echo {} | sudo tee /sys/bus/auxiliary/drivers/mlx5_core.sf/bind",
                                  nic_.device));
        }
        const auto verbs = host_.list(path_ / "infiniband_verbs");
        if (verbs.empty()) {
            return add(Level::failure, "binding", "has no verbs device",
                       fmt::format("sudo modprobe -a ib_uverbs {}_ib", driver_.substr(0, 4)));
        }
        add(Level::ok, "binding", fmt::format("is bound to {}, as it must be", driver_));
        check_files({"/dev/infiniband/" + verbs.front()}, "ib_uverbs");
        if (!host_.has_capability(CAP_NET_RAW) || !host_.has_capability(CAP_NET_ADMIN)) {
            add(Level::failure, "permissions", "needs root, or CAP_NET_RAW and CAP_NET_ADMIN",
                "sudo rocegate run ...");
        }
    }

    void check_files(const std::vector<std::string>& files, const std::string& module) {
        const std::string& user = host_.account().name;
        for (const std::string& file : files) {
            if (!host_.has(file)) {
                return add(Level::failure, "permissions",
                           fmt::format("needs {}, which is absent", file),
                           "sudo modprobe " + module);
            }
            if (host_.permits(file, R_OK | W_OK)) continue;
            return add(
                Level::failure, "permissions",
                fmt::format("needs {}, which user {} may not open", file, user),
                fmt::format("sudo chown {} {}  # nics.md has a udev rule that lasts", user, file));
        }
        add(Level::ok, "permissions", "may be opened by user " + user);
    }

    const Host& host_;
    const Nic& nic_;
    Findings& findings_;
    std::filesystem::path path_ = nic_.sysfs_path();
    std::string driver_ = host_.link(path_ / "driver");
    std::string group_ = host_.link(path_ / "iommu_group");
};

}  // namespace

void check_nic(const Host& host, const StartPlan& plan, const Nic& nic, Findings& findings) {
    NicChecks checks(host, nic, findings);
    if (!checks.is_present()) return;
    checks.check_driver();
    check_pmd(host, plan, nic, findings);
    checks.check_pcie();
}

void check_iommu(const Host& host, Findings& findings) {
    const auto is_ethernet = [&](const std::string& device) {
        return host.read(sysfs_path_of(Bus::pci, device) + "/class").starts_with("0x0200");
    };
    if (std::ranges::none_of(host.list("/sys/bus/pci/devices"), is_ethernet)) return;
    if (host.list("/sys/kernel/iommu_groups").empty()) {
        findings.push_back(
            {Finding::Level::advice, "iommu",
             "the IOMMU is off; most PCI ports need it, and kernel interfaces do not",
             iommu_cure(host)});
    } else {
        findings.push_back({Finding::Level::ok, "iommu", "the IOMMU is on"});
    }
}

}  // namespace rocegate::drivers
