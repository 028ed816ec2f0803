#pragma once

#include <functional>
#include <memory>
#include <string>

#include "mgmt/http_server.hpp"
#include "runtime/status.hpp"
#include "runtime/usage.hpp"

namespace rocegate::mgmt {

/// Serves /metrics for Prometheus, on a thread of its own.
class Metrics {
public:
    /// `address` is PORT, which means loopback, or ADDRESS:PORT. Throws InputError.
    Metrics(const std::string& address, std::function<runtime::Status()> read,
            std::function<runtime::TenantUsage()> read_usage);
    ~Metrics();
    Metrics(const Metrics&) = delete;
    Metrics& operator=(const Metrics&) = delete;

private:
    std::unique_ptr<HttpServer> server_;
};

}  // namespace rocegate::mgmt
