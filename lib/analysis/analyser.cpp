#include "analysis/analyser.hpp"

namespace rocegate::analysis {

using namespace std::chrono_literals;
using wire::CmKind;
using wire::Digest;

namespace {

/// The direction of a REP, and the two that it opens.
constexpr std::size_t kRoomForHandshake = 3;

}  // namespace

void Analyser::add(const Digest& digest, const wire::CmMessage* message, std::uint32_t source) {
    latest_ = std::max(latest_, digest.time);
    timeline_.advance(digest.time, totals_);
    if (digest.has(Digest::kFollowsMiss)) note_miss();
    if (!digest.is_new_frame()) [[unlikely]]
        return amend(digest);
    const Key key{Hosts::of(digest), digest.qpn};
    if (is_nearly_full() || 2 * handshakes_.size() >= capacity_) [[unlikely]]
        make_room(key, message);
    Direction* found = find_or_add(key);
    if (found == nullptr) {
        if (message != nullptr) latest_miss_ = latest_;
        ++untracked_;
        return;
    }
    Direction& direction = *found;
    if (direction.counts.frames == 0) direction.source = source;
    // What was not analysed must not show as a gap, nor as an answer that never came.
    for (Direction* each : {&direction, direction.partner}) {
        if (each != nullptr && std::exchange(each->epoch, epoch_) != epoch_) each->sequence = {};
    }
    const wire::Operation operation = digest.operation();
    pairing_.note_time(digest.time);
    if (operation == wire::kResponse) pairing_.on_response(direction, digest, shares_);

    const std::uint32_t connection = direction.sequence.is_started() ? direction.connections : 0;
    direction.add(digest, totals_);
    if (direction.connections != connection && direction.sequence.is_started())
        pairing_.offer(direction);
    if ((operation & ~direction.noted_operations) != 0 || digest.pkey != direction.pkey ||
        digest.source_mac != direction.source_mac) [[unlikely]] {
        note_conversation(direction, digest);
    }
    if (message == nullptr) return;
    note_older_connection(direction.hosts, digest.pkey, *message);
    if (message->is_request()) return follow_request(direction, digest, *message);
    if (message->kind == CmKind::dreq) return disconnect(direction.hosts, message->qpn);
    follow_answer(direction.hosts, digest.pkey, *message);
}

void Analyser::amend(const Digest& digest) {
    if (digest.has(Digest::kIsPause)) return pauses_.add(digest);
    const auto found = directions_.find(Key{Hosts::of(digest), digest.qpn});
    if (found != directions_.end()) found->second.amend(digest, totals_);
}

Direction* Analyser::find_or_add(const Key& key) {
    if (const auto found = directions_.find(key); found != directions_.end()) return &found->second;
    if (directions_.size() >= capacity_) return nullptr;
    Direction& added = directions_[key];
    std::tie(added.hosts, added.qpn) = key;
    added.epoch = epoch_;
    added.last_seen = latest_;
    added.connections = 1;
    shares_.add(added);
    return &added;
}

void Analyser::disconnect(const Hosts& hosts, wire::Qpn qpn) {
    const auto found = directions_.find(Key{hosts, qpn});
    if (found == directions_.end() || qpn == wire::Qpn::cm) return;
    for (Direction* each : {&found->second, found->second.partner}) {
        if (each == nullptr) continue;
        each->has_ended = true;
        if (!std::exchange(each->is_listed_as_ended, true))
            ended_.emplace_back(each->hosts, each->qpn);
    }
}

bool Analyser::is_nearly_full() const {
    return directions_.size() + kRoomForHandshake > capacity_;
}

void Analyser::make_room(const Key& key, const wire::CmMessage* message) {
    for (; !ended_.empty() && is_nearly_full(); ended_.pop_front()) {
        const auto entry = directions_.find(ended_.front());
        entry->second.is_listed_as_ended = false;
        if (entry->second.has_ended) forget(entry);
    }
    if (is_nearly_full() || 2 * handshakes_.size() >= capacity_) forget_idle();
    if (!is_nearly_full()) return;
    if (directions_.contains(key) && (message == nullptr || message->kind != CmKind::rep)) return;
    // The list of ended directions is empty by now, so no victim is on it.
    for (const Owner owner = shares_.owner_of(key.first); is_nearly_full();) {
        const Direction* victim = shares_.victim_for(owner);
        if (victim == nullptr) return;
        forget(directions_.find(Key{victim->hosts, victim->qpn}));
    }
}

/// A connection that had no handshake ends without a word. Those that have shown a fault are kept
/// longer, so that someone can see it, and so are those of an owner that has not caused the
/// shortage.
void Analyser::forget_idle() {
    if (latest_ < next_sweep_) return;
    // A sweep takes some tens of nanoseconds for each direction.
    next_sweep_ =
        latest_ + 10ms + static_cast<std::int64_t>(directions_.size() + handshakes_.size()) * 2us;
    const std::size_t all = directions_.size();
    const auto is_idle = [&](const Direction& each) {
        const Counts& counts = each.counts;
        const bool is_worth_keeping =
            each.has_handshake || each.requests.sent > each.requests.answered ||
            counts.gaps + counts.retransmitted + counts.naks + counts.rnr_naks > 0 ||
            shares_.has_few(each.owner, all);
        return latest_ - each.last_seen > (is_worth_keeping ? 60s : 1s);
    };
    for (auto each = is_nearly_full() ? directions_.begin() : directions_.end();
         each != directions_.end();) {
        const auto entry = each++;
        const Direction& direction = entry->second;
        if (!direction.is_listed_as_ended && is_idle(direction) &&
            (direction.partner == nullptr || is_idle(*direction.partner)))
            forget(entry);
    }
    absl::erase_if(handshakes_, [&](const auto& each) {
        const bool is_old = latest_ - each.second.began > (each.second.is_answered ? 5s : 60s);
        if (is_old) shares_.give_back(Shares::kHandshakes, each.second.owner);
        return is_old;
    });
}

void Analyser::forget(Directions::iterator entry) {
    pairing_.forget(entry->second);
    shares_.remove(entry->second);
    directions_.erase(entry);
    ++forgotten_;
}

Conversation* Analyser::conversation_of(const Hosts& hosts, wire::PKey pkey) {
    const std::pair key(hosts, (pkey.is_chosen() ? pkey : wire::kDefaultPKey).value());
    if (conversations_.contains(key) ||
        shares_.take(Shares::kConversations, shares_.owner_of(hosts),
                     capacity_ - conversations_.size()))
        return &conversations_[key];
    ++unrecorded_;
    return nullptr;
}

void Analyser::note_conversation(Direction& direction, const Digest& digest) {
    if (digest.has(Digest::kHasBadIcrc) || !digest.pkey.is_valid()) return;
    has_link_headers_ &= !digest.has(Digest::kLacksLink);
    if (digest.pkey != direction.pkey) direction.noted_operations = 0;
    direction.noted_operations |= digest.operation();
    direction.pkey = digest.pkey;
    direction.source_mac = digest.source_mac;
    Conversation* conversation = conversation_of(direction.hosts, digest.pkey);
    if (conversation == nullptr) return;
    if (conversation->macs.size() <= Conversation::kMostMacs &&
        std::ranges::count(conversation->macs, digest.source_mac) == 0)
        conversation->macs.push_back(digest.source_mac);
    if (digest.qpn == wire::Qpn::cm || digest.operation() == wire::kCongestion) return;
    conversation->operations |= digest.operation();
    conversation->needs_learning |= wire::is_datagram(digest.opcode)
                                        ? !conversation->has_datagram_service
                                        : !direction.has_handshake;
}

/// A connection whose REQ was not seen may show by no more than its RTU or its teardown.
void Analyser::note_older_connection(const Hosts& hosts, wire::PKey pkey,
                                     const wire::CmMessage& message) {
    if (message.kind == CmKind::req || message.kind == CmKind::rep) return;
    const Conversation* back =
        message.kind == CmKind::drep ? conversation_of(hosts.reversed(), pkey) : nullptr;
    const bool answers_dreq = back != nullptr && back->has_sent_dreq;
    Conversation* conversation = conversation_of(hosts, pkey);
    if (conversation == nullptr) return;
    if (message.kind == CmKind::rtu) conversation->needs_learning |= conversation->services.empty();
    if (message.kind == CmKind::drep) conversation->needs_learning |= !answers_dreq;
    if (message.kind != CmKind::dreq) return;
    conversation->has_sent_dreq = true;
    const auto ended = directions_.find(Key{hosts, message.qpn});
    conversation->needs_learning |= ended == directions_.end() || !ended->second.has_handshake;
}

void Analyser::follow_request(Direction& direction, const Digest& digest,
                              const wire::CmMessage& request) {
    constexpr std::size_t kMostServices = 1024;
    Conversation* conversation =
        digest.has(Digest::kHasBadIcrc) ? nullptr : conversation_of(direction.hosts, digest.pkey);
    if (conversation != nullptr && conversation->services.size() < kMostServices)
        conversation->services.insert(request.service);
    if (conversation != nullptr && request.kind == CmKind::req) conversation->guid = request.guid;
    const std::pair key(direction.hosts, request.sender_id);
    if (!handshakes_.contains(key) &&
        !shares_.take(Shares::kHandshakes, direction.owner, capacity_ - handshakes_.size()))
        return;
    const bool has_mtu =
        request.kind == CmKind::req && request.mtu_code >= 1 && request.mtu_code <= 5;
    const auto [entry, is_new] =
        handshakes_.try_emplace(key, Handshake{request.qpn, has_mtu ? request.mtu() : 0,
                                               request.transport == wire::CmTransport::extended,
                                               digest.time, direction.owner});
    Handshake& handshake = entry->second;
    Requests& requests = direction.requests;
    if (is_new) {
        ++requests.sent;
        requests.service = request.service;
        requests.latest = digest.time;
    } else if (!handshake.is_answered && !handshake.is_overdue &&
               (++handshake.repeats > 1 || digest.time - handshake.began > 1ms)) {
        handshake.is_overdue = true;
        ++requests.overdue;
    }
}

void Analyser::follow_answer(const Hosts& hosts, wire::PKey pkey, const wire::CmMessage& message) {
    const CmKind kind = message.kind;
    const bool is_reply = kind == CmKind::rep || kind == CmKind::sidr_rep;
    if (!is_reply && kind != CmKind::rej && kind != CmKind::rtu) return;
    // An RTU shows that an answer came, even if the capture has only one direction.
    const Hosts asking = kind == CmKind::rtu ? hosts : hosts.reversed();
    const auto entry =
        handshakes_.find({asking, kind == CmKind::rtu ? message.sender_id : message.receiver_id});
    Conversation* conversation = conversation_of(hosts, pkey);
    if (conversation != nullptr && kind == CmKind::rep) conversation->guid = message.guid;
    if (entry == handshakes_.end()) {
        if (conversation != nullptr && is_reply) conversation->needs_learning = true;
        return;
    }
    Handshake& handshake = entry->second;
    Direction* requester = find_or_add({asking, wire::Qpn::cm});
    if (requester != nullptr && !std::exchange(handshake.is_answered, true)) {
        Requests& requests = requester->requests;
        ++requests.answered;
        if (handshake.is_overdue && requests.overdue > 0) --requests.overdue;
        if (kind == CmKind::rej || (kind == CmKind::sidr_rep && message.reason != 0)) {
            ++requests.rejected;
            requests.reason = message.reason;
        } else if (kind == CmKind::rep) {
            connect(asking, handshake, message);
        } else if (kind == CmKind::sidr_rep) {
            for (const Hosts& way : {asking, hosts}) {
                if (Conversation* each = conversation_of(way, pkey))
                    each->has_datagram_service = true;
            }
        }
    }
    // The others stay, so that their repetitions are known for what they are.
    if (kind != CmKind::rtu) return;
    shares_.give_back(Shares::kHandshakes, handshake.owner);
    handshakes_.erase(entry);
}

void Analyser::connect(const Hosts& asking, const Handshake& handshake,
                       const wire::CmMessage& reply) {
    const std::array ends{find_or_add({asking, handshake.is_xrc ? reply.xrc_qpn : reply.qpn}),
                          find_or_add({asking.reversed(), handshake.qpn})};
    if (ends[0] == nullptr || ends[1] == nullptr || ends[0] == ends[1]) return;
    for (Direction* end : ends) {
        if (end->counts.frames == 0) end->connections = 0;
        end->begin_connection(true, totals_);
        end->agreed_mtu = handshake.mtu;
    }
    ends[0]->pair_with(ends[1]);
}

}  // namespace rocegate::analysis
