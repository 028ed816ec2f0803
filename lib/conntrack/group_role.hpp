#pragma once

#include <cstdint>

namespace rocegate::conntrack {

/// What a gateway is in its group. One that is in no group is a master.
enum class GroupRole : std::uint8_t {
    master,         // it decides on connections, and sees all their frames
    standby,        // it follows a master, and sees no frames
    active_master,  // it decides, and other members forward too
    active_member,  // it forwards, and asks the master about CM messages
    cut_off,        // it forwards what it knows, and has no master to ask
};

/// Only a master admits connections, says what is idle, reports changes and sends DREQs.
constexpr bool is_master(GroupRole role) {
    return role == GroupRole::master || role == GroupRole::active_master;
}

/// Whether a connection's frames may pass other members, unseen by this one.
constexpr bool shares_traffic(GroupRole role) {
    return role >= GroupRole::active_master;
}

}  // namespace rocegate::conntrack
