#include "ha/coordinator.hpp"

#include <algorithm>

namespace rocegate::ha {

using namespace std::chrono_literals;

namespace {

constexpr Duration kTimeToMeet = 300ms;
/// How long a member waits for a better one to take over, which may be unable to.
constexpr Duration kDeference = 500ms;
constexpr Duration kReadInterval = 1s;
constexpr Duration kRetryInterval = 100ms;
constexpr Duration kOtherVersionMemory = 1s;
constexpr Duration kForeignMasterMemory = 1s;
/// By then a master that has the same etcd has written its record again.
constexpr Duration kLongestLoss = 3 * kReadInterval;

bool has_run(const std::vector<MemberId>& members, Run run) {
    return std::ranges::count(members, run, &MemberId::run) > 0;
}

bool is_heard(const std::vector<Announcement>& peers, Run run) {
    return std::ranges::any_of(peers, [&](const auto& peer) { return peer.rank.run == run; });
}

}  // namespace

Coordinator::Coordinator(Rank rank, SyncAddress address, SyncState sync_state, Time now)
    : own_{.rank = rank, .state = State::discovering, .sync_state = sync_state, .sync = address},
      heartbeat_(rank.run, now),
      next_request_(now),
      next_read_(now),
      record_agreed_(now),
      advanced_(now) {}

void Coordinator::hear(const ReceivedAnnouncement& received, Time now) {
    if (received.version != kProtocolVersion && !has_joined_)
        kept_out_until_ = now + kOtherVersionMemory;
    const Announcement& peer = received.announcement;
    if (!received.is_authentic && peer.state == State::master)
        foreign_master_until_ = now + kForeignMasterMemory;
    if (!received.is_authentic || heartbeat_.hear(peer, now) != Heartbeat::Freshness::alive) return;
    // A master has its term from etcd, so a member that cannot reach etcd may take its word.
    const bool leads = peer.state == State::master;
    if (peer.term > term() || (peer.term == term() && leads && !master_)) {
        set_master(peer.term, leads ? std::optional(MemberId::of(peer)) : std::nullopt);
        next_read_ = now;
    }
}

void Coordinator::set_master(std::uint64_t term, std::optional<MemberId> master) {
    if (term == own_.term && master == master_) return;
    if (std::exchange(own_.term, term) != term) is_record_lost_ = false;
    master_ = master;
    silence_ = {};
    heartbeat_.announce_at_once();
}

void Coordinator::take(const EtcdAnswer& answer, Time now) {
    const std::uint64_t known_term = std::exchange(term_at_request_, std::nullopt).value_or(0);
    etcd_error_ = answer.error;
    if (!answer.error.empty()) {
        next_request_ = next_read_ = now + kRetryInterval;
        return;
    }
    has_read_ = true;
    const bool has_changed = std::exchange(revision_, answer.revision) != answer.revision;
    if (answer.record.term == 0 || answer.record.term < known_term) {
        is_record_lost_ = known_term == term();
        return;
    }
    // A write that is still on its way names the old revision, and can no longer take effect.
    if (has_changed) proposed_.clear();
    record_ = answer.record;
    if (record_.term < term()) return;
    const auto master = std::ranges::find(record_.in_step, record_.master, &MemberId::run);
    set_master(record_.term,
               master == record_.in_step.end() ? std::nullopt : std::optional(*master));
    is_record_lost_ = false;
}

/// A pause of this process counts only as one interval, since the others may have paused too.
void Coordinator::keep_time(const Input& input, Time now) {
    const Duration passed = now - std::exchange(advanced_, now);
    const Duration awake = std::min(passed, kInterval);
    heartbeat_.expire(passed - awake, now);
    if (is_kept_out()) {
        uptime_ = silence_ = masterless_ = {};
        return;
    }
    uptime_ += awake;
    const bool has_master = is_master() || input.has_heard_master;
    silence_ = has_master ? Duration() : silence_ + awake;
    masterless_ = has_master ? Duration() : masterless_ + awake;
    has_joined_ |= has_master || is_cut_off();
}

bool Coordinator::is_cut_off() const {
    // With neither etcd nor a master in sight, a member that starts has nothing to wait for.
    const bool is_hopeless = !has_read_ && !etcd_error_.empty() && !hears_master_;
    return !is_master() && masterless_ >= (is_hopeless && !master_ ? kTimeToMeet : kCutOffTime);
}

std::optional<EtcdRequest> Coordinator::advance(const Input& input, Time now) {
    keep_time(input, now);
    const Peers alive = peers();
    hears_master_ = std::ranges::any_of(alive, [&](const Announcement& peer) {
        return peer.state == State::master && peer.term == term();
    });
    const State state = is_master()                      ? State::master
                        : !input.is_fit || is_kept_out() ? State::notactive
                        : has_joined_                    ? State::standby
                                                         : State::discovering;
    if (std::exchange(own_.state, state) != state) heartbeat_.announce_at_once();
    own_.in_step_with = input.in_step_with;
    own_.table = input.table;
    const bool master_has_etcd = std::ranges::any_of(alive, [](const Announcement& peer) {
        return peer.state == State::master && peer.reaches_etcd;
    });
    if (!master_has_etcd || (record_.term == term() && !is_record_lost_)) record_agreed_ = now;
    own_.reaches_etcd = has_read_ && etcd_error().empty();
    if (is_master() || input.in_step_with != 0) own_.sync_state = SyncState::live;

    if (term_at_request_ || now < next_request_) return std::nullopt;
    const EtcdRequest request{is_master() ? lead(input, alive) : claim(alive), revision_};
    if (!request.write && now < next_read_) return std::nullopt;
    if (request.write) {
        for (const MemberId& member : request.write->in_step) {
            if (!has_run(proposed_, member.run)) proposed_.push_back(member);
        }
    }
    term_at_request_ = term();
    next_read_ = now + kReadInterval;
    return request;
}

std::optional<Announcement> Coordinator::announce(Time now) {
    return heartbeat_.announce(own_, now) ? std::optional(own_) : std::nullopt;
}

std::string Coordinator::etcd_error() const {
    if (!etcd_error_.empty() || advanced_ - record_agreed_ < kLongestLoss) return etcd_error_;
    return "the master does not keep its record there; give all members the same --ha-etcd";
}

bool Coordinator::is_in_set(Run run) const {
    return has_run(record_.in_step, run);
}

std::vector<Run> Coordinator::required() const {
    std::vector<Run> runs;
    for (const auto* members : {&record_.in_step, &proposed_}) {
        for (const MemberId& member : *members) {
            if (member.run != own_.rank.run && std::ranges::count(runs, member.run) == 0)
                runs.push_back(member.run);
        }
    }
    return runs;
}

std::optional<GroupRecord> Coordinator::lead(const Input& input, const Peers& peers) const {
    GroupRecord next = record_;
    for (const MemberId& member : input.caught_up) {
        if (!has_run(next.in_step, member.run)) next.in_step.push_back(member);
    }
    std::erase_if(next.in_step, [&](const MemberId& member) {
        return std::ranges::count(input.lagging, member.run) > 0;
    });
    // Any write also settles an earlier one whose outcome is unknown.
    if (next.in_step != record_.in_step || !input.lagging.empty() || is_record_lost_) return next;
    const Announcement* successor = heir(input, peers);
    if (successor == nullptr) return std::nullopt;
    return GroupRecord{term() + 1, successor->rank.run, record_.in_step};
}

/// The member to hand over to. One that lacks etcd, or does not hear the whole set, would do worse.
const Announcement* Coordinator::heir(const Input& input, const Peers& peers) const {
    const Announcement* best = nullptr;
    for (const Announcement& peer : peers) {
        const auto is_heard_by_it = [&](const MemberId& member) {
            return member.run == peer.rank.run ||
                   std::ranges::count(peer.echoes, member.run, &Echo::run) > 0;
        };
        if (peer.state == State::standby && peer.in_step_with == own_.rank.run &&
            peer.reaches_etcd && is_in_set(peer.rank.run) &&
            (!input.is_fit || (outranks(peer.rank, own_.rank) &&
                               std::ranges::all_of(record_.in_step, is_heard_by_it))) &&
            (best == nullptr || outranks(peer.rank, best->rank))) {
            best = &peer;
        }
    }
    return best;
}

Duration Coordinator::time_to_claim(const Peers& peers) const {
    const auto wait_for_better = [&](auto may_claim) {
        const bool is_there = std::ranges::any_of(peers, [&](const Announcement& peer) {
            return peer.state != State::notactive && peer.state != State::master &&
                   may_claim(peer) && is_preferred(peer, own_);
        });
        return is_there ? kDeference : Duration();
    };
    if (own_.state == State::notactive && !is_in_set(own_.rank.run)) return Duration::max();
    if (is_record_lost_) {
        if (hears_master_ || advanced_ < foreign_master_until_) return Duration::max();
        return (master_ ? kTakeoverTime : kTimeToMeet) +
               wait_for_better([](const Announcement&) { return true; });
    }
    if (record_.term != term()) return Duration::max();
    if (is_in_set(own_.rank.run)) {
        // One that is drained leads only if no other does, and until it can hand over.
        if (own_.state == State::notactive) return kTakeoverTime + 2 * kDeference;
        return kTakeoverTime +
               wait_for_better([&](const Announcement& peer) { return is_in_set(peer.rank.run); });
    }
    // A member of the set that has restarted may have lost its last changes, so any that has not
    // goes first. The others hand in what they have once they are back.
    const auto was_in_set = [&](const Announcement& member) {
        return std::ranges::any_of(record_.in_step, [&](const MemberId& each) {
            return each.is_same_member(MemberId::of(member));
        });
    };
    const auto is_running = [&](const MemberId& each) { return is_heard(peers, each.run); };
    const auto has_restarted = [&](const MemberId& each) {
        return each.is_same_member(MemberId::of(own_)) ||
               std::ranges::any_of(peers, [&](const Announcement& peer) {
                   return each.is_same_member(MemberId::of(peer));
               });
    };
    if (!was_in_set(own_) || std::ranges::any_of(record_.in_step, is_running))
        return Duration::max();
    if (std::ranges::all_of(record_.in_step, has_restarted))
        return kTimeToMeet + wait_for_better(was_in_set);
    return own_.sync_state == SyncState::none ? Duration::max()
                                              : kRestartTime + wait_for_better(was_in_set);
}

std::optional<GroupRecord> Coordinator::claim(const Peers& peers) const {
    if (!has_read_ || uptime_ < kTimeToMeet || silence_ < time_to_claim(peers)) {
        return std::nullopt;
    }
    GroupRecord next{term() + 1, own_.rank.run, {MemberId::of(own_)}};
    if (is_record_lost_) return next;
    // The others stay in the set, so that a second failure soon after finds a successor too.
    std::ranges::copy_if(record_.in_step, std::back_inserter(next.in_step),
                         [&](const MemberId& member) { return is_heard(peers, member.run); });
    return next;
}

}  // namespace rocegate::ha
