#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drivers/netlink/netlink_messages.hpp"

namespace rocegate::drivers {

/// The machine's addresses at one moment, other than the link-local ones. It needs no rights.
class OwnAddresses {
public:
    /// Throws std::system_error.
    OwnAddresses();

    /// Describes one that is on the interface, or on one that receives through it, such as its
    /// bridge or a VLAN of it. With `only`, it looks for that address alone.
    std::optional<std::string> behind(int interface,
                                      std::optional<wire::IpAddress> only = {}) const;
    /// Null if there is no such interface.
    const netlink::Link* link(int interface) const;

private:
    std::map<int, netlink::Link> links_;
    std::multimap<int, int> uppers_;
    std::multimap<int, wire::IpAddress> addresses_;
};

/// Throws InputError if the machine has an address behind the interface.
void refuse_addressed_interface(const std::string& name);

}  // namespace rocegate::drivers
