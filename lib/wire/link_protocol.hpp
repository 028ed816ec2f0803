#pragma once

// What the protocols of one link say about addresses. All of this reads frames that the parser has
// accepted and found not to be RoCE. `size` is the whole length of such a frame.

#include <optional>

#include "wire/frame.hpp"

namespace rocegate::wire {

/// The one behind any VLAN tags.
inline std::uint16_t ethertype_of(const Frame& frame) {
    return view<Be16>(frame.ip() - sizeof(Be16)).get();
}

/// Whether a frame that is not IP is one that hosts and switches need in order to run a link, such
/// as ARP, LLDP, LACP or spanning tree.
bool is_link_protocol(const Frame& frame, std::size_t size);

/// Whether it is a pause frame or LACP, which a NIC may obey at its own MAC too.
bool stays_on_its_link(const Frame& frame);

/// What its receivers would conclude from an ARP or ND message: that its addresses are at its MACs.
struct AddressClaim {
    IpAddress sender;
    IpAddress subject;  // an advertisement's target, or the address that a probe is about to take
    Mac mac;            // as stated in the message, or else the frame's source
    bool has_rival_macs = false;  // it states several, and receivers differ in which they take
};

std::optional<AddressClaim> claim_of(const Frame& frame, std::size_t size);

/// The address of the one host that a unicast ARP message is for.
std::optional<IpAddress> arp_receiver_of(const Frame& frame, std::size_t size);

}  // namespace rocegate::wire
