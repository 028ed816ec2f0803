#include "ha/io/channel.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>
#include <stdexcept>

#include "ha/io/sockets.hpp"

namespace rocegate::ha {

namespace {

constexpr std::string_view kPskIdentity = "rocegate";

unsigned copy_psk(SSL* tls, unsigned char* psk, unsigned room) {
    const auto& key = *static_cast<const Key::Bytes*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls)));
    if (room < key.size()) return 0;
    std::ranges::copy(key, psk);
    return static_cast<unsigned>(key.size());
}

unsigned offer_psk(SSL* tls, const char* /*hint*/, char* identity, unsigned identity_room,
                   unsigned char* psk, unsigned room) {
    if (identity_room <= kPskIdentity.size()) return 0;
    *std::ranges::copy(kPskIdentity, identity).out = '\0';
    return copy_psk(tls, psk, room);
}

unsigned find_psk(SSL* tls, const char* identity, unsigned char* psk, unsigned room) {
    return identity == kPskIdentity ? copy_psk(tls, psk, room) : 0;
}

}  // namespace

TlsContext::TlsContext(const Key& key)
    : psk_(key.derive("TLS pre-shared key")), context_(SSL_CTX_new(TLS_method())) {
    // A key that is given by these callbacks goes with SHA-256.
    if (context_ == nullptr || SSL_CTX_set_min_proto_version(context_, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_ciphersuites(context_, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") !=
            1) {
        SSL_CTX_free(context_);
        throw std::runtime_error("OpenSSL does not offer TLS 1.3");
    }
    SSL_CTX_set_app_data(context_, &psk_);
    SSL_CTX_set_psk_client_callback(context_, offer_psk);
    SSL_CTX_set_psk_server_callback(context_, find_psk);
    SSL_CTX_set_num_tickets(context_, 0);
    SSL_CTX_set_mode(context_, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_options(context_, SSL_OP_IGNORE_UNEXPECTED_EOF);  // each message has its length
    SSL_CTX_set_read_ahead(context_, 1);
}

TlsContext::~TlsContext() {
    SSL_CTX_free(context_);
}

Channel::Channel(const TlsContext& context, Descriptor socket, Side side)
    : socket_(std::move(socket)), tls_(SSL_new(context.get()), &SSL_free) {
    if (!tls_ || SSL_set_fd(tls_.get(), socket_.get()) != 1) throw std::bad_alloc();
    enable(socket_, IPPROTO_TCP, TCP_NODELAY);
    // No authority is trusted, so a server that shows a certificate instead of the key is refused.
    if (side == Side::client) SSL_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
    (side == Side::client ? SSL_set_connect_state : SSL_set_accept_state)(tls_.get());
}

void Channel::queue(std::span<const std::uint8_t> message) {
    const auto length = wire::big_endian(static_cast<std::uint32_t>(message.size()));
    std::ranges::copy(length.bytes, std::back_inserter(out_));
    out_.insert(out_.end(), message.begin(), message.end());
}

bool Channel::check(int result) {
    if (result > 0) return true;
    const int error_number = errno;
    const int error = SSL_get_error(tls_.get(), result);
    wants_to_write_ |= error == SSL_ERROR_WANT_WRITE;
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return false;
    const char* reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (error == SSL_ERROR_SYSCALL && error_number != 0)
        throw std::system_error(error_number, std::generic_category());
    if (error != SSL_ERROR_SSL) throw std::runtime_error("the other end has closed the connection");
    throw std::runtime_error(
        fmt::format("TLS: {}{}", reason != nullptr ? reason : "failure",
                    is_established_ ? "" : "; has that member the same --ha-key and release?"));
}

void Channel::exchange(bool may_read, absl::FunctionRef<void(std::vector<std::uint8_t>)> deliver) {
    wants_to_write_ = false;
    if (out_.size() > kMostQueued) throw std::runtime_error("the other end does not read");
    if (!is_established_) {
        if (!check(SSL_do_handshake(tls_.get()))) return;
        if (SSL_session_reused(tls_.get()) != 1)
            throw std::runtime_error("the other end has not used the group's key");
        is_established_ = may_read = true;
    }
    std::size_t sent = 0;
    for (std::size_t count = 0;
         sent < out_.size() &&
         check(SSL_write_ex(tls_.get(), &out_[sent], out_.size() - sent, &count));)
        sent += count;
    out_.erase(out_.begin(), out_.begin() + static_cast<std::ptrdiff_t>(sent));
    if (may_read) read(deliver);
}

void Channel::read(absl::FunctionRef<void(std::vector<std::uint8_t>)> deliver) {
    std::array<std::uint8_t, SSL3_RT_MAX_PLAIN_LENGTH> record;
    std::size_t count = 0;
    // The socket is polled again for whatever OpenSSL has not read yet.
    do {
        if (!check(SSL_read_ex(tls_.get(), record.data(), record.size(), &count))) return;
        in_.insert(in_.end(), record.begin(), record.begin() + count);
        std::span<const std::uint8_t> rest = in_;
        while (rest.size() >= sizeof(wire::Be32)) {
            const std::size_t length = wire::view<wire::Be32>(rest.data()).get();
            if (length > kLongestMessage) throw std::runtime_error("a message is too long");
            if (rest.size() - sizeof(wire::Be32) < length) break;
            const auto message = rest.subspan(sizeof(wire::Be32), length);
            deliver({message.begin(), message.end()});
            rest = rest.subspan(sizeof(wire::Be32) + length);
        }
        in_.erase(in_.begin(), in_.end() - std::ssize(rest));
    } while (SSL_has_pending(tls_.get()) == 1);
}

}  // namespace rocegate::ha
