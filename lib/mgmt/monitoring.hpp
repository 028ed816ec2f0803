#pragma once

#include <atomic>
#include <future>
#include <mutex>
#include <optional>
#include <string>

#include "base/background_job.hpp"
#include "mgmt/appliance.hpp"
#include "mgmt/http_server.hpp"

namespace rocegate::mgmt {

/// Serves /metrics, /healthz and /readyz. It listens before the gateway exists, since a start may
/// have to wait for etcd. Without a Source, every page answers 503.
class MonitoringServer {
public:
    /// Answers for a gateway that has started.
    class Source {
    public:
        Source(MonitoringServer& server, Appliance& appliance);
        ~Source();
        Source(const Source&) = delete;
        Source& operator=(const Source&) = delete;

        void note_stopping() { is_stopping_ = true; }

    private:
        friend MonitoringServer;

        HttpServer::Response metrics();
        HttpServer::Response liveness();
        HttpServer::Response readiness();

        MonitoringServer& server_;
        std::function<std::string()> render_metrics_;
        std::future<std::string> scrape_;
        std::mutex unreadiness_mutex_;
        std::string unreadiness_ = "starting";  // empty while the gateway forwards
        std::atomic<bool> is_stopping_{false};
        BackgroundJob progress_check_;
    };

    /// `address` is PORT, which means loopback, or ADDRESS:PORT. Throws InputError.
    explicit MonitoringServer(const std::string& address);

private:
    HttpServer::Page page(std::string path, HttpServer::Response (Source::*answer)());

    std::mutex mutex_;  // held while the source answers
    Source* source_ = nullptr;
    const char* phase_ = "starting";  // while there is no source
    std::optional<HttpServer> server_;
};

}  // namespace rocegate::mgmt
