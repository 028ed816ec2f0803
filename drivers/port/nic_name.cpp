#include "drivers/port/nic_name.hpp"

#include <fmt/format.h>
#include <rte_pci.h>

namespace rocegate::drivers {

std::optional<NicName> parse_nic_name(std::string text) {
    const std::string auxiliary = bus_prefix(Bus::auxiliary);
    if (text.starts_with(auxiliary) && text != auxiliary)
        return NicName{Bus::auxiliary, text.substr(auxiliary.size())};
    if (text.starts_with("mlx5_core.sf.")) return NicName{Bus::auxiliary, text};
    if (text.starts_with("pci:")) text.erase(0, text.find(':') + 1);
    rte_pci_addr address{};
    if (rte_pci_addr_parse(text.c_str(), &address) != 0) return std::nullopt;
    return NicName{Bus::pci, fmt::format("{:04x}:{:02x}:{:02x}.{:x}", address.domain, address.bus,
                                         address.devid, address.function)};
}

std::string bus_prefix(Bus bus) {
    return bus == Bus::auxiliary ? "auxiliary:" : "";
}

std::string sysfs_path_of(Bus bus, const std::string& device) {
    return fmt::format("/sys/bus/{}/devices/{}", bus == Bus::auxiliary ? "auxiliary" : "pci",
                       device);
}

}  // namespace rocegate::drivers
