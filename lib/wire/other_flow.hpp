#pragma once

#include <optional>

#include "wire/control_protocol.hpp"

namespace rocegate::wire {

/// What a policy has to allow for a frame that is not RoCE.
struct OtherFlow {
    enum class Kind : std::uint8_t {
        unicast,
        multicast,
        control,    // of a protocol that an exception can list
        broadcast,  // or other IP that is not between two hosts' own addresses
        not_ip,     // and no link protocol
    };

    IpAddress source;
    IpAddress destination;
    std::uint32_t scope = 0;  // as in a Digest
    Mac source_mac{};
    std::uint16_t ethertype = 0;
    Kind kind = Kind::unicast;
    ControlProtocol protocol{};
    bool is_from_server = false;
    bool has_tunnelled_roce = false;

    bool operator==(const OtherFlow&) const = default;
};

/// Empty for RoCE, and for frames that `other = "members"` always passes or that no policy does.
std::optional<OtherFlow> other_flow_of(std::span<const std::uint8_t> bytes);

}  // namespace rocegate::wire
