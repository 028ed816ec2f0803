#include "drivers/eal/allow_list.hpp"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::drivers {

namespace {

void allow(std::vector<Nic>& nics, const Nic& nic) {
    const auto known = std::ranges::find(nics, nic.device, &Nic::device);
    if (known == nics.end()) return nics.push_back(nic);
    if ((known->arguments + ",").find(nic.arguments + ",") == std::string::npos)
        known->arguments += nic.arguments;
}

/// What names no NIC is left as it is, for the EAL to judge.
Nic nic_in(const std::string& devargs) {
    const std::size_t comma = std::min(devargs.find(','), devargs.size());
    const std::string head = devargs.substr(0, comma);
    const auto [bus, device] = parse_nic_name(head).value_or(NicName{Bus::none, head});
    return {bus, device, devargs.substr(comma)};
}

/// A bond or a fail-safe port names its members among its arguments.
void allow_members(std::vector<Nic>& nics, const std::string& vdev, const std::string& port) {
    if (!vdev.starts_with("net_bonding") && !vdev.starts_with("eth_bond") &&
        !vdev.starts_with("net_failsafe"))
        return;
    const std::vector<std::string> words = absl::StrSplit(vdev, absl::ByAnyChar(",=()"));
    for (const std::string& word : words) {
        if (const auto name = parse_nic_name(word))
            allow(nics, {name->bus, name->device, "", port});
    }
}

/// Intel's drivers make representors only when they first open the NIC. A list can hold only
/// those of VFs, and the drivers that have other kinds can add them later.
std::string vf_representors(const Nic& nic, const std::vector<PortSpec>& ports) {
    std::vector<std::string> numbers;
    for (const PortSpec& port : ports) {
        const std::string number =
            port.representor.substr(port.representor.starts_with("vf") ? 2 : 0);
        if (port.device == nic.device && !number.empty() &&
            number.find_first_not_of("0123456789") == std::string::npos)
            numbers.push_back(number);
    }
    if (numbers.empty() || nic.arguments.find(",representor=") != std::string::npos) return "";
    return fmt::format(",representor=[{}]", fmt::join(numbers, ","));
}

}  // namespace

std::string Nic::subject() const {
    return port.empty() ? device : fmt::format("port {}: {}", quote(port), device);
}

std::vector<Nic> allow_list(const std::vector<PortSpec>& ports, const EalArguments& own) {
    std::vector<Nic> nics;
    for (const PortSpec& port : ports) {
        if (port.is_nic()) allow(nics, {port.bus, port.device, port.arguments, port.name});
        allow_members(nics, port.device + port.arguments, port.name);
    }
    for (const std::string& vdev : own.values("vdev")) allow_members(nics, vdev, "");
    for (const Nic& nic : nics) {
        const auto names_it = [&](const std::string& each) {
            return nic_in(each).device == nic.device;
        };
        const bool is_blocked = std::ranges::any_of(own.values("block"), names_it);
        if (is_blocked || (nic.bus == Bus::pci && own.has_any({"no-pci"}))) {
            throw InputError("{} is shut out by the EAL argument {}; leave that out", nic.subject(),
                             is_blocked ? "-b" : "--no-pci");
        }
    }
    for (const std::string& devargs : own.values("allow")) allow(nics, nic_in(devargs));
    for (Nic& nic : nics) nic.arguments += vf_representors(nic, ports);
    return nics;
}

}  // namespace rocegate::drivers
