#pragma once

#include <string>
#include <vector>

#include "base/port_index.hpp"
#include "forward/options.hpp"

namespace rocegate::forward {

/// Which VLANs each port of a bridge carries. VLAN 0 stands for frames that stay untagged.
class VlanMap {
public:
    static constexpr std::size_t kVlans = 4096;

    /// Throws InputError.
    VlanMap(const std::vector<std::string>& port_names, const BridgeOptions& options);

    /// Each of the two is as in its option, without the port's name. Throws InputError.
    void add_port(PortIndex port, const std::string& name, const std::optional<std::string>& access,
                  const std::optional<std::string>& vlans);
    void remove_port(PortIndex port);

    const PortMask& members(std::uint16_t vlan) const { return members_[vlan]; }
    /// The VLAN of a port's untagged frames.
    std::uint16_t access_vlan(PortIndex port) const { return access_[port]; }
    /// The VLAN of a frame that comes with this tag, which is 0 for none.
    std::uint16_t vlan_on_arrival(PortIndex port, std::uint16_t tag) const {
        return tag == 0 ? access_[port] : tag;
    }
    bool is_untagged_on(PortIndex port, std::uint16_t vlan) const {
        return vlan != 0 && access_[port] == vlan;
    }
    bool has_access_ports() const { return access_ports_.any(); }
    /// Whether the port takes every frame as it is.
    bool carries_all(PortIndex port) const { return !restricted_[port]; }

private:
    void apply(const std::vector<std::string>& port_names, const BridgeOptions& options);
    void restrict(PortIndex port);

    std::vector<PortMask> members_;
    std::vector<std::uint16_t> access_;
    PortMask restricted_;
    PortMask access_ports_;
};

}  // namespace rocegate::forward
