#include "ha/io/sockets.hpp"

#include <netdb.h>

#include <memory>

#include "base/arguments.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::ha {

namespace {

[[noreturn]] void fail_by_errno() {
    throw std::system_error(errno, std::generic_category());
}

using AddressInfo = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressInfo resolve(const std::string& host, const std::string& port) {
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found))
        throw std::runtime_error(gai_strerror(error));
    return {found, &freeaddrinfo};
}

AddressInfo resolve(const SyncAddress& address) {
    return resolve(address.address.to_string(), std::to_string(address.port));
}

AddressInfo resolve(const std::string& given) {
    const auto parsed = HostAndPort::parse(given);
    if (!parsed || parsed->host.empty()) throw std::runtime_error("it takes ADDRESS:PORT");
    return resolve(parsed->host, std::to_string(parsed->port));
}

SyncAddress address_in(const sockaddr* any) {
    if (any->sa_family == AF_INET6) {
        const auto v6 = wire::load_raw<sockaddr_in6>(any);
        return {wire::IpAddress::from_v6(v6.sin6_addr.s6_addr), ntohs(v6.sin6_port)};
    }
    const auto v4 = wire::load_raw<sockaddr_in>(any);
    return {wire::IpAddress::from_v4(reinterpret_cast<const std::uint8_t*>(&v4.sin_addr)),
            ntohs(v4.sin_port)};
}

}  // namespace

std::string to_string(const SyncAddress& address) {
    return fmt::format(fmt::runtime(address.address.is_v4() ? "{}:{}" : "[{}]:{}"),
                       address.address.to_string(), address.port);
}

SyncAddress parse_address(const std::string& given) {
    const SyncAddress parsed = address_in(resolve(given)->ai_addr);
    if (parsed.address.is_unspecified() || (parsed.address.is_v4() && parsed.address.v4() == 0))
        throw std::runtime_error(
            "the other members are told this address, so it must be a real one");
    return parsed;
}

void check_listen_address(const std::string& given) try {
    parse_address(given);
} catch (const std::runtime_error& error) {
    throw InputError("--ha-listen {}: {}", quote(given), error.what());
}

Descriptor listen_on(const std::string& given) try {
    const SyncAddress address = parse_address(given);
    Descriptor socket = socket_for(address, SOCK_STREAM | SOCK_NONBLOCK);
    enable(socket, SOL_SOCKET, SO_REUSEADDR);
    const AddressInfo info = resolve(given);  // which keeps an IPv6 scope
    if (bind(socket.get(), info->ai_addr, info->ai_addrlen) != 0 ||
        listen(socket.get(), SOMAXCONN) != 0) {
        fail_by_errno();
    }
    return socket;
} catch (const std::runtime_error& error) {
    throw InputError("--ha-listen {}: {}", quote(given), error.what());
}

SyncAddress address_of(const Descriptor& socket) {
    sockaddr_storage own{};
    socklen_t size = sizeof own;
    auto* any = reinterpret_cast<sockaddr*>(&own);
    if (getsockname(socket.get(), any, &size) != 0) fail_by_errno();
    return address_in(any);
}

Descriptor socket_for(const SyncAddress& address, int type) {
    return {socket(address.address.is_v4() ? AF_INET : AF_INET6, type | SOCK_CLOEXEC, 0), "socket"};
}

void bind_to(const Descriptor& socket, const SyncAddress& address) {
    const AddressInfo info = resolve(address);
    if (bind(socket.get(), info->ai_addr, info->ai_addrlen) != 0) fail_by_errno();
}

void connect_to(const Descriptor& socket, const SyncAddress& address) {
    const AddressInfo info = resolve(address);
    if (connect(socket.get(), info->ai_addr, info->ai_addrlen) != 0 && errno != EINPROGRESS)
        fail_by_errno();
}

void enable(const Descriptor& socket, int level, int option) {
    const int on = 1;
    setsockopt(socket.get(), level, option, &on, sizeof on);
}

}  // namespace rocegate::ha
