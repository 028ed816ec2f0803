#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <set>

#include "app/probe/probe.hpp"
#include "base/error.hpp"
#include "drivers/verbs/devices.hpp"

namespace rocegate::probe {

namespace {

std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), HOST_NAME_MAX);
    return name.data();
}

}  // namespace

int print_stanza(const Options& options) {
    auto interfaces = drivers::list_roce_interfaces();
    // A VLAN repeats its parent's link-local address, and a policy takes each only once.
    std::set<wire::IpAddress> seen;
    for (auto& each : interfaces) {
        std::erase_if(each.addresses,
                      [&](const wire::IpAddress& address) { return !seen.insert(address).second; });
    }
    std::erase_if(interfaces, [](const auto& each) { return each.addresses.empty(); });
    if (interfaces.empty()) throw InputError("no RDMA device of this host has a RoCEv2 address");

    const std::string name = options.name.empty() ? host_name() : options.name;
    for (const auto& each : interfaces) {
        std::vector<std::string> addresses;
        for (const auto& address : each.addresses) addresses.push_back(address.to_string());
        std::vector<std::uint16_t> keys;
        for (const wire::PKey key : each.pkeys) keys.push_back(key.value());
        fmt::print("# {} port {} on {}. Its P_Key table: {:#06x}\n", each.device, each.port,
                   each.interface, fmt::join(keys, " "));
        fmt::print("[[endpoint]]\nname = {:?}\n",
                   interfaces.size() == 1 ? name : name + "-" + each.interface);
        fmt::print("addresses = [{:?}]\n", fmt::join(addresses, ", "));
        if (each.mac) fmt::print("mac = {:?}\n", each.mac->to_string());
        if (each.guid.value != 0) fmt::print("guid = {:?}\n", each.guid.to_string());
        fmt::print("\n");
    }
    return 0;
}

}  // namespace rocegate::probe
