#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wire/address.hpp"
#include "wire/pkey.hpp"

namespace rocegate::drivers {

/// A port's RoCEv2 addresses on one network interface.
struct RoceInterface {
    std::string device;
    unsigned port = 0;
    std::string interface;
    wire::Guid guid;  // of the node, which is the one in CM messages
    std::optional<wire::Mac> mac;
    std::vector<wire::IpAddress> addresses;
    std::vector<wire::PKey> pkeys;
};

/// Throws if the host has no RDMA device at all.
void require_rdma_device();

std::vector<RoceInterface> list_roce_interfaces();

}  // namespace rocegate::drivers
