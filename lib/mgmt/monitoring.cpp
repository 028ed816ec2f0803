#include "mgmt/monitoring.hpp"

#include <spdlog/spdlog.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "mgmt/metrics.hpp"

namespace rocegate::mgmt {

namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(100);
constexpr Duration kProgressTimeout = std::chrono::seconds(5);

HttpServer::Response unavailable(std::string_view reason) {
    return {fmt::format("{}\n", reason), false};
}

std::string unreadiness_of(const ha::GroupStatus& group) {
    return group.forwards ? "" : "not forwarding: " + group.describe_state();
}

}  // namespace

MonitoringServer::MonitoringServer(const std::string& address) {
    std::optional<HostAndPort> parsed = HostAndPort::parse(address);
    if (parsed && parsed->host.empty()) parsed->host = "127.0.0.1";
    try {
        server_.emplace(parsed.value(), std::vector{page("/metrics", &Source::metrics),
                                                    page("/healthz", &Source::liveness),
                                                    page("/readyz", &Source::readiness)});
    } catch (const std::exception&) {
        throw InputError(
            "--metrics: cannot listen on {}; it takes [ADDRESS:]PORT, and the port must be free",
            quote(address));
    }
    parsed->port = server_->port();
    spdlog::info("metrics at http://{}/metrics", parsed->to_string());
}

HttpServer::Page MonitoringServer::page(std::string path,
                                        HttpServer::Response (Source::*answer)()) {
    return {std::move(path), [this, answer] {
                const std::lock_guard lock(mutex_);
                return source_ != nullptr ? (source_->*answer)() : unavailable(phase_);
            }};
}

MonitoringServer::Source::Source(MonitoringServer& server, Appliance& appliance)
    : server_(server),
      render_metrics_(metrics_renderer(
          [&appliance] { return appliance.status(); },
          [&appliance] { return appliance.gateway.ledger().by_tenant(steady_now()); })),
      progress_check_(
          "health",
          [this, &appliance] {
              appliance.gateway.await_progress();
              auto reason = appliance.group ? unreadiness_of(appliance.group->status()) : "";
              const std::lock_guard lock(unreadiness_mutex_);
              unreadiness_ = std::move(reason);
              return kProgressInterval;
          },
          kProgressTimeout) {
    progress_check_.run_now();
    const std::lock_guard lock(server_.mutex_);
    server_.source_ = this;
}

MonitoringServer::Source::~Source() {
    const std::lock_guard lock(server_.mutex_);
    server_.source_ = nullptr;
    server_.phase_ = "stopping";
}

/// A scrape needs the control core. It runs on another thread, so that the server's only thread can
/// still answer /healthz if that core hangs.
HttpServer::Response MonitoringServer::Source::metrics() {
    const auto ends_within = [this](Duration time) {
        return scrape_.wait_for(time) == std::future_status::ready;
    };
    // A scrape that was given up, and has ended since, is out of date.
    if (!scrape_.valid() || ends_within({}))
        scrape_ = std::async(std::launch::async, render_metrics_);
    while (!ends_within(5 * kProgressInterval)) {
        if (progress_check_.is_stuck()) return unavailable("stuck");
    }
    return {scrape_.get()};
}

HttpServer::Response MonitoringServer::Source::liveness() {
    return progress_check_.is_stuck() ? unavailable("stuck") : HttpServer::Response{"ok\n"};
}

HttpServer::Response MonitoringServer::Source::readiness() {
    if (is_stopping_) return unavailable("stopping");
    const std::lock_guard lock(unreadiness_mutex_);
    return unreadiness_.empty() ? liveness() : unavailable(unreadiness_);
}

}  // namespace rocegate::mgmt
