#include "ha/node_driver.hpp"

namespace rocegate::ha {

NodeDriver::NodeDriver(const Attachment& gateway, const Credentials& credentials, MacTable& hosts,
                       SyncState sync_state)
    : gateway_(gateway), transport_(credentials.listener, credentials.key, [this](auto& events) {
          {
              const std::lock_guard lock(mutex_);
              std::ranges::move(events, std::back_inserter(events_));
              has_events_ = true;
          }
          gateway_.control.wake();
      }) {
    if (credentials.etcd) {
        std::vector<SyncAddress> members = credentials.peers->addresses();
        members.push_back(credentials.address);
        store_.emplace(*credentials.etcd, members,
                       [this](EtcdAnswer answer) { post(std::move(answer)); });
    }
    gateway_.control.call([&](control::Controller& controller) {
        node_.emplace(
            controller, static_cast<Network&>(*this), hosts,
            Node::Settings{credentials.rank, credentials.address, sync_state, store_.has_value()},
            steady_now());
        publish();
        gateway_.control.set_extension(this);
    });
}

NodeDriver::~NodeDriver() {
    gateway_.control.call([&](const control::Controller&) {
        gateway_.control.set_extension(nullptr);
        node_.reset();
    });
    gateway_.lease.leads = false;
}

void NodeDriver::post(Event event) {
    {
        const std::lock_guard lock(mutex_);
        events_.push_back(std::move(event));
        has_events_ = true;
    }
    gateway_.control.wake();
}

std::uint64_t NodeDriver::set_input(const Node::Input& input) {
    post(input);
    const std::lock_guard lock(mutex_);
    return ++inputs_posted_;
}

void NodeDriver::hear(const ReceivedAnnouncement& received) {
    constexpr std::size_t kMostQueued = 4096;  // anybody who reaches the port can replay them
    if (const std::lock_guard lock(mutex_); events_.size() >= kMostQueued) return;
    post(received);
}

NodeDriver::Output NodeDriver::output() const {
    const std::lock_guard lock(mutex_);
    return output_;
}

bool NodeDriver::take_input(Time now) {
    if (!has_events_) return false;
    std::vector<Event> events;
    {
        const std::lock_guard lock(mutex_);
        events.swap(events_);
        has_events_ = false;
    }
    Node& node = node_.value();
    for (const Event& event : events) {
        if (const auto* input = std::get_if<Node::Input>(&event)) {
            node.set_input(*input, now);
            ++inputs_taken_;
        } else if (const auto* received = std::get_if<ReceivedAnnouncement>(&event)) {
            node.hear(*received, now);
        } else if (const auto* answer = std::get_if<EtcdAnswer>(&event)) {
            node.take(*answer, now);
        } else if (const auto& link = std::get<Transport::Event>(event); link.error) {
            node.note_closed(link.link, *link.error, now);
        } else {
            node.receive(link.link, link.message, now);
        }
    }
    return true;
}

void NodeDriver::send_output(Time now) {
    node_->advance(now);
    transport_.flush();
    publish();
}

void NodeDriver::publish() {
    const Node::Progress progress = node_->progress();
    if (progress == output_.progress && inputs_taken_ == output_.inputs_taken) return;
    {
        const std::lock_guard lock(mutex_);
        output_.progress = progress;
        output_.inputs_taken = inputs_taken_;
    }
    if (gateway_.lease.leads.exchange(progress.is_master) != progress.is_master)
        gateway_.lease.election_bell.ring();
}

void NodeDriver::announce(const Announcement& announcement) {
    std::vector<Announcement> peers = node_->coordinator()->peers();
    {
        const std::lock_guard lock(mutex_);
        output_.announcement = announcement;
        output_.peers = std::move(peers);
    }
    gateway_.lease.election_bell.ring();
}

}  // namespace rocegate::ha
