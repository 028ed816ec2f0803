#pragma once

#include <optional>
#include <string>

namespace rocegate::drivers {

/// Where a device is. Virtual devices are on none, and subfunctions are on the auxiliary bus.
enum class Bus { none, pci, auxiliary };

struct NicName {
    Bus bus;
    std::string device;  // as sysfs names it
};

/// Reads a PCI address such as "3b:00.0", or a subfunction such as "mlx5_core.sf.2". Either may
/// have its bus in front, as the EAL allows.
std::optional<NicName> parse_nic_name(std::string text);
/// What the EAL needs in front of the device's name.
std::string bus_prefix(Bus bus);
std::string sysfs_path_of(Bus bus, const std::string& device);

}  // namespace rocegate::drivers
