#pragma once

#include <string>
#include <vector>

#include "drivers/eal/eal_arguments.hpp"
#include "drivers/port/port_spec.hpp"

namespace rocegate::drivers {

/// A PCI function or subfunction that the EAL is to open.
struct Nic {
    Bus bus = Bus::pci;
    std::string device;
    std::string arguments;  // its driver's, each with a comma in front
    std::string port;       // the name of the first port that uses it, if one does

    std::string sysfs_path() const { return sysfs_path_of(bus, device); }
    /// How a message about it begins.
    std::string subject() const;
};

/// The NICs of the ports, the members of bonds, and those that the user's own arguments allow.
/// Each comes once, with its arguments from all those places. Throws InputError if the user's
/// arguments shut one out.
std::vector<Nic> allow_list(const std::vector<PortSpec>& ports, const EalArguments& own);

}  // namespace rocegate::drivers
