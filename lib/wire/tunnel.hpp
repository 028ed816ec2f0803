#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "wire/frame.hpp"

namespace rocegate::wire {

/// Whether an Ethernet frame carries RoCE inside VXLAN, Geneve, GRE, ERSPAN, MPLS or IP, in up to
/// four layers. It goes by the inner Ethertype and UDP port, and checks nothing else of the RoCE.
/// `if_hidden` is the answer for a frame with more layers, and for a tunnel's tiny first fragment.
bool is_tunnelled_roce(std::span<const std::uint8_t> frame, bool if_hidden = false);

/// What lies inside a frame's wrappers.
struct Unwrapped {
    std::size_t offset = 0;
    std::uint16_t bare_type = 0;  // its Ethertype, if it has no Ethernet header
    bool is_mirrored = false;
    std::uint32_t vni = 0;
    std::uint16_t unknown_type = 0;  // of a wrapper that could not be read
    /// The outermost tunnel's DSCP and ECN, with the congestion mark of any tunnel inside it.
    std::optional<std::uint8_t> outer_class;
};

/// Looks behind a switch's mirror (ERSPAN I to III, and GRE of the types 0x6558 and 0x8949). With
/// `strips_tunnels`, it goes on through any tunnels that have RoCE inside.
Unwrapped unwrap(std::span<const std::uint8_t> frame, bool strips_tunnels);

/// Returns where the inner frame begins. A bare packet first gets the outer MACs in front of it.
std::size_t put_ethernet(std::span<std::uint8_t> frame, const Unwrapped& inner);

}  // namespace rocegate::wire
