#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/keyed_hash.hpp"
#include "base/pages.hpp"
#include "base/port_index.hpp"
#include "base/relaxed.hpp"
#include "base/token_bucket.hpp"
#include "flow/rcu.hpp"
#include "wire/address.hpp"

struct rte_hash;

namespace rocegate::forward {

/// The bridge's forwarding database: the port of each MAC in each VLAN. Workers learn, and never
/// wait for each other to do so. The control core removes entries.
class Fdb {
public:
    /// So that a MAC that flaps cannot keep the other workers from learning.
    static constexpr std::uint32_t kMovesPerSecond = 1000;
    /// Every port can have this many MACs, whatever the others have. They share the room for more.
    static constexpr std::uint32_t kReservedPerPort = 256;

    struct Entry {
        wire::Mac mac;
        std::uint16_t vlan;
        PortIndex port;
        std::uint32_t idle_seconds;
    };

    /// `ports` is their number at the start. It needs the EAL. Throws InputError.
    Fdb(std::size_t ports, unsigned most_per_port, flow::Rcu& rcu);
    static std::size_t memory_needed(std::size_t ports, unsigned most_per_port);

    // For workers and the control core.
    std::optional<PortIndex> find(const wire::Mac& mac, std::uint16_t vlan) const;
    /// Changes at each sweep, so that cached lookups refresh their entries. It is never 0.
    std::uint32_t version() const { return version_.load(std::memory_order_acquire); }
    /// A generation counter rises after each change to a MAC's entry. Many MACs share each.
    std::uint16_t counter_of(const wire::Mac& mac, std::uint16_t vlan) const {
        return counter_of(key_of(mac, vlan));
    }
    std::uint32_t generation(std::uint16_t counter) const {
        return generations_[counter].load(std::memory_order_acquire);
    }
    /// Returns false if the next frame from that MAC should try again.
    bool learn(const wire::Mac& mac, std::uint16_t vlan, PortIndex port, Time now);

    // For the control core.
    void sweep(Time now, absl::FunctionRef<bool(const Entry&)> keeps);
    std::uint32_t end_slot() const { return end_slot_.get(); }
    std::optional<Entry> at(std::uint32_t slot, Time now) const;

    // For any thread.
    void invalidate_caches() { version_.fetch_add(1, std::memory_order_release); }
    std::uint32_t size_of(PortIndex port) const { return ports_[port].size.get(); }
    /// How often a MAC was not learned because its port had too many.
    std::uint64_t refusals() const { return refusals_.load(std::memory_order_relaxed); }

private:
    static constexpr std::size_t kCounters = 1024;

    /// As long as the shortest key that rte_hash compares without a call.
    struct Key {
        std::uint64_t vlan_and_mac;
        std::uint64_t zero = 0;
    };
    struct Slot {
        Relaxed<std::uint64_t> vlan_and_mac;  // 0 if it is free
        Relaxed<std::uint32_t> seen;
        Relaxed<PortIndex> port;
    };
    struct PortState {
        Relaxed<std::uint32_t> size;
        TokenBucket moves;
    };

    static Key key_of(const wire::Mac& mac, std::uint16_t vlan);
    std::uint32_t hash_of(const Key& key) const;
    std::uint16_t counter_of(const Key& key) const { return hash_of(key) % kCounters; }
    int look_up(const Key& key, PortIndex& port) const;
    bool is_full(PortIndex port) const;
    void resize(PortIndex port, int by);
    bool write(const Key& key, PortIndex port, Time now);
    void remove(std::uint32_t slot);

    unsigned most_per_port_;
    Relaxed<std::uint32_t> shared_room_;  // that is left
    flow::Rcu& rcu_;
    KeyedHash hash_;
    std::unique_ptr<rte_hash, void (*)(rte_hash*)> table_;
    PagedArray<Slot> slots_;
    std::vector<PortState> ports_;
    Relaxed<std::uint32_t> end_slot_;
    std::vector<std::int32_t> removed_;  // workers may still be looking at these slots
    flow::Rcu::Token removed_at_ = 0;
    alignas(kCacheLine) std::atomic<std::uint32_t> version_{1};
    alignas(kCacheLine) std::array<std::atomic<std::uint32_t>, kCounters> generations_{};
    alignas(kCacheLine) std::atomic_flag has_writer_;
    std::atomic<std::uint64_t> refusals_{0};
};

}  // namespace rocegate::forward
