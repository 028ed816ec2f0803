#include "ha/io/peers.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::ha {

namespace {

Descriptor listen_for_announcements(const SyncAddress& own) try {
    Descriptor socket = socket_for(own, SOCK_DGRAM | SOCK_NONBLOCK);
    bind_to(socket, own);
    return socket;
} catch (const std::runtime_error& error) {
    throw InputError("--ha-listen {}, for UDP: {}", to_string(own), error.what());
}

}  // namespace

Peers::Peers(const SyncAddress& own, const std::vector<std::string>& given)
    : listener_(listen_for_announcements(own)) {
    for (const std::string& text : given) {
        try {
            const SyncAddress address = parse_address(text);
            if (address.port == 0) throw std::runtime_error("it needs the member's real port");
            if (address == own || is_listed(address)) continue;
            peers_.push_back({address, socket_for(address, SOCK_DGRAM | SOCK_NONBLOCK)});
        } catch (const std::runtime_error& error) {
            throw InputError("--ha-peer {}: {}", quote(text), error.what());
        }
    }
    if (peers_.size() >= kMostMembers)
        throw InputError("--ha-peer: more than the limit of {} members", kMostMembers);
}

void Peers::send(std::span<const std::uint8_t> announcement) {
    for (Peer& peer : peers_) {
        try {
            if (!peer.is_connected) connect_to(peer.socket, peer.address);
            peer.is_connected = true;
        } catch (const std::runtime_error&) {
            continue;  // there is no route yet
        }
        const auto send = [&] {
            return ::send(peer.socket.get(), announcement.data(), announcement.size(), 0) >= 0;
        };
        // The error is the answer to an earlier datagram, and this one has not been sent.
        if (!send() && errno == ECONNREFUSED) send();
    }
}

std::optional<ReceivedAnnouncement> Peers::receive(const Key& key) {
    constexpr int kMostIgnored = 256;
    std::array<std::uint8_t, 512> buffer{};
    for (int turn = 0; turn < kMostIgnored; ++turn) {
        const ssize_t size = recv(listener_.get(), buffer.data(), buffer.size(), 0);
        if (size < 0) break;
        if (auto received = parse_announcement(std::span(buffer).first(size), key, 0))
            return received;
    }
    return std::nullopt;
}

bool Peers::is_listed(const SyncAddress& address) const {
    return std::ranges::count(peers_, address, &Peer::address) > 0;
}

std::vector<SyncAddress> Peers::addresses() const {
    std::vector<SyncAddress> all(peers_.size());
    std::ranges::transform(peers_, all.begin(), &Peer::address);
    return all;
}

std::vector<SyncAddress> Peers::silent(std::span<const Announcement> alive) const {
    std::vector<SyncAddress> unheard = addresses();
    std::erase_if(unheard, [&](const SyncAddress& address) {
        return std::ranges::count(alive, address, &Announcement::sync) > 0;
    });
    return unheard;
}

}  // namespace rocegate::ha
