#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <deque>
#include <functional>
#include <list>

#include "analysis/hosts.hpp"
#include "analysis/repeats.hpp"
#include "wire/cm_message.hpp"

namespace rocegate::analysis {

/// Where a frame was captured.
struct Place {
    std::uint32_t source;  // a file, or one interface in it
    /// Sources that have seen the same frames of two hosts have different points, counted from 0.
    /// Rotated files, or the two directions of a link, have the same.
    std::uint32_t point;
};

/// Marks the frames that one source has again, and finds the sources that watch the same traffic
/// from different points. It holds each frame back for a while, to judge it by the later ones too.
class CopyFilter {
public:
    using Sink = std::function<void(const wire::Digest&, const wire::CmMessage*, Place)>;

    /// It remembers at least so many distinct frames, and at most twice as many.
    static constexpr std::size_t kRemembered = 114'688;
    static constexpr std::size_t kHeldBack = 8192;
    static constexpr std::uint32_t kMostPoints = 16;

    /// With more than `capacity` QPs it starts afresh.
    CopyFilter(std::size_t capacity, Sink sink) : capacity_(capacity), sink_(std::move(sink)) {}

    void add(const wire::Digest& digest, const wire::CmMessage* message, std::uint32_t source);
    void flush();

private:
    /// One host's frames to another, in one source.
    struct Sender {
        std::uint32_t source = 0;
        Time first;
        Time last;
        std::uint16_t first_ip_id = 0;
        bool has_several_ids = false;
        std::uint64_t unchanged_ids = 0;  // distinct frames with the ID of their QP's frame before
        std::vector<wire::Qpn> first_qpns;
        /// How many of its distinct frames each other source had earlier.
        absl::flat_hash_map<std::uint32_t, std::uint64_t> shared;
        Repeats repeats;
        const Sender* reverse = nullptr;
        std::optional<std::uint32_t> point;
        unsigned multiplicity = 1;
        std::uint64_t judged_until = 0;  // the count of frames at which to work that out again

        /// Whether each packet gets another IP ID, and not just each QP or the CM's messages.
        bool has_own_ids() const {
            return has_several_ids && 8 * unchanged_ids <= repeats.distinct();
        }
    };
    /// One direction of a QP, in one source.
    struct Track {
        Sender* sender = nullptr;
        std::uint32_t highest = 0;
        std::uint32_t highest_at_repeat = 0;
        std::uint32_t latest_repeat = 0;
        std::optional<std::uint16_t> ip_id;  // of its latest distinct frame
    };
    struct Seen {
        std::uint32_t source;
        std::uint32_t time;  // in microseconds, and wrapping round
        std::uint16_t count;
        std::uint16_t first_hop;
        std::uint16_t hop;
        bool was_marked;
        bool was_damaged;
    };
    struct Held {
        wire::Digest digest;
        Sender* sender;  // null unless it is a RoCE frame
        std::uint64_t key;
        std::uint16_t count;  // of its sightings, up to this one
        bool was_marked;
        bool was_damaged;
        bool has_message;
        bool has_moved;  // since its first sighting
    };
    /// The keys are hashes already. Each process seeds them anew, so nobody can make them collide.
    template <typename Value>
    using ByHash = absl::flat_hash_map<std::uint64_t, Value, std::identity>;

    Track& add_track(const wire::Digest& digest, std::uint32_t source, std::uint64_t key);
    Seen* recall(std::uint64_t key);
    void sight(Held& held, Track& track);
    static bool is_another_cnp(const Sender& sender, const Seen& seen, std::uint32_t now);
    void release(Held& held);
    void mark_if_copy(Held& held);
    std::uint32_t choose_point(const Hosts& hosts, const Sender& sender) const;
    bool are_different_points(const Hosts& hosts, const Sender& one, const Sender& other) const;

    std::size_t capacity_;
    Sink sink_;
    ByHash<Track> tracks_;
    absl::node_hash_map<Hosts, std::list<Sender>> senders_;
    ByHash<Seen> recent_;
    ByHash<Seen> older_;
    std::vector<Held> held_;  // a ring, once it is full
    std::size_t oldest_ = 0;
    std::deque<wire::CmMessage> messages_;
};

}  // namespace rocegate::analysis
