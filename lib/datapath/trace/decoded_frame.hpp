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

    /// The frame inside VXLAN if the policy has VNIs, and otherwise the whole one.
    wire::Frame frame;
    std::size_t size = 0;
    bool is_well_formed = false;
    wire::NetworkId network{};
    std::optional<std::uint32_t> vni;
    wire::IpAddress tunnel_source;
};

}  // namespace rocegate::datapath
