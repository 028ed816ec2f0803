#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "base/doorbell.hpp"
#include "ha/io/channel.hpp"
#include "ha/sync/links.hpp"

namespace rocegate::ha {

/// The thread that has a member's TCP connections. Another thread may call any of its functions.
class Transport {
public:
    /// A message that has come by a link, or else the end of the link.
    struct Event {
        LinkId link;
        std::vector<std::uint8_t> message;
        std::optional<std::string> error;
    };
    /// It is called on the transport's thread.
    using Deliver = std::function<void(std::vector<Event>&)>;

    static constexpr std::size_t kMostLinks = 96;

    Transport(const Descriptor& listener, const Key& key, Deliver deliver);
    ~Transport();
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;

    // These take effect at the next flush().
    LinkId connect(const SyncAddress& address);
    void send(LinkId link, std::vector<std::uint8_t> message);
    void close(LinkId link);
    void flush();

private:
    struct Command {
        enum class Kind : std::uint8_t { connect, send, close };

        Kind kind;
        LinkId link;
        std::vector<std::uint8_t> message;
        SyncAddress address;
    };
    struct Link {
        Channel channel;
        Time opened;
        bool is_accepted;
        bool is_ready = true;  // its socket has something to read, or room again
    };

    void post(Command command);
    void run(const std::stop_token& stop);
    void carry_out(Command& command);
    void accept();
    /// Returns false if the link has ended.
    bool exchange(LinkId id, Link& link);
    void sleep(const std::stop_token& stop);

    const Descriptor& listener_;
    TlsContext tls_;
    Deliver deliver_;
    std::atomic<LinkId> last_link_{0};
    std::mutex mutex_;
    std::vector<Command> commands_;
    std::atomic<bool> has_commands_{false};
    Doorbell bell_;

    std::map<LinkId, Link> links_;
    std::vector<Event> events_;
    Time accept_after_;
    std::jthread thread_;
};

}  // namespace rocegate::ha
