#pragma once

// The control protocol: a line of JSON for each request, then a line for each item of the answer
// and a last one with the result (doc/control.md).

#include <functional>
#include <optional>
#include <string>

#include "base/descriptor.hpp"
#include "base/json.hpp"

struct sockaddr_un;

namespace rocegate::mgmt {

inline constexpr int kProtocolVersion = 1;

/// The other end has gone, or has stopped reading.
class Hangup : public std::runtime_error {
public:
    Hangup() : std::runtime_error("the control connection was closed") {}
};

/// Throws InputError if the path is too long.
sockaddr_un socket_address(const std::string& path);

/// Either end of a control connection.
class Connection {
public:
    explicit Connection(Descriptor socket) : socket_(std::move(socket)) {}
    /// Throws InputError if no gateway listens there.
    static Connection to(const std::string& path);

    /// Throws Hangup.
    void write(const Json& message);
    /// Empty at the end. Throws InputError on a line longer than `limit`.
    std::optional<std::string> read_line(std::size_t limit);
    bool is_closed() const;
    /// Whether the other end has written something that has not been read.
    bool has_input() const;
    int descriptor() const { return socket_.get(); }

    /// For clients: returns the result, or throws InputError with the gateway's error message.
    Json call(Json request, const std::function<void(const Json&)>& on_item = {});

private:
    Descriptor socket_;
    std::string unread_;
};

}  // namespace rocegate::mgmt
