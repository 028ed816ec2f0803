#pragma once

#include <cstdint>
#include <vector>

#include "drivers/port/driver_traits.hpp"

namespace rocegate::drivers {

struct PortLosses {
    std::uint64_t missed;  // for want of descriptors, mbufs or room in the NIC
    std::uint64_t receive_errors;
    std::uint64_t send_errors;

    PortLosses operator+(const PortLosses& other) const {
        return {missed + other.missed, receive_errors + other.receive_errors,
                send_errors + other.send_errors};
    }
};

/// Reads the frames that a port has lost by itself.
class LossCounters {
public:
    LossCounters() = default;
    LossCounters(std::uint16_t port, const DriverTraits& traits);

    PortLosses read() const;

private:
    std::uint16_t port_ = 0;
    std::vector<std::uint64_t> xstat_ids_;
    std::vector<std::uint64_t PortLosses::*> xstat_sums_;
};

}  // namespace rocegate::drivers
