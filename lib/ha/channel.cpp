#include "ha/channel.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sodium.h>

#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::ha {

namespace {

constexpr std::size_t kTagBytes = crypto_aead_chacha20poly1305_ietf_ABYTES;
constexpr auto kMagic = std::to_array("rocegate sync 1");

struct Greeting {
    std::array<char, kMagic.size()> magic;
    std::array<std::uint8_t, 32> random;
};

using AddressInfo = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressInfo resolve(const std::string& host, const std::string& port) {
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found))
        throw std::runtime_error(gai_strerror(error));
    return {found, &freeaddrinfo};
}

Descriptor tcp_socket(int family) {
    return {socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"};
}

void enable(const Descriptor& socket, int level, int option) {
    const int on = 1;
    setsockopt(socket.get(), level, option, &on, sizeof on);
}

[[noreturn]] void fail() {
    const bool is_late = errno == EAGAIN || errno == EINPROGRESS;
    throw std::system_error(is_late ? ETIMEDOUT : errno, std::generic_category());
}

}  // namespace

std::string to_string(const SyncAddress& address) {
    return fmt::format(fmt::runtime(address.address.is_v4() ? "{}:{}" : "[{}]:{}"),
                       address.address.to_string(), address.port);
}

Descriptor listen_on(const std::string& given) try {
    const std::size_t colon = given.rfind(':');
    const std::string port = given.substr(colon + 1);
    if (colon == std::string::npos || port.empty() ||
        std::strtoul(port.c_str(), nullptr, 10) > 0xffff)
        throw std::runtime_error("it takes ADDRESS:PORT");
    const std::size_t bracket = given.starts_with('[') ? 1 : 0;
    const AddressInfo info = resolve(given.substr(bracket, colon - 2 * bracket), port);
    Descriptor socket = tcp_socket(info->ai_family);
    enable(socket, SOL_SOCKET, SO_REUSEADDR);
    if (bind(socket.get(), info->ai_addr, info->ai_addrlen) != 0 ||
        listen(socket.get(), SOMAXCONN) != 0) {
        fail();
    }
    const wire::IpAddress address = address_of(socket).address;
    if (address.is_unspecified() || (address.is_v4() && address.v4() == 0))
        throw std::runtime_error(
            "the other members are told this address, so it must be a real one");
    return socket;
} catch (const std::runtime_error& error) {
    throw InputError("--ha-listen {}: {}", quote(given), error.what());
}

SyncAddress address_of(const Descriptor& socket) {
    union {
        sockaddr any;
        sockaddr_in v4;
        sockaddr_in6 v6;
    } own{};
    socklen_t size = sizeof own;
    if (getsockname(socket.get(), &own.any, &size) != 0) fail();
    if (own.any.sa_family == AF_INET6)
        return {wire::IpAddress::from_v6(own.v6.sin6_addr.s6_addr), ntohs(own.v6.sin6_port)};
    return {wire::IpAddress::from_v4(reinterpret_cast<const std::uint8_t*>(&own.v4.sin_addr)),
            ntohs(own.v4.sin_port)};
}

Channel Channel::for_connecting_to(const SyncAddress& address) {
    return Channel(tcp_socket(address.address.is_v4() ? AF_INET : AF_INET6));
}

void Channel::set_patience(Duration patience) {
    const auto microseconds = patience / std::chrono::microseconds(1);
    const timeval value{microseconds / std::micro::den, microseconds % std::micro::den};
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
        setsockopt(socket_.get(), SOL_SOCKET, way, &value, sizeof value);
}

void Channel::interrupt() const {
    shutdown(socket_.get(), SHUT_RDWR);
}

void Channel::connect(const SyncAddress& address, const Key& key) {
    const AddressInfo info = resolve(address.address.to_string(), std::to_string(address.port));
    if (::connect(socket_.get(), info->ai_addr, info->ai_addrlen) != 0) fail();
    greet(key, true);
}

void Channel::accept(const Key& key) {
    greet(key, false);
}

void Channel::greet(const Key& key, bool is_client) {
    enable(socket_, IPPROTO_TCP, TCP_NODELAY);
    std::array<Greeting, 2> greetings{};  // the client's first
    const std::span both(reinterpret_cast<std::uint8_t*>(greetings.data()), sizeof greetings);
    const auto bytes = [&](bool of_client) {
        return both.subspan(of_client ? 0 : sizeof(Greeting), sizeof(Greeting));
    };
    Greeting& own = greetings[is_client ? 0 : 1];
    own.magic = kMagic;
    randombytes_buf(own.random.data(), own.random.size());
    write(bytes(is_client));
    read(bytes(!is_client));
    if (greetings[0].magic != greetings[1].magic)
        throw std::runtime_error("the other end speaks another protocol");
    out_.key = key.derive(is_client ? "to master" : "to standby", both);
    in_.key = key.derive(is_client ? "to standby" : "to master", both);
}

std::array<std::uint8_t, 12> Channel::Way::next_nonce() {
    std::array<std::uint8_t, 12> nonce{};
    wire::edit<wire::Be64>(nonce.data()).set(count++);
    return nonce;
}

void Channel::send(std::span<const std::uint8_t> message) {
    std::vector<std::uint8_t> sealed(sizeof(wire::Be32) + message.size() + kTagBytes);
    wire::edit<wire::Be32>(sealed.data()).set(static_cast<std::uint32_t>(message.size()));
    crypto_aead_chacha20poly1305_ietf_encrypt(&sealed[sizeof(wire::Be32)], nullptr, message.data(),
                                              message.size(), nullptr, 0, nullptr,
                                              out_.next_nonce().data(), out_.key.data());
    write(sealed);
}

std::vector<std::uint8_t> Channel::receive(std::size_t longest) {
    wire::Be32 size{};
    read(size.bytes);
    if (size.get() > longest) throw std::runtime_error("a message is too long");
    std::vector<std::uint8_t> message(size.get() + kTagBytes);
    read(message);
    if (crypto_aead_chacha20poly1305_ietf_decrypt(message.data(), nullptr, nullptr, message.data(),
                                                  message.size(), nullptr, 0,
                                                  in_.next_nonce().data(), in_.key.data()) != 0) {
        throw std::runtime_error("a message was not made with the group's key");
    }
    message.resize(size.get());
    return message;
}

void Channel::write(std::span<const std::uint8_t> bytes) {
    while (!bytes.empty()) {
        const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) fail();
        bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
    }
}

void Channel::read(std::span<std::uint8_t> bytes) {
    while (!bytes.empty()) {
        const ssize_t got = recv(socket_.get(), bytes.data(), bytes.size(), 0);
        if (got < 0 && errno != EINTR) fail();
        if (got == 0) throw std::runtime_error("the other end has closed the connection");
        bytes = bytes.subspan(std::max<ssize_t>(got, 0));
    }
}

}  // namespace rocegate::ha
