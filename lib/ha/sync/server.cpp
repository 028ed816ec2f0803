#include "ha/sync/server.hpp"

#include "conntrack/snapshot.hpp"

namespace rocegate::ha {

using namespace std::chrono_literals;

namespace {
/// An idle master sends empty batches, so that each end notices the other's silence.
constexpr Duration kBatchInterval = 100ms;
/// A member stops waiting for its answers soon after this, so what comes later by the same link may
/// be about frames that have long been dropped.
constexpr Duration kFollowerTimeout = 1800ms;
}  // namespace

SyncServer::SyncServer(control::Controller& controller, Links& links, const MacTable& hosts,
                       Run run, std::uint64_t term)
    : controller_(controller),
      tables_(controller.tables()),
      links_(links),
      hosts_(hosts),
      run_(run),
      term_(term) {
    if (is_active())
        controller_.set_relay([this](conntrack::OutgoingFrame& frame) { return relay(frame); });
}

SyncServer::~SyncServer() {
    controller_.set_relay({});
    for (auto& [link, follower] : followers_) {
        tables_.log.unsubscribe(follower.cursor);
        links_.close(link);
    }
}

void SyncServer::greet(LinkId link, const MemberMessage::Header& hello, Time now) {
    if (!hello.is_hello() || hello.master.get() != run_ || hello.term.get() != term_)
        throw InputError("the member asks for another master or term");
    const auto earlier = std::ranges::find_if(
        followers_, [&](const auto& each) { return each.second.id.run == hello.run.get(); });
    if (earlier != followers_.end()) remove(earlier, now);
    Follower& follower = followers_[link];
    follower.received = now;
    follower.id = {hello.run.get(),
                   {hello.guid.get()},
                   {wire::IpAddress::from_v6(hello.address.data()), hello.port.get()}};
    conntrack::ChangeLog::rewind(follower.cursor, end_record_id(tables_));
    tables_.log.subscribe(follower.cursor);
}

void SyncServer::receive(LinkId link, const MemberMessage& message, Time now) {
    const auto found = followers_.find(link);
    if (found == followers_.end()) return greet(link, message.header, now);
    if (now - std::exchange(found->second.received, now) > kFollowerTimeout)
        throw InputError("the member was silent for too long");
    if (message.header.acknowledges != 0) take_acknowledgement(found->second, message);
    if (message.punts.empty() || !is_active()) return;
    // Nothing waits once this server has gone, since the confirmations are abandoned with it.
    controller_.punts().handle_remote(message.punts, [this, link](auto answers) {
        if (!followers_.contains(link)) return;
        const auto is_stalled = static_cast<std::uint8_t>(controller_.confirmations().is_stalled());
        links_.send(link, encode_message(MasterMessage{.header = {.is_stalled = is_stalled},
                                                       .answers = std::move(answers)}));
    });
}

void SyncServer::take_acknowledgement(Follower& follower, const MemberMessage& message) {
    if (!follower.batch) throw InputError("the member acknowledges a batch that was never sent");
    const Batch batch = *std::exchange(follower.batch, std::nullopt);
    follower.acknowledged = std::max(follower.acknowledged, batch.through);
    follower.is_whole |= batch.has_merged;
    // An active member may forward before it has a whole copy, so it is waited for from the start.
    follower.is_awaited |= batch.is_current && (follower.is_whole || is_active());
    follower.can_send = message.header.can_send != 0;
    follower.routers.note(message.hosts);

    for (const conntrack::Tombstone& tombstone : message.tombstones)
        take_tombstone(tables_, tombstone);
    if (!message.tombstones.empty()) controller_.confirmations().hold_teardowns();
    for (const conntrack::Offer& offer : message.offers)
        take_offer(tables_, offer, follower.horizon);
    for (const wire::Be32 id : message.used_records) mark_used(tables_, id.get());
    if (!follower.is_whole) follower.next_batch = Time::min();
    if (message.header.has_handed_in == 0 || std::exchange(follower.has_handed_in, true)) return;
    // The merged table must count as newer than both that it was made of.
    conntrack::ReplicationState& state = *tables_.replication;
    if (const auto theirs = message.header.table.get(); theirs > state.version) {
        state.begin_term_after(theirs);
        state.next_version();
    }
}

void SyncServer::note_closed(LinkId link, Time now) {
    if (const auto found = followers_.find(link); found != followers_.end()) remove(found, now);
}

void SyncServer::remove(std::map<LinkId, Follower>::iterator follower, Time now) {
    // Leaving a member out is always safe, so there is no need to wait for it to come back.
    if (const auto found = required_.find(follower->second.id.run); found != required_.end())
        found->second = now - std::max(kLongestLag, lag_of(follower->second, now));
    tables_.log.unsubscribe(follower->second.cursor);
    links_.close(follower->first);
    followers_.erase(follower);
}

const SyncServer::Follower* SyncServer::follower_with(Run run) const {
    for (const auto& [link, follower] : followers_) {
        if (follower.id.run == run) return &follower;
    }
    return nullptr;
}

void SyncServer::require(const std::vector<Run>& required, const std::vector<MemberId>& in_set,
                         Time now) {
    std::erase_if(required_,
                  [&](const auto& each) { return std::ranges::count(required, each.first) == 0; });
    for (const Run run : required) required_.try_emplace(run, now);
    for (auto& [link, follower] : followers_) {
        const bool is_in_set = std::ranges::count(in_set, follower.id.run, &MemberId::run) > 0;
        if (std::exchange(follower.is_in_set, is_in_set) != is_in_set)
            follower.next_batch = Time::min();
    }
}

Duration SyncServer::lag_of(const Follower& follower, Time now) const {
    const Time waiting =
        controller_.confirmations().waiting_since(follower.is_whole ? follower.acknowledged : 0);
    return now - std::min({now, waiting, follower.batch ? follower.batch->sent : now});
}

Duration SyncServer::lag_of(Run run, Time now) const {
    const Follower* follower = follower_with(run);
    return follower != nullptr ? lag_of(*follower, now) : now - required_.at(run);
}

std::vector<Run> SyncServer::lagging(Time now) const {
    std::vector<Run> runs;
    for (const auto& [run, since] : required_) {
        if (lag_of(run, now) >= kLongestLag) runs.push_back(run);
    }
    return runs;
}

std::vector<MemberId> SyncServer::caught_up(Time now) const {
    std::vector<MemberId> members;
    for (const auto& [link, follower] : followers_) {
        if (follower.is_whole && follower.acknowledged >= confirmed_ &&
            lag_of(follower, now) < kLongestWait)
            members.push_back(follower.id);
    }
    return members;
}

void SyncServer::confirm(Time now) {
    control::Confirmations& confirmations = controller_.confirmations();
    Sequence through = tables_.log.sequence();
    for (auto& [link, follower] : followers_) {
        if (confirmations.waiting_since(follower.acknowledged) <= now - kLongestWait)
            follower.is_awaited = false;
        if (follower.is_awaited) through = std::min(through, follower.acknowledged);
    }
    bool is_stalled = false;
    for (const auto& [run, since] : required_) {
        const Follower* follower = follower_with(run);
        const bool is_whole = follower != nullptr && follower->is_whole;
        through = std::min(through, is_whole ? follower->acknowledged : 0);
        is_stalled |= lag_of(run, now) >= kStallTime;
    }
    confirmed_ = std::max(confirmed_, through);
    confirmations.confirm_through(confirmed_);
    confirmations.set_stalled(is_stalled);
}

bool SyncServer::has_news_for(const Follower& follower) const {
    // Members on links of their own have hosts of their own.
    return follower.cursor.is_behind() || follower.acknowledged < tables_.log.sequence() ||
           tables_.replication->tombstones.has_more(follower.next_tombstone) ||
           (!is_active() && hosts_.has_more(follower.next_host));
}

void SyncServer::fill_batch(Follower& follower, MasterMessage& message, Time now) {
    const conntrack::ReplicationState& state = *tables_.replication;
    Batch& batch = follower.batch.emplace(Batch{now, follower.acknowledged});
    bool is_all = false;
    // Those that are forgotten while it is still being sent them may never reach it.
    if (!follower.has_tombstones) follower.horizon = state.tombstones.horizon();
    message.tombstones = state.tombstones.since(follower.next_tombstone, kMostTombstones, false);
    if (!state.tombstones.has_more(follower.next_tombstone)) {
        follower.has_tombstones = true;
        is_all = take_updates(tables_, follower.cursor, message.updates);
        batch.through = tables_.log.taken_by(follower.cursor);
        batch.is_current = batch.through == tables_.log.sequence();
    }
    if (!is_active()) {
        message.hosts = hosts_.since(follower.next_host, kMostHosts);
        is_all &= message.hosts.size() < kMostHosts;
    }
    batch.has_merged = is_all && follower.has_handed_in;
    follower.next_batch = now + kBatchInterval;
    message.header = {.is_batch = 1,
                      .is_all = static_cast<std::uint8_t>(is_all),
                      .has_merged = static_cast<std::uint8_t>(batch.has_merged),
                      .is_in_set = static_cast<std::uint8_t>(follower.is_in_set),
                      .table = conntrack::PackedVersion::of(state.version)};
}

void SyncServer::advance(Time now) {
    confirm(now);
    for (auto next = followers_.begin(); next != followers_.end();) {
        const auto each = next++;
        Follower& follower = each->second;
        if (now - follower.received > kFollowerTimeout) {
            remove(each, now);
            continue;
        }
        const bool is_due =
            !follower.batch && (now >= follower.next_batch || has_news_for(follower));
        if (!is_due && follower.frames.empty()) continue;
        MasterMessage message{.frames = std::exchange(follower.frames, {})};
        if (is_due) fill_batch(follower, message, now);
        message.header.is_stalled = controller_.confirmations().is_stalled() ? 1 : 0;
        links_.send(each->first, encode_message(message));
    }
}

Time SyncServer::next_deadline() const {
    Time deadline = Time::max();
    for (const auto& [link, follower] : followers_) {
        if (!follower.batch) deadline = std::min(deadline, follower.next_batch);
        const Time waiting = controller_.confirmations().waiting_since(follower.acknowledged);
        if (follower.is_awaited && waiting != Time::max())
            deadline = std::min(deadline, waiting + kLongestWait);
    }
    return deadline;
}

bool SyncServer::is_flushed() const {
    return std::ranges::all_of(followers_, [&](const auto& each) {
        return !each.second.is_awaited || (!each.second.batch && !has_news_for(each.second));
    });
}

bool SyncServer::relay(conntrack::OutgoingFrame& frame) {
    routers_.note(hosts_.since(next_own_host_));
    std::vector<const LinkRouters*> routers;
    std::vector<Follower*> senders;  // null for this member
    if (can_send_) {
        routers.push_back(&routers_);
        senders.push_back(nullptr);
    }
    for (auto& [link, follower] : followers_) {
        if (!follower.can_send ||
            (follower.batch && tables_.now - follower.batch->sent > kLongestLag))
            continue;
        routers.push_back(&follower.routers);
        senders.push_back(&follower);
    }
    if (routers.empty()) return false;
    Follower* sender = senders[route_dreq(frame, routers, *tables_.forwarder)];
    if (sender != nullptr) sender->frames.push_back(RelayedFrame::of(frame));
    return sender != nullptr;
}

}  // namespace rocegate::ha
