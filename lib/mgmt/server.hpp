#pragma once

#include <list>
#include <thread>

#include "mgmt/connection.hpp"

namespace rocegate::mgmt {

/// The control socket's file, for its owner alone. Clients wait until a Server takes them.
class Listener {
public:
    /// Replaces a stale socket on which nobody listens. Throws InputError.
    explicit Listener(std::string path);
    ~Listener();
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;

    int descriptor() const { return socket_.get(); }

private:
    std::string path_;
    Descriptor socket_;
};

/// Gives each client a thread, so that a slow one holds up nobody else.
class Server {
public:
    /// Returns the result, and may write items first. What it throws becomes the error.
    using Handler = std::function<Json(const Json& request, Connection&)>;

    static constexpr std::size_t kMostClients = 64;
    static constexpr std::size_t kLongestRequest = 4096;
    static constexpr int kTimeoutSeconds = 30;

    Server(const Listener& listener, Handler handler);
    ~Server();
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;

private:
    struct Client {
        explicit Client(Descriptor socket) : connection(std::move(socket)) {}

        Connection connection;
        std::atomic<bool> is_done{false};
        std::jthread thread;
    };

    void accept_clients(const std::stop_token& stop);
    void admit(Descriptor socket);
    void serve(Connection& connection) const;
    Json answer(const std::string& line, Connection& connection) const;

    const Listener& listener_;
    Handler handler_;
    std::list<Client> clients_;
    std::jthread acceptor_;
};

}  // namespace rocegate::mgmt
