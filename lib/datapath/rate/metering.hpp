#pragma once

// Which frames a rate counts.

#include "datapath/packet.hpp"

namespace rocegate::datapath {

enum class Metering : std::uint8_t {
    full,
    in_order,  // free, but it may not overtake frames of its QP
    exempt,
};

/// For a permitted frame.
Metering metering_of(const Ruleset& rules, const Packet& packet);

}  // namespace rocegate::datapath
