#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/arguments.hpp"

namespace rocegate::mgmt {

/// Serves pages of text over HTTP. A connection costs no thread, and a new one displaces the one
/// that has gone longest without a request, so idle or slow clients keep nobody out.
class HttpServer {
public:
    struct Response {
        std::string text;
        bool is_available = true;  // or else the status is 503
    };
    struct Page {
        std::string path;
        std::function<Response()> render;
    };

    /// Well within the usual limit of 1,024 descriptors, which the state file needs too.
    static constexpr std::size_t kMostConnections = 128;

    /// Throws std::runtime_error.
    HttpServer(const HostAndPort& address, std::vector<Page> pages);
    ~HttpServer();
    HttpServer(const HttpServer&) = delete;
    HttpServer& operator=(const HttpServer&) = delete;

    std::uint16_t port() const;

private:
    struct Daemon;

    std::unique_ptr<Daemon> daemon_;
};

}  // namespace rocegate::mgmt
