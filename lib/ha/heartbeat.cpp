#include "ha/heartbeat.hpp"

#include <algorithm>

namespace rocegate::ha {

using namespace std::chrono_literals;

namespace {
constexpr Duration kOldestEcho = 500ms;
constexpr Duration kShortestInterval = 4ms;
constexpr Duration kPeerMemory = 10s;
constexpr std::size_t kMostPeers = 64;
}  // namespace

Heartbeat::Freshness Heartbeat::hear(const Announcement& incoming, Time now) {
    if (incoming.rank.run == own_) return Freshness::old;
    auto peer = std::ranges::find_if(
        peers_, [&](const Peer& each) { return each.latest.rank.run == incoming.rank.run; });
    if (peer == peers_.end()) {
        if (peers_.size() == kMostPeers) {
            peers_.erase(std::ranges::min_element(peers_, {}, [](const Peer& each) {
                return std::pair(each.is_alive, each.last_received);
            }));
        }
        peer = peers_.emplace(peers_.end());
    }
    if (incoming.sequence <= peer->latest.sequence) return Freshness::old;
    if (!peer->is_alive) due_ = std::min(due_, announced_ + kShortestInterval);
    // A peer needs an echo only to become alive, since an overloaded master may miss its standbys'
    // announcements.
    *peer = {incoming, now, peer->is_alive || echoes_us(incoming, now)};
    return peer->is_alive ? Freshness::alive : Freshness::unproven;
}

bool Heartbeat::echoes_us(const Announcement& announcement, Time now) const {
    return std::ranges::any_of(announcement.echoes, [&](const Echo& echo) {
        return echo.run == own_ && echo.sequence <= sequence_ &&
               now - (started_ + Duration(echo.sequence)) < kOldestEcho;
    });
}

void Heartbeat::expire(Duration deaf, Time now) {
    for (Peer& peer : peers_) {
        peer.last_received = std::min(peer.last_received + deaf, now);
        peer.is_alive &= now - peer.last_received < kDeadTime;
    }
    std::erase_if(peers_, [&](const Peer& peer) { return now - peer.last_received > kPeerMemory; });
}

std::vector<Announcement> Heartbeat::alive() const {
    std::vector<Announcement> found;
    for (const Peer& peer : peers_) {
        if (peer.is_alive) found.push_back(peer.latest);
    }
    std::ranges::sort(found, is_preferred);
    return found;
}

bool Heartbeat::announce(Announcement& own, Time now) {
    if (now < due_) return false;
    announced_ = now;
    due_ = now + kInterval;
    own.sequence = sequence_ = std::max<std::uint64_t>(sequence_ + 1, (now - started_).count());
    own.echoes = {};
    auto echo = own.echoes.begin();
    for (std::size_t seen = 0; seen < peers_.size() && echo != own.echoes.end(); ++seen) {
        const Peer& peer = peers_[next_echo_++ % peers_.size()];
        if (now - peer.last_received < kOldestEcho)
            *echo++ = {peer.latest.rank.run, peer.latest.sequence};
    }
    return true;
}

}  // namespace rocegate::ha
