#pragma once

#include <deque>
#include <vector>

#include "base/keyed_hash.hpp"
#include "flow/capacity.hpp"
#include "flow/entry.hpp"
#include "flow/generations.hpp"
#include "flow/index.hpp"

namespace rocegate::flow {

/// The initial values of an entry.
struct InitialValues {
    Key key;
    Kind kind = Kind::learned;
    std::uint16_t partition = 0;
    std::uint32_t qkey = 0;
    Claim claim = Claim::none;
    CachedVerdict cached;
    std::uint32_t generation = 0;
};

/// The QP entries, found by key and by target (destination address and QP). Workers read it under
/// RCU; the control core writes it. Memory is taken as entries are.
class Table {
public:
    Table(std::size_t capacity, Rcu& rcu);

    // For readers.
    std::uint64_t hash(const Key& key) const {
        if (!key.source.is_v4() || !key.destination.is_v4()) return hash_v6(key);
        const std::array addresses{key.source.v4(), key.destination.v4()};
        return hash_(wire::load_raw<std::uint64_t>(addresses.data()), ScopedQpn(key).word());
    }
    /// The hash of the frame's key. The frame must be of a kind that can have an entry.
    std::uint64_t hash(const wire::Frame& frame, wire::NetworkId network) const {
        return frame.ipv6 ? hash_v6(Key::of(frame, network))
                          : hash_(frame.ipv4_addresses(), ScopedQpn(frame.qpn(), network).word());
    }
    Index::View by_key() const { return by_key_.view(); }
    const Entry& operator[](Slot slot) const { return entries_[slot]; }
    /// Only for the entry of a resolved QP.
    std::uint32_t qkey(Slot slot) const { return qkeys_[slot]; }
    Slot find(const Key& key) const { return find(key, hash(key)); }
    Slot find(const Key& key, std::uint64_t its_hash) const {
        return by_key().find(its_hash, [&](Slot slot) { return entries_[slot].has(key); });
    }
    /// Of the entries with the same target as `key`, one with the strongest claim.
    Slot first_on_target(const Key& key) const {
        Slot best = kNoSlot;
        by_target_.view().find(target_hash(key), [&](Slot slot) {
            if (!has_target(slot, key)) return false;
            const Claim claim = entries_[slot].claim_in_force();
            if (best == kNoSlot || claim > entries_[best].claim_in_force()) best = slot;
            return claim == Claim::peer;
        });
        return best;
    }

    const Generations& generations() const { return generations_; }

    /// Any thread may get the memory for the first entries ahead of their use.
    void populate(std::size_t count) const {
        entries_.populate(count);
        links_.populate(count);
    }

    // For the writer.
    void prefetch_target(const Key& key) const { by_target_.view().prefetch(target_hash(key)); }
    void reserve(std::size_t size);
    /// The table must not be full, nor hold the key.
    Slot insert(const InitialValues& initial);
    void erase(Slot slot);
    void set_claim(Slot slot, Claim claim);
    /// Appends the entries that have the same target as `key`, and this claim on it.
    void list_on_target(const Key& key, Claim claim, std::vector<Slot>& slots) const;
    /// Says that the cached verdict holds under a newer policy too.
    void extend_verdict(Slot slot, std::uint32_t generation);
    /// Replaces the cached verdict. The old one must already be out of date for every reader.
    void renew_verdict(Slot slot, const CachedVerdict& cached, std::uint32_t generation);
    /// Makes the entry refuse all frames for the rest of its life.
    void block(Slot slot);
    /// Clears the mark of use and returns it. Only the table can make the workers set it again.
    bool take_use_mark(Slot slot);
    /// Frees the slots that no reader can still see. To be called often.
    void reclaim();

    bool is_live(Slot slot) const { return links_[slot].next != kNoSlot; }
    /// All entries have lower slots than this.
    Slot end_slot() const { return end_slot_; }
    std::size_t size() const { return size_; }
    std::size_t ipv6_size() const { return ipv6_size_; }
    std::size_t capacity() const { return capacity_; }

private:
    /// The entries with one target and one claim form a circular list, of which `by_target_` has
    /// one entry. So a reader finds the strongest claim however many entries a target has.
    struct Links {
        Slot next;
        Slot previous;
    };

    std::uint64_t hash_v6(const Key& key) const {
        return hash_(key.source.low(), key.destination.low(), key.source.high(),
                     key.destination.high(), ScopedQpn(key).word());
    }
    std::uint64_t target_hash(const Key& key) const {
        return hash_(key.destination.low(), key.destination.high(), ScopedQpn(key).word());
    }
    Slot allocate();
    bool has_target(Slot slot, const Key& key) const {
        return entries_[slot].qp == ScopedQpn(key) && entries_[slot].destination == key.destination;
    }
    Slot head_of_list(const Key& key, Claim claim) const;
    /// Adds the entry to the list with this head, or begins a list if that is kNoSlot.
    void link(Slot slot, Slot head);
    void unlink(Slot slot);

    KeyedHash hash_;
    PagedArray<Entry> entries_;
    PagedArray<std::uint32_t> qkeys_;
    Index by_key_;
    Index by_target_;
    Generations generations_;

    Rcu& rcu_;
    std::size_t capacity_;
    std::size_t size_ = 0;
    std::size_t ipv6_size_ = 0;
    Slot end_slot_ = 0;
    PagedArray<Links> links_;
    std::vector<Slot> free_;
    std::vector<Slot> erased_;
    std::deque<std::pair<Rcu::Token, Slot>> cooling_;
};

}  // namespace rocegate::flow
