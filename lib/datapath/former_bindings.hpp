#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "base/port_index.hpp"

namespace rocegate::datapath {

/// Where a host was, for the frames that the gateway sends it after it has left the policy. It then
/// has no bindings to outrank another tenant's MAC or route. An empty list allows any value.
class FormerBindings {
public:
    // These keep the first few values, and so may allow less than the host had.
    void add_port(PortIndex port) { add(ports_, port_count_, port); }
    void add_vlan(std::uint16_t vlan) { add(vlans_, vlan_count_, vlan); }

    std::span<const PortIndex> ports() const { return {ports_.data(), port_count_}; }
    std::span<const std::uint16_t> vlans() const { return {vlans_.data(), vlan_count_}; }
    bool allows(PortIndex port, std::uint16_t vlan) const {
        return (port_count_ == 0 || has(ports_, port_count_, port)) &&
               (vlan_count_ == 0 || has(vlans_, vlan_count_, vlan));
    }

private:
    using List = std::array<std::uint16_t, 8>;

    static bool has(const List& list, std::size_t count, std::uint16_t value) {
        return std::ranges::count(std::span(list).first(count), value) > 0;
    }
    static void add(List& list, std::uint8_t& count, std::uint16_t value) {
        if (count < list.size() && !has(list, count, value)) list[count++] = value;
    }

    List ports_{};
    List vlans_{};
    std::uint8_t port_count_ = 0;
    std::uint8_t vlan_count_ = 0;
};

}  // namespace rocegate::datapath
