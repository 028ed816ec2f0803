#include "flow/table.hpp"

namespace rocegate::flow {

Table::Table(std::size_t capacity, Rcu& rcu)
    : entries_(capacity),
      qkeys_(capacity),
      by_key_(rcu),
      by_target_(rcu),
      rcu_(rcu),
      capacity_(capacity),
      links_(capacity) {}

Slot Table::allocate() {
    if (free_.empty() && end_slot_ < capacity_) return end_slot_++;
    if (free_.empty()) {
        reclaim();
        if (free_.empty()) rcu_.wait_for(cooling_.front().first);
        reclaim();
    }
    const Slot slot = free_.back();
    free_.pop_back();
    return slot;
}

void Table::reclaim() {
    if (!erased_.empty()) {
        const Rcu::Token token = rcu_.start();
        for (const Slot slot : erased_) cooling_.emplace_back(token, slot);
        erased_.clear();
    }
    while (!cooling_.empty() && rcu_.has_passed(cooling_.front().first)) {
        free_.push_back(cooling_.front().second);
        cooling_.pop_front();
    }
}

void Table::reserve(std::size_t size) {
    by_key_.reserve(size, [&](Slot slot) { return hash(entries_[slot].key()); });
    by_target_.reserve(size, [&](Slot slot) { return target_hash(entries_[slot].key()); });
}

Slot Table::insert(const InitialValues& initial) {
    const Key& key = initial.key;
    const Slot slot = allocate();
    Entry& entry = entries_[slot];
    entry.source = key.source;
    entry.destination = key.destination;
    entry.qp = ScopedQpn(key);
    entry.ipv6 = !key.source.is_v4();
    entry.kind = initial.kind;
    entry.partition = initial.partition;
    if (initial.kind == Kind::resolved) qkeys_[slot] = initial.qkey;
    entry.claim.set(initial.claim);
    entry.used.set(false);
    renew_verdict(slot, initial.cached, initial.generation);

    // Index by key first. Otherwise the peer could see the claim before its own entry, and be
    // refused.
    by_key_.insert(hash(key), slot, [&](Slot other) { return hash(entries_[other].key()); });
    link(slot, head_of_list(key, initial.claim));
    generations_.raise(Generations::of_target(key.qpn));
    ++size_;
    ipv6_size_ += entry.ipv6;
    return slot;
}

void Table::erase(Slot slot) {
    const Key key = entries_[slot].key();
    unlink(slot);
    by_key_.erase(hash(key), slot);
    generations_.raise(Generations::of_entry(slot));
    generations_.raise(Generations::of_target(key.qpn));
    erased_.push_back(slot);
    --size_;
    ipv6_size_ -= entries_[slot].ipv6;
}

void Table::set_claim(Slot slot, Claim claim) {
    Entry& entry = entries_[slot];
    if (entry.claim.get() == claim) return;
    const Slot head = head_of_list(entry.key(), claim);
    // An entry that stays alone keeps its place in the index. Any other leaves a list behind or
    // finds one, so readers never see the target with a weaker claim than it had or gets.
    const bool stays_alone = head == kNoSlot && links_[slot].next == slot;
    if (!stays_alone) unlink(slot);
    entry.claim.set(claim);
    if (!stays_alone) link(slot, head);
    generations_.raise(Generations::of_target(entry.qp.qpn()));
}

Slot Table::head_of_list(const Key& key, Claim claim) const {
    return by_target_.view().find(target_hash(key), [&](Slot slot) {
        return has_target(slot, key) && entries_[slot].claim.get() == claim;
    });
}

void Table::list_on_target(const Key& key, Claim claim, std::vector<Slot>& slots) const {
    const Slot head = head_of_list(key, claim);
    if (head == kNoSlot) return;
    slots.push_back(head);
    for (Slot slot = links_[head].next; slot != head; slot = links_[slot].next)
        slots.push_back(slot);
}

void Table::block(Slot slot) {
    entries_[slot].generation.store(0);
    generations_.raise(Generations::of_entry(slot));
}

bool Table::take_use_mark(Slot slot) {
    if (!entries_[slot].used.get()) return false;
    entries_[slot].used.set(false);
    generations_.raise(Generations::of_entry(slot));
    return true;
}

void Table::extend_verdict(Slot slot, std::uint32_t generation) {
    entries_[slot].generation.store(generation, std::memory_order_release);
}

void Table::renew_verdict(Slot slot, const CachedVerdict& cached, std::uint32_t generation) {
    entries_[slot].cached = cached;
    extend_verdict(slot, generation);
}

void Table::link(Slot slot, Slot head) {
    if (head == kNoSlot) {
        links_[slot] = {slot, slot};
        by_target_.insert(target_hash(entries_[slot].key()), slot,
                          [&](Slot other) { return target_hash(entries_[other].key()); });
        return;
    }
    links_[slot] = {head, links_[head].previous};
    links_[links_[slot].previous].next = slot;
    links_[head].previous = slot;
}

void Table::unlink(Slot slot) {
    const Key key = entries_[slot].key();
    const auto [next, previous] = links_[slot];
    if (next == slot) {
        by_target_.erase(target_hash(key), slot);
    } else if (head_of_list(key, entries_[slot].claim.get()) == slot) {
        by_target_.replace(target_hash(key), slot, next);
    }
    links_[previous].next = next;
    links_[next].previous = previous;
    links_[slot] = {kNoSlot, kNoSlot};
}

}  // namespace rocegate::flow
