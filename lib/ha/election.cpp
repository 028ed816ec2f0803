#include "ha/election.hpp"

#include <algorithm>

namespace rocegate::ha {

using namespace std::chrono_literals;

namespace {

constexpr Duration kFirstListen = 300ms;
/// A standby has been listening all along, so it needs only this long before it takes over.
constexpr Duration kBriefListen = 2 * kInterval;
/// How long a master's announcements can delay a joining member without an echo. They may be
/// replays.
constexpr Duration kLongestDoubt = 2s;
/// How long a member with another key is remembered. It is longer than a failover in that member's
/// group.
constexpr Duration kForeignMemory = 1s;
/// How long a new master must forward before its connections count as live. It is longer than two
/// masters take to hear each other, since both may forward meanwhile.
constexpr Duration kProbation = 1s;

bool is_candidate(const Announcement& member) {
    return member.state == State::discovering || member.state == State::standby;
}

/// Those in step differ only by changes that are on their way, so rank decides between them.
const Announcement* first_in_step(const std::vector<Announcement>& peers, Run master) {
    const Announcement* first = nullptr;
    for (const Announcement& peer : peers) {
        if (peer.state == State::standby && peer.in_step_with == master &&
            (first == nullptr || outranks(peer.rank, first->rank)))
            first = &peer;
    }
    return first;
}

Run successor_among(const std::vector<Announcement>& peers, Run master) {
    if (const Announcement* in_step = first_in_step(peers, master)) return in_step->rank.run;
    const auto best = std::ranges::find_if(peers, is_candidate);
    return best == peers.end() ? 0 : best->rank.run;
}

}  // namespace

Election::Election(Rank rank, SyncState sync_state, std::size_t ports, Time now, bool has_pairs)
    : own_{rank, State::discovering, sync_state},
      sync_state_(sync_state),
      heartbeat_(rank.run, now),
      advanced_(now),
      listening_until_(now + kFirstListen),
      joining_since_(now),
      foreign_until_(ports, now),
      has_pairs_(has_pairs) {}

void Election::hear(const ReceivedAnnouncement& received, Time now) {
    const Announcement& incoming = received.announcement;
    if (!received.is_authentic) return hear_foreign(received, now);
    if (heartbeat_.hear(incoming, now) == Heartbeat::Freshness::unproven &&
        incoming.state == State::master && joining_since_) {
        listening_until_ =
            std::max(listening_until_, std::min(now + kDeadTime, *joining_since_ + kLongestDoubt));
    }
}

void Election::hear_foreign(const ReceivedAnnouncement& received, Time now) {
    const Announcement& incoming = received.announcement;
    const bool goes_first = received.version != kProtocolVersion
                                ? received.version > kProtocolVersion
                                : outranks(incoming.rank, own_.rank);
    if (incoming.state == State::master || (is_candidate(incoming) && goes_first))
        foreign_until_.at(received.port) = now + kForeignMemory;
}

/// Expires silent peers. Time in which this member could not receive does not count as their
/// silence.
void Election::keep_time(bool is_listening, Time now) {
    const Duration passed = now - std::exchange(advanced_, now);
    const Duration deaf = is_listening ? std::max(passed - kInterval, Duration::zero()) : passed;
    listening_until_ += deaf;
    for (Time& until : foreign_until_) {
        if (until > now - passed) until += deaf;
    }
    heartbeat_.expire(deaf, now);
}

/// A master's connections count as live only once it has forwarded for a while. One that was cut
/// off from all traffic has missed what the master in service has seen.
SyncState Election::sync_state(Time now) const {
    if (own_.state != State::master || (serving_since_ && now - *serving_since_ > kProbation))
        return sync_state_;
    return std::min(sync_state_, SyncState::saved);
}

std::optional<Announcement> Election::master() const {
    if (own_.state == State::master) return std::nullopt;
    const std::vector<Announcement> alive = peers();
    const auto found = std::ranges::find(alive, State::master, &Announcement::state);
    return found == alive.end() ? std::nullopt : std::optional(*found);
}

void Election::advance(const Condition& condition, Time now) {
    keep_time(condition.is_listening, now);
    const std::vector<Announcement> alive = peers();
    const auto master = std::ranges::find(alive, State::master, &Announcement::state);
    if (master != alive.end() || now > handing_over_until_) own_.successor = 0;
    if (std::exchange(own_.in_step_with, condition.in_step_with) != condition.in_step_with)
        heartbeat_.announce_at_once();
    // Two busy masters would each find its own table newer than the other's last announcement.
    if (own_.state != State::master || master == alive.end()) own_.table = condition.table;
    if (own_.in_step_with != 0 && own_.state != State::master) sync_state_ = SyncState::live;
    if (own_.state == State::master) {
        if (condition.has_forwarded && !serving_since_) serving_since_ = now;
        if (serving_since_ && now - *serving_since_ > kProbation) sync_state_ = SyncState::live;
    }
    own_.sync_state = sync_state(now);

    if (own_.state == State::master &&
        now - std::max(heartbeat_.announced(), master_since_) >= kDeadTime) {
        listen(kBriefListen, now);  // another member may have taken over
    } else if (own_.state == State::master && !condition.is_fit) {
        hand_over(successor_among(alive, own_.rank.run), State::notactive, now);
    } else if (own_.state == State::master) {
        lead(alive, now);
    } else if (!condition.is_fit) {
        enter(State::notactive);
    } else if (own_.state == State::notactive) {
        joining_since_ = now;
        listen(kFirstListen, now);
    } else {
        stand_by(alive, now);
    }
    own_.sync_state = sync_state(now);
}

void Election::lead(const std::vector<Announcement>& peers, Time now) {
    const auto rival = std::ranges::find(peers, State::master, &Announcement::state);
    if (rival != peers.end()) {
        if (!is_preferred(*rival, own_)) return;
        sync_state_ = std::min(sync_state_, SyncState::saved);
        return enter(State::standby);
    }
    const Announcement* heir = first_in_step(peers, own_.rank.run);
    if (heir != nullptr && outranks(heir->rank, own_.rank))
        hand_over(heir->rank.run, State::standby, now);
}

void Election::stand_by(const std::vector<Announcement>& peers, Time now) {
    const auto any = [&](auto holds) { return std::ranges::any_of(peers, holds); };
    if (any([](const Announcement& peer) { return peer.state == State::master; })) {
        joining_since_.reset();
        return enter(State::standby);
    }
    if (own_.successor != 0) return;
    if (any([&](const Announcement& peer) { return peer.successor == own_.rank.run; }))
        return enter(State::master);
    const bool must_wait =
        is_kept_out(now) || any([&](const Announcement& peer) {
            return peer.successor != 0 || (is_candidate(peer) && is_preferred(peer, own_));
        });
    if (own_.state == State::standby) {
        if (!must_wait) listen(kBriefListen, now);
    } else if (now >= listening_until_) {
        enter(must_wait ? State::standby : State::master);
    }
}

/// A gateway with another key or version that is heard on both sides would form a loop with this
/// one. A tenant can forge such announcements, so they only ever keep out a member that is joining.
bool Election::is_kept_out(Time now) const {
    if (joining_since_ && !has_pairs_)
        return std::ranges::count_if(foreign_until_, [&](Time until) { return until > now; }) > 1;
    for (std::size_t port = 0; joining_since_ && port < foreign_until_.size(); port += 2) {
        const std::size_t other = std::min(port + 1, foreign_until_.size() - 1);
        if (std::min(foreign_until_[port], foreign_until_[other]) > now) return true;
    }
    return false;
}

void Election::listen(Duration duration, Time now) {
    listening_until_ = now + duration;
    enter(State::discovering);
}

void Election::hand_over(Run successor, State next, Time now) {
    own_.successor = successor;
    handing_over_until_ = now + kDeadTime;
    enter(next);
}

void Election::enter(State state) {
    if (std::exchange(own_.state, state) == state) return;
    heartbeat_.announce_at_once();
    serving_since_.reset();
    if (state != State::master) return;
    joining_since_.reset();
    master_since_ = advanced_;
}

std::optional<Announcement> Election::announce(Time now) {
    return heartbeat_.announce(own_, now) ? std::optional(own_) : std::nullopt;
}

}  // namespace rocegate::ha
