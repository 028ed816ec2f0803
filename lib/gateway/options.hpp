#pragma once

#include "drivers/eal.hpp"
#include "qp/capacity.hpp"

namespace rocegate::gateway {

struct Options {
    drivers::PortOptions ports;
    drivers::EalOptions eal;
    std::vector<std::string> trunks;
    bool monitor = false;
    bool propagates_links = true;
    bool spin = false;
    std::size_t table_capacity = qp::kDefaultCapacity;
};

}  // namespace rocegate::gateway
