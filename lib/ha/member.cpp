#include "ha/member.hpp"

#include <sys/resource.h>

namespace rocegate::ha {

using namespace std::chrono_literals;

namespace {
constexpr auto kTick = 5ms;
/// The time limit for each step of a handover. After it, the successor takes over with the
/// connections that it has, and is handed the rest.
constexpr Duration kLongestStep = 40ms;
constexpr Duration kMisconfigurationMemory = 3s;
}  // namespace

Member::Member(const Attachment& gateway, const Credentials& credentials, SyncState sync_state)
    : gateway_(gateway),
      credentials_(credentials),
      lease_(gateway.lease),
      has_pairs_(gateway.forwarder.peer_of(0).has_value()),
      mac_table_(gateway.forwarder),
      mac_announcer_(gateway, mac_table_),
      node_(gateway, credentials, mac_table_, sync_state),
      election_(credentials.rank, sync_state, gateway.port_names.size(), steady_now(), has_pairs_),
      segment_guard_(credentials.rank, steady_now()),
      progress_(gateway.workers.size()),
      examined_(steady_now()),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Member::set_drained(bool is_drained) {
    is_drained_ = is_drained;
    lease_.election_bell.ring();
}

Member::View Member::view() const {
    const std::lock_guard lock(view_mutex_);
    return view_;
}

void Member::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "election");
    setpriority(PRIO_PROCESS, gettid(), -10);  // raise the priority, if permitted
    const auto has_heard = [&] {
        return std::ranges::any_of(gateway_.workers, &WorkerAgent::has_heard) ||
               lease_.leads != output_.progress.is_master;
    };
    while (!stop.stop_requested()) {
        const Time now = steady_now();
        output_ = node_.output();
        listen(now);
        const Condition condition = examine(now);
        if (lease_.is_active) act_among_forwarders(condition, now);
        const bool has_more = !lease_.is_active && act_as_sole_forwarder(condition, now);
        publish(now);
        pollfd peers{lease_.is_active ? credentials_.peers->descriptor() : -1, POLLIN, 0};
        lease_.election_bell.sleep(has_more ? 1ms : kTick, has_heard, {&peers, 1});
    }
    if (lease_.is_granted()) ++lease_.term;
}

bool Member::act_as_sole_forwarder(const Condition& condition, Time now) {
    election_.advance(condition, now);
    const bool is_master = election_.state() == State::master;
    if (lease_.is_granted() && !is_master) {
        withdraw_lease();
        if (election_.successor() != 0) flush_to_successor();
    }
    std::optional<MemberId> elected;
    if (is_master) elected = {credentials_.rank.run, credentials_.rank.guid, credentials_.address};
    if (const auto master = election_.master()) elected = MemberId::of(*master);
    tell_node({elected});
    if (const auto announcement = election_.announce(now)) {
        lease_.expires = now + kDeadTime;
        announce_on_ports(*announcement, steady_now());
    }
    if (!is_master) last_standby_ = now;
    // The control core should know of a takeover before the first frame is punted to it.
    if (!lease_.is_granted() && is_master &&
        (output_.progress.is_master || now - last_standby_ > kLongestStep)) {
        ++lease_.term;
        mac_announcer_.begin(now);
    }
    return lease_.is_granted() && mac_announcer_.send_due(now);
}

void Member::act_among_forwarders(const Condition& condition, Time now) {
    segment_guard_.advance(condition.is_listening, now);
    // No other member waits for this one to stop, so its lease need not run out.
    lease_.expires = Time::max();
    const bool forwards =
        output_.progress.has_joined && segment_guard_.may_forward() && !is_drained_;
    if (lease_.is_granted() != forwards) ++lease_.term;
    tell_node({.is_fit = condition.is_fit,
               .can_send = forwards && condition.is_fit && gateway_.links_down() == 0});

    Announcement announcement = output_.announcement;
    if (std::exchange(announced_, announcement.sequence) == announcement.sequence) return;
    announcement.policy = policy_digest_;
    credentials_.peers->send(build(announcement, lease_.key, 0));
    // Between paired ports, a second member that hears this would close a loop. Routers do not.
    announcement.state = forwards ? State::master : State::notactive;
    if (has_pairs_) announce_on_ports(announcement, now);
}

void Member::tell_node(const Node::Input& input) {
    if (std::exchange(input_, input) != input) node_.set_input(input);
}

void Member::listen(Time now) {
    constexpr int kMostAtOnce = 4096;
    for (WorkerAgent* worker : gateway_.workers) {
        ReceivedAnnouncement received;
        for (int i = 0; i < kMostAtOnce && worker->pop(received); ++i) hear_on_port(received, now);
        MacEntry host;
        int hosts = 0;
        for (; hosts < kMostAtOnce && worker->pop(host); ++hosts) mac_table_.note(host, now);
        if (hosts > 0) gateway_.control.wake();  // which sends them to the other members
    }
    for (int i = 0; lease_.is_active && i < kMostAtOnce; ++i) {
        const auto received = credentials_.peers->receive(lease_.key);
        if (!received) break;
        // One with another key matters only if it comes in the name of a listed member.
        if (!received->is_authentic && received->version == kProtocolVersion &&
            !credentials_.peers->is_listed(received->announcement.sync))
            continue;
        node_.hear(*received);
        if (received->version != kProtocolVersion) {
            note_foreign(*received, now);
        } else if (!received->is_authentic) {
            next_view_.misconfigurations[Misconfiguration::peer_with_foreign_key] = {*received,
                                                                                     now};
        }
        if (received->is_authentic && !credentials_.peers->is_listed(received->announcement.sync))
            next_view_.misconfigurations[Misconfiguration::unlisted] = {*received, now};
    }
}

void Member::hear_on_port(const ReceivedAnnouncement& received, Time now) {
    if (!lease_.is_active) election_.hear(received, now);
    if (!received.is_authentic) return note_foreign(received, now);
    if (!lease_.is_active) {
        if (received.port != received.announcement.port)
            next_view_.misconfigurations[Misconfiguration::crossed] = {received, now};
    } else if (received.announcement.rank.run != credentials_.rank.run) {
        segment_guard_.hear(received.announcement, output_.peers, lease_.is_granted(), now);
        next_view_.misconfigurations[Misconfiguration::neighbour] = {received, now};
    }
}

void Member::note_foreign(const ReceivedAnnouncement& received, Time now) {
    const bool has_our_version = received.version == kProtocolVersion;
    next_view_.misconfigurations[has_our_version ? Misconfiguration::foreign_key
                                                 : Misconfiguration::other_version] = {received,
                                                                                       now};
}

ha::Condition Member::examine(Time now) {
    // Count at most one interval, so that a freeze of the whole process is not taken for a stopped
    // worker.
    const Duration passed = std::min(now - std::exchange(examined_, now), kInterval);
    Duration longest_silence{};
    std::uint64_t roce_bursts = 0;
    auto progress = progress_.begin();
    for (WorkerAgent* worker : gateway_.workers) {
        const std::uint64_t rounds = worker->rounds();
        *progress = {rounds,
                     rounds == progress->rounds ? progress->silence + passed : Duration::zero()};
        longest_silence = std::max(longest_silence, progress++->silence);
        roce_bursts += worker->roce_bursts();
    }
    next_view_.unfitness = is_drained_                                   ? "drained"
                           : !lease_.is_active && must_yield_for_links() ? "a link is down"
                           : longest_silence > kDeadTime                 ? "a worker has stopped"
                           : segment_guard_.shares_segment()
                               ? "it shares a segment with another member"
                               : "";
    return {next_view_.unfitness.empty(), longest_silence == Duration::zero(),
            std::exchange(roce_bursts_, roce_bursts) != roce_bursts, output_.progress.in_step_with,
            output_.progress.table};
}

/// A pair is of no use with a link down. A bridge or a router still serves its other ports, so it
/// gives way only to a member that is ready and has more links.
bool Member::must_yield_for_links() const {
    const unsigned down = std::min(gateway_.links_down(), unsigned{UINT8_MAX});
    if (down == 0 || has_pairs_) return down > 0;
    return std::ranges::any_of(election_.peers(), [&](const Announcement& peer) {
        return peer.links_down < down && (peer.state == State::master ||
                                          (peer.state == State::standby && peer.in_step_with != 0));
    });
}

void Member::withdraw_lease() {
    ++lease_.term;
    const Time end = steady_now() + kLongestStep;
    for (WorkerAgent* worker : gateway_.workers) {
        while (!worker->has_confirmed_term() && steady_now() < end)
            std::this_thread::sleep_for(50us);
    }
}

/// Sends the last changes and hosts. The handover is announced only after that.
void Member::flush_to_successor() {
    listen(steady_now());
    const std::uint64_t turn = node_.set_input(input_);
    for (const Time end = steady_now() + kLongestStep; steady_now() < end;
         std::this_thread::sleep_for(50us)) {
        output_ = node_.output();
        if (output_.inputs_taken >= turn && output_.progress.is_flushed) return;
    }
}

void Member::announce_on_ports(Announcement announcement, Time now) {
    announcement.sync = credentials_.address;
    announcement.policy = policy_digest_;
    if (!has_pairs_) {
        announcement.links_down =
            static_cast<std::uint8_t>(std::min(gateway_.links_down(), unsigned{UINT8_MAX}));
    }
    for (std::size_t port = 0; port < gateway_.ports.size(); ++port) {
        announcement.port = static_cast<std::uint8_t>(port);
        // The frame expires, because a late announcement as master could unseat the member that has
        // taken over.
        gateway_.ports[port]->group_frames.push(datapath::OwnFrame::of(
            build(announcement, lease_.key, credentials_.vlan), now + 2 * kInterval));
    }
}

void Member::publish(Time now) {
    const State state = !lease_.is_active ? election_.state()
                        : announced_ == 0 ? State::discovering
                                          : output_.announcement.state;
    if (std::exchange(next_view_.state, state) != state && state == State::master)
        ++next_view_.takeovers;
    next_view_.peers = lease_.is_active ? output_.peers : election_.peers();
    std::erase_if(next_view_.misconfigurations, [&](const auto& each) {
        return now - each.second.second > kMisconfigurationMemory;
    });
    if (const std::unique_lock lock(view_mutex_, std::try_to_lock); lock) view_ = next_view_;
}

}  // namespace rocegate::ha
