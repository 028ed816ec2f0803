#include "ha/io/transport.hpp"

#include <sys/socket.h>

#include <csignal>

#include "ha/io/sockets.hpp"

namespace rocegate::ha {

using namespace std::chrono_literals;

namespace {
constexpr Duration kHandshakeTimeout = 5s;
/// The pause after an error such as a lack of descriptors, which would come again at once.
constexpr Duration kAcceptPause = 100ms;
}  // namespace

Transport::Transport(const Descriptor& listener, const Key& key, Deliver deliver)
    : listener_(listener),
      tls_(key),
      deliver_(std::move(deliver)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Transport::~Transport() {
    thread_.request_stop();
    bell_.ring();
}

LinkId Transport::connect(const SyncAddress& address) {
    const LinkId link = ++last_link_;
    post({Command::Kind::connect, link, {}, address});
    return link;
}

void Transport::send(LinkId link, std::vector<std::uint8_t> message) {
    post({Command::Kind::send, link, std::move(message)});
}

void Transport::close(LinkId link) {
    post({Command::Kind::close, link});
}

void Transport::post(Command command) {
    const std::lock_guard lock(mutex_);
    commands_.push_back(std::move(command));
    has_commands_ = true;
}

void Transport::flush() {
    if (has_commands_) bell_.ring();
}

void Transport::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "sync");
    sigset_t broken_pipe;  // OpenSSL writes without MSG_NOSIGNAL
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    for (std::vector<Command> commands; !stop.stop_requested(); commands.clear()) {
        {
            const std::lock_guard lock(mutex_);
            commands.swap(commands_);
            has_commands_ = false;
        }
        for (Command& command : commands) carry_out(command);
        for (auto link = links_.begin(); link != links_.end();)
            link = exchange(link->first, link->second) ? std::next(link) : links_.erase(link);
        if (!events_.empty()) deliver_(events_);
        events_.clear();
        sleep(stop);
    }
}

void Transport::carry_out(Command& command) {
    if (command.kind == Command::Kind::connect) {
        try {
            Descriptor socket = socket_for(command.address, SOCK_STREAM | SOCK_NONBLOCK);
            connect_to(socket, command.address);
            links_.emplace(
                command.link,
                Link{{tls_, std::move(socket), Channel::Side::client}, steady_now(), false});
        } catch (const std::runtime_error& error) {
            events_.push_back({command.link, {}, error.what()});
        }
    } else if (command.kind == Command::Kind::close) {
        links_.erase(command.link);
    } else if (const auto found = links_.find(command.link); found != links_.end()) {
        found->second.channel.queue(command.message);
    }
}

void Transport::accept() {
    const int socket = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
        if (errno != EAGAIN) accept_after_ = steady_now() + kAcceptPause;
        return;
    }
    Descriptor accepted(socket, "accept");
    if (links_.size() >= kMostLinks) {
        // Clients that have not shown the key make way, so that they cannot lock out members.
        const auto oldest = std::ranges::find_if(links_, [](const auto& each) {
            return each.second.is_accepted && !each.second.channel.is_established();
        });
        if (oldest == links_.end()) return;
        links_.erase(oldest);
    }
    links_.emplace(++last_link_,
                   Link{{tls_, std::move(accepted), Channel::Side::server}, steady_now(), true});
}

bool Transport::exchange(LinkId id, Link& link) try {
    if (link.is_ready || link.channel.has_queued()) {
        link.channel.exchange(link.is_ready, [&](std::vector<std::uint8_t> message) {
            events_.push_back({id, std::move(message)});
        });
    }
    if (!link.channel.is_established() && steady_now() - link.opened > kHandshakeTimeout)
        throw std::runtime_error("no answer");
    return true;
} catch (const std::runtime_error& error) {
    if (!link.is_accepted || link.channel.is_established())
        events_.push_back({id, {}, error.what()});
    return false;
}

void Transport::sleep(const std::stop_token& stop) {
    std::vector<pollfd> sockets;
    sockets.reserve(links_.size() + 1);
    for (const auto& [id, link] : links_) {
        const int events = link.channel.wants_to_write() ? POLLIN | POLLOUT : POLLIN;
        sockets.push_back({link.channel.descriptor(), static_cast<short>(events), 0});
    }
    sockets.push_back({steady_now() < accept_after_ ? -1 : listener_.get(), POLLIN, 0});
    bell_.sleep(
        100ms, [&] { return has_commands_ || stop.stop_requested(); }, sockets);
    auto socket = sockets.begin();
    for (auto& [id, link] : links_) link.is_ready = socket++->revents != 0;
    if (socket->revents != 0) accept();
}

}  // namespace rocegate::ha
