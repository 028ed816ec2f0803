#include "mgmt/connection.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "base/error.hpp"

namespace rocegate::mgmt {

sockaddr_un socket_address(const std::string& path) {
    sockaddr_un address{AF_UNIX};
    if (path.empty() || path.size() >= sizeof address.sun_path) {
        throw InputError("{}: a socket's path has 1 to {} bytes", path,
                         sizeof address.sun_path - 1);
    }
    path.copy(address.sun_path, path.size());
    return address;
}

Connection Connection::to(const std::string& path) {
    const sockaddr_un address = socket_address(path);
    Descriptor own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    if (connect(own.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        throw InputError("{}: cannot reach a gateway: {}", path, std::strerror(errno));
    }
    return Connection(std::move(own));
}

void Connection::write(const Json& message) {
    const std::string line = to_line(message) + "\n";
    for (std::string_view rest = line; !rest.empty();) {
        const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
        if (sent <= 0) throw Hangup();
        rest.remove_prefix(sent);
    }
}

std::optional<std::string> Connection::read_line(std::size_t limit) {
    std::size_t end = unread_.find('\n');
    while (end == std::string::npos && unread_.size() <= limit) {
        std::array<char, 16384> chunk;
        const ssize_t size = recv(socket_.get(), chunk.data(), chunk.size(), 0);
        if (size <= 0)
            return size < 0 || unread_.empty() ? std::nullopt
                                               : std::optional(std::exchange(unread_, {}));
        unread_.append(chunk.data(), size);
        end = unread_.find('\n', unread_.size() - size);
    }
    if (end > limit) throw InputError("a line is longer than the limit of {} bytes", limit);
    std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    return line;
}

bool Connection::is_closed() const {
    pollfd state{socket_.get(), 0, 0};
    return poll(&state, 1, 0) != 0;
}

bool Connection::has_input() const {
    char first = 0;
    return !unread_.empty() || recv(socket_.get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

Json Connection::call(Json request, const std::function<void(const Json&)>& on_item) {
    constexpr std::size_t kLongestAnswer = std::size_t{64} << 20U;
    request["version"] = kProtocolVersion;
    try {
        write(request);
    } catch (const Hangup&) {
        // Read on, since the gateway may have sent an error before it hung up.
    }
    while (const auto line = read_line(kLongestAnswer)) {
        const Json answer = Json::parse(*line);
        if (answer.contains("error")) throw InputError("{}", answer["error"].get<std::string>());
        if (answer.contains("result")) return answer["result"];
        if (on_item) on_item(answer.at("item"));
    }
    throw Hangup();
}

}  // namespace rocegate::mgmt
