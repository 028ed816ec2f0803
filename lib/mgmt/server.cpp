#include "mgmt/server.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>

#include "base/error.hpp"

namespace rocegate::mgmt {

namespace {

Json failure(const std::string& text) {
    return {{"version", kProtocolVersion}, {"error", text}};
}

bool is_abandoned(const std::string& path) {
    const sockaddr_un address = socket_address(path);
    const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                           "socket");
    std::error_code absent;
    return std::filesystem::is_socket(path, absent) &&
           connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
           errno == ECONNREFUSED;
}

}  // namespace

Listener::Listener(std::string path)
    : path_(std::move(path)), socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket") {
    if (is_abandoned(path_)) unlink(path_.c_str());
    const sockaddr_un address = socket_address(path_);
    // Linux gives the file the socket's mode, so it is never open to others.
    if (fchmod(socket_.get(), S_IRUSR | S_IWUSR) != 0 ||
        bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        listen(socket_.get(), SOMAXCONN) != 0) {
        throw InputError(
            "{}: cannot listen: {}", path_,
            errno == EADDRINUSE ? "another gateway or file is there" : std::strerror(errno));
    }
}

Listener::~Listener() {
    unlink(path_.c_str());
}

Server::Server(const Listener& listener, Handler handler)
    : listener_(listener),
      handler_(std::move(handler)),
      acceptor_([this](const std::stop_token& stop) { accept_clients(stop); }) {}

Server::~Server() {
    acceptor_.request_stop();
    shutdown(listener_.descriptor(), SHUT_RDWR);
    acceptor_.join();
    for (Client& client : clients_) shutdown(client.connection.descriptor(), SHUT_RDWR);
}

void Server::accept_clients(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
        try {
            admit(Descriptor(accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC),
                             "accept"));
        } catch (const std::exception& error) {
            if (stop.stop_requested()) return;
            spdlog::warn("control socket: {}", error.what());
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
        }
    }
}

void Server::admit(Descriptor socket) {
    const timeval timeout{kTimeoutSeconds, 0};
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
        setsockopt(socket.get(), SOL_SOCKET, way, &timeout, sizeof timeout);
    clients_.remove_if([](const Client& client) { return client.is_done.load(); });
    if (clients_.size() == kMostClients) {
        Connection(std::move(socket))
            .write(failure(fmt::format("the limit of {} clients is reached", kMostClients)));
        return;
    }
    Client& client = clients_.emplace_back(std::move(socket));
    client.thread = std::jthread([this, &client] {
        serve(client.connection);
        shutdown(client.connection.descriptor(), SHUT_RDWR);
        client.is_done = true;
    });
}

void Server::serve(Connection& connection) const {
    try {
        try {
            while (const auto line = connection.read_line(kLongestRequest))
                connection.write(answer(*line, connection));
        } catch (const InputError& too_long) {
            connection.write(failure(too_long.what()));
        }
    } catch (const Hangup&) {
        spdlog::debug("control socket: a client has gone");
    }
}

Json Server::answer(const std::string& line, Connection& connection) const {
    try {
        const Json request = Json::parse(line);
        if (!request.is_object() || !request.contains("version") ||
            request["version"] != kProtocolVersion) {
            return failure(
                fmt::format(R"(a request is an object with "version": {})", kProtocolVersion));
        }
        return {{"version", kProtocolVersion}, {"result", handler_(request, connection)}};
    } catch (const Hangup&) {
        throw;
    } catch (const std::exception& error) {
        return failure(error.what());
    }
}

}  // namespace rocegate::mgmt
