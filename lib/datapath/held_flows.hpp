#pragma once

#include <algorithm>

#include "base/keyed_hash.hpp"
#include "datapath/punt_queue.hpp"

namespace rocegate::datapath {

/// Remembers what is in a punt queue, so that later frames do not overtake it. Each note is the
/// number of a punted packet, and expires by itself when that packet leaves the queue.
class HeldFlows {
public:
    explicit HeldFlows(const PuntQueue& queue) : queue_(queue) {}

    bool is_any_held() const { return queue_.contains(newest_held_); }

    /// Whether an earlier frame of this packet's flow is held.
    bool is_held(const Packet& packet) const { return is_any_held() && has(flows_, packet.hash); }
    /// Whether note_held() has a place for this packet's flow.
    bool has_room_for(const Packet& packet) {
        const Note& note = place_of(flows_, packet.hash);
        return note.hash == packet.hash || !queue_.contains(note.number);
    }
    /// Notes that the newest packet in the queue is of this flow.
    void note_held(const Packet& packet) {
        newest_held_ = queue_.newest_number();
        place_of(flows_, packet.hash) = {packet.hash, newest_held_};
    }

    /// Whether a CM message between this packet's two addresses is in the queue. The whole hash
    /// must match, so that one tenant's messages never hold up another's data.
    bool awaits_cm_message(const Packet& packet) const {
        return has(cm_messages_, hash_of_addresses(packet));
    }
    /// Notes that the newest packet in the queue is a CM message between these addresses.
    void note_cm_message(const Packet& packet) {
        const std::uint64_t hash = hash_of_addresses(packet);
        place_of(cm_messages_, hash) = {hash, queue_.newest_number()};
    }

private:
    // With the queue full, a bucket overflows for one note in some hundred million.
    static constexpr std::size_t kBuckets = 2 * PuntQueue::kCapacity;
    static constexpr std::size_t kWays = 8;

    struct Note {
        std::uint64_t hash;
        std::uint64_t number;
    };
    using Notes = PagedArray<std::array<Note, kWays>>;

    bool has(const Notes& notes, std::uint64_t hash) const {
        return std::ranges::any_of(notes[hash % kBuckets], [&](const Note& note) {
            return note.hash == hash && queue_.contains(note.number);
        });
    }

    /// The hash's own place in its bucket, or else the oldest.
    static Note& place_of(Notes& notes, std::uint64_t hash) {
        auto& bucket = notes[hash % kBuckets];
        auto* own = std::ranges::find(bucket, hash, &Note::hash);
        return own != bucket.end() ? *own : *std::ranges::min_element(bucket, {}, &Note::number);
    }

    /// Both directions get the same hash.
    std::uint64_t hash_of_addresses(const Packet& packet) const {
        const auto hash_of = [&](const wire::IpAddress& address) {
            return hash_(address.low(), address.high(), number(packet.network()));
        };
        return hash_of(packet.frame.source()) + hash_of(packet.frame.destination());
    }

    const PuntQueue& queue_;
    KeyedHash hash_;
    std::uint64_t newest_held_ = 0;
    Notes flows_{kBuckets};
    Notes cm_messages_{kBuckets};
};

}  // namespace rocegate::datapath
