#pragma once

#include <variant>

#include "ha/attachment.hpp"
#include "ha/credentials.hpp"
#include "ha/io/record_store.hpp"
#include "ha/io/transport.hpp"
#include "ha/node.hpp"

namespace rocegate::ha {

/// Runs a node on the control core, and connects it to the threads that do its I/O and to the
/// election's thread. Any thread may call its public functions, and only inspect() waits.
class NodeDriver final : private control::ControlThread::Extension, private Network {
public:
    /// What the node has lately had to say.
    struct Output {
        Node::Progress progress;
        std::uint64_t inputs_taken = 0;
        // Of an active-active group.
        Announcement announcement;
        std::vector<Announcement> peers;
    };

    NodeDriver(const Attachment& gateway, const Credentials& credentials, MacTable& hosts,
               SyncState sync_state);
    ~NodeDriver() override;
    NodeDriver(const NodeDriver&) = delete;
    NodeDriver& operator=(const NodeDriver&) = delete;

    /// Returns the number that `inputs_taken` has once the output reflects this input.
    std::uint64_t set_input(const Node::Input& input);
    void hear(const ReceivedAnnouncement& received);
    Output output() const;

    /// Runs `job(node, controller)` on the control core, and waits for its result.
    template <typename Job>
    auto inspect(Job job) const {
        return gateway_.control.call(
            [&](control::Controller& controller) { return job(node_.value(), controller); });
    }
    std::string etcd_key() const { return store_ ? store_->key() : ""; }

private:
    using Event = std::variant<Node::Input, ReceivedAnnouncement, EtcdAnswer, Transport::Event>;

    void post(Event event);
    void publish();

    bool take_input(Time now) override;
    void send_output(Time now) override;
    bool has_input() const override { return has_events_; }
    Time next_deadline() const override { return node_->next_deadline(); }

    LinkId connect(const SyncAddress& address) override { return transport_.connect(address); }
    void send(LinkId link, std::vector<std::uint8_t> message) override {
        transport_.send(link, std::move(message));
    }
    void close(LinkId link) override { transport_.close(link); }
    void announce(const Announcement& announcement) override;
    void ask_etcd(const EtcdRequest& request) override { store_->ask(request); }

    const Attachment& gateway_;
    mutable std::mutex mutex_;
    std::vector<Event> events_;
    std::atomic<bool> has_events_{false};
    std::uint64_t inputs_posted_ = 0;
    Output output_;  // only the control core changes it

    std::uint64_t inputs_taken_ = 0;
    Transport transport_;
    std::optional<RecordStore> store_;
    std::optional<Node> node_;
};

}  // namespace rocegate::ha
