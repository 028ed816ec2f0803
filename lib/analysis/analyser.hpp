#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <deque>
#include <set>

#include "analysis/pairing.hpp"
#include "analysis/pauses.hpp"
#include "analysis/timeline.hpp"
#include "wire/cm_message.hpp"

namespace rocegate::analysis {

/// What a policy must allow for the sound frames from one host to another, under one P_Key.
struct Conversation {
    wire::OperationSet operations = 0;
    bool needs_learning = false;  // a QP was used without a handshake
    bool has_datagram_service = false;
    bool has_sent_dreq = false;
    std::set<std::uint64_t> services;  // that the source has asked for
    std::vector<wire::Mac> macs;       // the source's; one more than can be listed, at most
    std::optional<wire::Guid> guid;

    static constexpr std::size_t kMostMacs = 4;
};

/// Follows every QP of a capture or of a running gateway. Its memory grows with the number of QPs,
/// up to a limit, and not with that of the frames.
class Analyser {
public:
    using Key = std::pair<Hosts, wire::Qpn>;
    using Directions = absl::node_hash_map<Key, Direction>;
    using Conversations = absl::flat_hash_map<std::pair<Hosts, std::uint16_t>, Conversation>;

    /// At its `capacity` in directions, it forgets those that have ended or are idle, and then
    /// those of the owner that has most.
    explicit Analyser(std::size_t capacity, OwnerOf owner_of = {})
        : capacity_(capacity), shares_(std::move(owner_of)) {}

    /// `message` is the frame's, if it is a CM message. `source` numbers its capture.
    void add(const wire::Digest& digest, const wire::CmMessage* message, std::uint32_t source = 0);

    /// Frames are missing from here on, so each QP starts afresh.
    void note_miss() {
        ++epoch_;
        latest_miss_ = latest_;
    }

    const Directions& directions() const { return directions_; }
    const Conversations& conversations() const { return conversations_; }
    const Pauses& pauses() const { return pauses_; }
    const Counts& totals() const { return totals_; }
    const Timeline& timeline() const { return timeline_; }
    Time latest() const { return latest_; }
    /// When frames that may have been CM messages last went unanalysed.
    Time latest_miss() const { return latest_miss_; }
    /// Times that there was no room to record what two hosts need.
    std::uint64_t unrecorded() const { return unrecorded_; }
    /// Frames for whose QP there was no room.
    std::uint64_t untracked() const { return untracked_; }
    std::uint64_t forgotten() const { return forgotten_; }
    bool has_link_headers() const { return has_link_headers_; }

private:
    struct Handshake {
        wire::Qpn qpn;
        std::uint32_t mtu;
        bool is_xrc;
        Time began;
        Owner owner;
        unsigned repeats = 0;
        bool is_overdue = false;
        bool is_answered = false;
    };

    Direction* find_or_add(const Key& key);
    void amend(const wire::Digest& digest);
    bool is_nearly_full() const;
    void make_room(const Key& key, const wire::CmMessage* message);
    void forget_idle();
    void forget(Directions::iterator entry);
    void disconnect(const Hosts& hosts, wire::Qpn qpn);
    Conversation* conversation_of(const Hosts& hosts, wire::PKey pkey);
    void note_conversation(Direction& direction, const wire::Digest& digest);
    void note_older_connection(const Hosts& hosts, wire::PKey pkey, const wire::CmMessage& message);
    void follow_request(Direction& direction, const wire::Digest& digest,
                        const wire::CmMessage& request);
    void follow_answer(const Hosts& hosts, wire::PKey pkey, const wire::CmMessage& message);
    void connect(const Hosts& asking, const Handshake& handshake, const wire::CmMessage& reply);

    std::size_t capacity_;
    Shares shares_;
    Directions directions_;
    /// By the requester's hosts and communication ID.
    absl::flat_hash_map<std::pair<Hosts, std::uint32_t>, Handshake> handshakes_;
    Pairing pairing_;
    /// Directions whose connections have ended, the earliest first. Some may be in use again.
    std::deque<Key> ended_;
    Pauses pauses_;
    Conversations conversations_;
    Counts totals_;
    Timeline timeline_;
    Time latest_;
    Time latest_miss_ = Time::min();
    Time next_sweep_;
    std::uint32_t epoch_ = 0;
    std::uint64_t untracked_ = 0;
    std::uint64_t unrecorded_ = 0;
    std::uint64_t forgotten_ = 0;
    bool has_link_headers_ = true;
};

}  // namespace rocegate::analysis
