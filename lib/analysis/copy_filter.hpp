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
    bool is_seen_elsewhere;  // another source has had this frame before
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
    /// Whether each frame that two of so many points share has been known as such.
    bool knows_all_shared(std::size_t points) const {
        return !sharing_.empty() &&
               (shortest_memory_ == UINT32_MAX || (points == 2 && longest_lag_ < shortest_memory_));
    }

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
        bool is_seen_elsewhere;
    };
    /// The keys are hashes already. Each process seeds them anew, so nobody can make them collide.
    template <typename Value>
    using ByHash = absl::flat_hash_map<std::uint64_t, Value, std::identity>;

    /// The same in every source.
    static std::uint64_t hash_of_qp(const Hosts& hosts, wire::Qpn qpn) {
        return absl::HashOf(hosts.source.high(), hosts.source.low(), hosts.destination.high(),
                            hosts.destination.low(),
                            std::uint64_t{hosts.scope} << 32U | number(qpn));
    }
    /// They wrap round.
    static std::uint32_t microseconds_of(const wire::Digest& digest) {
        return static_cast<std::uint32_t>(digest.time.time_since_epoch().count() / 1000);
    }

    Track& add_track(const wire::Digest& digest, std::uint32_t source, std::uint64_t key);
    Seen* recall(std::uint64_t key);
    void sight(Held& held, Track& track);
    static bool is_another_cnp(const Sender& sender, const Seen& seen, std::uint32_t now);
    void compare(Held& held, const wire::CmMessage* message);
    void forget_older(std::uint32_t now);
    void release(Held& held);
    void mark_if_copy(Held& held);
    // In choose_point.cpp.
    void note_shared(const wire::Digest& digest, Sender& sender, std::uint32_t other);
    bool is_seen_elsewhere(const Held& held, std::uint64_t first_key);
    static std::uint64_t shared_by(const Sender* one, const Sender* other);
    static bool share_traffic(const Sender& one, const Sender& other);
    bool share_other_traffic(std::uint32_t source, std::uint32_t other_source) const;
    std::uint32_t choose_point(const Hosts& hosts, const Sender& sender) const;
    bool are_different_points(const Hosts& hosts, const Sender& one, const Sender& other) const;

    std::size_t capacity_;
    Sink sink_;
    ByHash<Track> tracks_;
    absl::node_hash_map<Hosts, std::list<Sender>> senders_;
    ByHash<Seen> recent_;
    ByHash<Seen> older_;
    /// For two sources, the lower first, some of the hosts whose frames they both have.
    absl::flat_hash_map<std::pair<std::uint32_t, std::uint32_t>, std::vector<Hosts>> sharing_;
    // These are in microseconds.
    std::uint32_t recent_since_ = 0;
    std::uint32_t shortest_memory_ = UINT32_MAX;  // after which a frame was forgotten
    std::uint32_t longest_lag_ = 0;               // between two sources that have the same frame
    std::vector<Held> held_;                      // a ring, once it is full
    std::size_t oldest_ = 0;
    std::deque<wire::CmMessage> messages_;
};

}  // namespace rocegate::analysis
