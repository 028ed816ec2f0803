#pragma once

// A TCP connection between two members, under TLS 1.3 with a key that both derive from the group's.

#include <absl/functional/function_ref.h>

#include <memory>
#include <vector>

#include "base/descriptor.hpp"
#include "ha/key.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace rocegate::ha {

class TlsContext {
public:
    explicit TlsContext(const Key& key);
    TlsContext(const TlsContext&) = delete;
    TlsContext& operator=(const TlsContext&) = delete;
    ~TlsContext();

    ssl_ctx_st* get() const { return context_; }

private:
    Key::Bytes psk_;
    ssl_ctx_st* context_;
};

/// Carries whole messages, each behind its length. It never waits.
class Channel {
public:
    static constexpr std::size_t kLongestMessage = std::size_t{2} << 20U;
    /// The protocol never has nearly so much on its way to a member that reads.
    static constexpr std::size_t kMostQueued = std::size_t{32} << 20U;

    enum class Side : std::uint8_t { client, server };

    /// The socket must be non-blocking, and may still be connecting.
    Channel(const TlsContext& context, Descriptor socket, Side side);

    void queue(std::span<const std::uint8_t> message);
    /// Goes on with the handshake, writes what is queued and, if `may_read` is set, delivers what
    /// has come. Throws std::runtime_error on any failure.
    void exchange(bool may_read, absl::FunctionRef<void(std::vector<std::uint8_t>)> deliver);

    /// Whether the other end has shown that it has the key.
    bool is_established() const { return is_established_; }
    bool has_queued() const { return !out_.empty(); }
    int descriptor() const { return socket_.get(); }
    /// Whether exchange() has stopped at a full socket.
    bool wants_to_write() const { return wants_to_write_; }

private:
    /// Returns whether a call has made progress, and false if it has to wait.
    bool check(int result);
    void read(absl::FunctionRef<void(std::vector<std::uint8_t>)> deliver);

    Descriptor socket_;
    std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
    bool is_established_ = false;
    bool wants_to_write_ = false;
    std::vector<std::uint8_t> out_;
    std::vector<std::uint8_t> in_;
};

}  // namespace rocegate::ha
