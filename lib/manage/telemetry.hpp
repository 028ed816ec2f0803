#pragma once

#include <functional>

#include "gateway/status.hpp"

namespace rocegate::manage {

/// Answers the /rocegate commands of DPDK's telemetry for as long as it exists.
class Telemetry {
public:
    explicit Telemetry(std::function<gateway::Status()> read);
    ~Telemetry();
    Telemetry(const Telemetry&) = delete;
    Telemetry& operator=(const Telemetry&) = delete;
};

}  // namespace rocegate::manage
