#pragma once

#include "policy/policy.hpp"
#include "wire/frame.hpp"

namespace rocegate::datapath {

/// A frame's headers and network, found from its bytes alone. It is for reports and filters, which
/// also see frames that no stage has parsed.
struct DecodedFrame {
    DecodedFrame(const policy::Policy& policy, std::span<const std::uint8_t> bytes);

    /// The sender and the receiver. For ARP they are the address that it claims and the one that it
    /// is for.
    std::array<std::optional<wire::IpAddress>, 2> addresses() const;

    /// The frame inside VXLAN if that is what the policy judges, and otherwise the whole one.
    wire::Frame frame;
    std::size_t size = 0;
    bool is_well_formed = false;
    wire::NetworkId network{};
    std::optional<std::uint32_t> vni;
    // With a VNI, of the outer packet.
    std::array<wire::IpAddress, 2> tunnel_ends;
    wire::NetworkId outer_network{};
};

}  // namespace rocegate::datapath
