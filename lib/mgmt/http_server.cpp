#include "mgmt/http_server.hpp"

#include <microhttpd.h>
#include <netdb.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <zlib.h>

#include <algorithm>
#include <list>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace rocegate::mgmt {

namespace {

constexpr unsigned kIdleSeconds = 30;

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressList resolve(const HostAndPort& address) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found) !=
        0)
        throw std::runtime_error("no such address");
    return {found, &freeaddrinfo};
}

std::string gzip(std::string& text) {
    constexpr int kGzipWindow = MAX_WBITS + 16;
    z_stream stream{};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        throw std::bad_alloc();
    }
    std::string packed(deflateBound(&stream, text.size()), '\0');
    stream.next_in = reinterpret_cast<Bytef*>(text.data());
    stream.avail_in = static_cast<uInt>(text.size());
    stream.next_out = reinterpret_cast<Bytef*>(packed.data());
    stream.avail_out = static_cast<uInt>(packed.size());
    deflate(&stream, Z_FINISH);
    packed.resize(stream.total_out);
    deflateEnd(&stream);
    return packed;
}

MHD_Result respond(MHD_Connection* connection, unsigned status, std::string body) {
    const char* accepted =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ACCEPT_ENCODING);
    const bool packs =
        accepted != nullptr && std::string_view(accepted).find("gzip") != std::string_view::npos;
    if (packs) body = gzip(body);
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
        MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY),
        &MHD_destroy_response);
    if (!response) return MHD_NO;
    MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; charset=utf-8");
    if (packs) MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
    return MHD_queue_response(connection, status, response.get());
}

}  // namespace

/// The callbacks all run on libmicrohttpd's one thread.
struct HttpServer::Daemon {
    static MHD_Result answer(void* self, MHD_Connection* connection, const char* path,
                             const char* method, const char* /*version*/, const char* /*upload*/,
                             std::size_t* /*upload_size*/, void** /*request*/) {
        Daemon& daemon = *static_cast<Daemon*>(self);
        const auto own = std::ranges::find(daemon.connections, connection);
        if (own != daemon.connections.end())
            daemon.connections.splice(daemon.connections.end(), daemon.connections, own);
        try {
            const auto page = std::ranges::find_if(daemon.pages, [&](const Page& each) {
                return path == each.path || std::string_view(path).starts_with(each.path + '/');
            });
            if (page == daemon.pages.end())
                return respond(connection, MHD_HTTP_NOT_FOUND,
                               "See " + daemon.pages.front().path + "\n");
            if (std::string_view(method) != "GET" && std::string_view(method) != "HEAD")
                return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET\n");
            auto [text, is_available] = page->render();
            return respond(connection, is_available ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                           std::move(text));
        } catch (const std::exception& error) {
            spdlog::warn("cannot serve {}: {}", quote(path), error.what());
            return MHD_NO;
        }
    }

    static void track(void* self, MHD_Connection* connection, void** /*context*/,
                      MHD_ConnectionNotificationCode change) {
        auto& connections = static_cast<Daemon*>(self)->connections;
        connections.remove(connection);
        if (change != MHD_CONNECTION_NOTIFY_STARTED) return;
        connections.push_back(connection);
        if (connections.size() <= kMostConnections) return;
        shutdown(MHD_get_connection_info(connections.front(), MHD_CONNECTION_INFO_CONNECTION_FD)
                     ->connect_fd,
                 SHUT_RDWR);
        connections.pop_front();
    }

    std::vector<Page> pages;
    std::list<MHD_Connection*> connections;  // the next to be displaced is first
    std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> handle{nullptr, &MHD_stop_daemon};
};

HttpServer::HttpServer(const HostAndPort& address, std::vector<Page> pages)
    : daemon_(std::make_unique<Daemon>()) {
    daemon_->pages = std::move(pages);
    const AddressList addresses = resolve(address);
    const unsigned flags = unsigned{MHD_USE_POLL_INTERNAL_THREAD} | unsigned{MHD_USE_ITC} |
                           (addresses->ai_family == AF_INET6 ? unsigned{MHD_USE_IPv6} : 0U);
    // A displaced connection takes a moment to close, so the library's own limit is higher.
    daemon_->handle.reset(MHD_start_daemon(
        flags, 0, nullptr, nullptr, &Daemon::answer, daemon_.get(), MHD_OPTION_SOCK_ADDR,
        addresses->ai_addr, MHD_OPTION_NOTIFY_CONNECTION, &Daemon::track, daemon_.get(),
        MHD_OPTION_CONNECTION_LIMIT, unsigned{2 * kMostConnections}, MHD_OPTION_CONNECTION_TIMEOUT,
        kIdleSeconds, MHD_OPTION_END));
    if (!daemon_->handle) throw std::runtime_error("cannot listen");
}

HttpServer::~HttpServer() = default;

std::uint16_t HttpServer::port() const {
    return MHD_get_daemon_info(daemon_->handle.get(), MHD_DAEMON_INFO_BIND_PORT)->port;
}

}  // namespace rocegate::mgmt
