#include "histories/site.hpp"

namespace rocegate::test {

namespace {

std::shared_ptr<const policy::Policy> shared_policy() {
    static const auto policy = policy::parse_policy(star_policy(), "histories.toml");
    return policy;
}

}  // namespace

Process::Process(Site& site, std::size_t number, ha::Rank rank, const Disk& disk)
    : site_(site),
      number_(number),
      rank_(rank),
      gateway_(shared_policy(), {{"left", "right"}}, &pairs_, 1024) {
    using conntrack::GroupRole;
    controller().set_role(site.is_active ? GroupRole::active_member : GroupRole::standby);
    controller().advance(site.now);
    conntrack::Tables& tables = controller().tables();
    for (const conntrack::Tombstone& removal : disk.removals) take_tombstone(tables, removal);
    restore(tables, disk.records);
    tables.replication->adopt(disk.version);
    const auto sync_state = disk.records.empty() ? ha::SyncState::none : ha::SyncState::saved;
    if (!site.is_active) election_.emplace(rank, sync_state, 2, site.now);
    node_.emplace(controller(), *this, macs_,
                  ha::Node::Settings{rank, Site::address_of(number), sync_state, site.is_active},
                  site.now);
}

Process::~Process() {
    node_.reset();
}

Disk Process::save() {
    const conntrack::Tables& tables = controller().tables();
    Disk disk{{}, tables.replication->tombstones.of_operator(), tables.replication->version};
    for (conntrack::RecordId id = 0; id < end_record_id(tables); ++id) {
        if (has_record(tables, id))
            disk.records.push_back(conntrack::decode(encode(saved_form_of(tables, id))).value());
    }
    return disk;
}

bool Process::forwards() const {
    const Member& member = site_.members[number_];
    if (election_) return election_->state() == ha::State::master;
    return node_->progress().has_joined && !member.is_drained;
}

/// Does what the election's thread does in a group with standbys.
void Process::elect() {
    const Member& member = site_.members[number_];
    const ha::Node::Progress progress = node_->progress();
    election_->advance(
        {!member.is_drained && !member.is_link_down, true, std::exchange(has_forwarded_, false),
         progress.in_step_with, progress.table},
        site_.now);
    ha::Node::Input input;
    if (election_->state() == ha::State::master)
        input.elected = {rank_.run, rank_.guid, Site::address_of(number_)};
    if (const auto master = election_->master()) input.elected = ha::MemberId::of(*master);
    node_->set_input(input, site_.now);
    if (auto announcement = election_->announce(site_.now)) {
        announcement->sync = Site::address_of(number_);
        announce(*announcement);
    }
}

void Process::run() {
    const Member& member = site_.members[number_];
    const Time now = site_.now;
    controller().advance(now);
    for (; !announcements.empty(); announcements.pop_front()) {
        election_ ? election_->hear(announcements.front(), now)
                  : node_->hear(announcements.front(), now);
    }
    if (election_) {
        elect();
    } else {
        node_->set_input({{}, !member.is_drained, forwards() && !member.is_link_down}, now);
    }
    for (; !inbox.empty(); inbox.pop_front()) inbox.front()(*node_);
    node_->advance(now);

    const bool sends = forwards() && !member.is_link_down;
    for (; !held_.empty() && held_.front().punted.is_answered; held_.pop_front()) {
        const Held& held = held_.front();
        held.on_verdict(sends ? held.punted.packet.result.verdict : Verdict::standby);
        has_forwarded_ |= sends;
    }
    for (const auto& frame : std::exchange(controller().outbox(), {})) {
        if (sends) site_.on_own_frame(frame.bytes);
    }
}

void Process::punt(const Bytes& frame, PortIndex port, OnVerdict on_verdict) {
    control::RemotePunt arrival{.port = static_cast<std::uint8_t>(port),
                                .size = wire::big_endian(static_cast<std::uint16_t>(frame.size()))};
    std::ranges::copy(frame, arrival.head.begin());
    Held& held = held_.emplace_back();
    held.on_verdict = std::move(on_verdict);
    held.punted.head = arrival.head;
    held.punted.packet = arrival.packet(held.buffer).value();
    held.punted.packet.hash = gateway_.table().hash(held.punted.packet.key());
    controller().punts().handle(held.punted);
}

bool Process::passes(const Bytes& data_frame) {
    return gateway_.process(data_frame, site_.now).verdict == Verdict::forward;
}

ha::LinkId Process::connect(const ha::SyncAddress& address) {
    return site_.connect(number_, address);
}

void Process::send(ha::LinkId link, Bytes message) {
    site_.send(number_, link, std::move(message));
}

void Process::close(ha::LinkId link) {
    site_.send(number_, link, {});
}

void Process::announce(const ha::Announcement& announcement) {
    site_.announce(number_, announcement);
}

void Process::ask_etcd(const ha::EtcdRequest& request) {
    site_.ask_etcd(number_, request);
}

}  // namespace rocegate::test
