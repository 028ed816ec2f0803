#include "forward/bridge/fdb.hpp"

#include <rte_errno.h>
#include <rte_hash.h>

#include <algorithm>
#include <thread>

#include "base/error.hpp"

namespace rocegate::forward {

namespace {

constexpr std::uint64_t kInUse = 1ULL << 63U;

/// Enough for a few ports to be full, since most have only a few hosts behind them.
std::uint32_t shared_room_for(std::size_t ports, unsigned most_per_port) {
    const std::size_t full_ports = std::clamp<std::size_t>(ports, 4, 8);
    return most_per_port > Fdb::kReservedPerPort
               ? static_cast<std::uint32_t>((full_ports + 1) * most_per_port)
               : 0;
}

/// A cuckoo table refuses keys before it is quite full, and removed slots are free only later.
std::uint32_t slots_for(std::size_t ports, unsigned most_per_port) {
    const std::uint32_t reserved = kAbsentPort * std::min(most_per_port, Fdb::kReservedPerPort);
    return (reserved + shared_room_for(ports, most_per_port)) * 3 / 2 + 64;
}

}  // namespace

Fdb::Fdb(std::size_t ports, unsigned most_per_port, flow::Rcu& rcu)
    : most_per_port_(most_per_port),
      rcu_(rcu),
      table_(nullptr, &rte_hash_free),
      slots_(slots_for(ports, most_per_port) + 1),
      ports_(kMaxPorts) {
    shared_room_.set(shared_room_for(ports, most_per_port));
    static std::atomic<unsigned> made = 0;
    const std::string name = fmt::format("fdb{}", made++);
    const rte_hash_parameters parameters{.name = name.c_str(),
                                         .entries = slots_for(ports, most_per_port),
                                         .key_len = sizeof(Key),
                                         .socket_id = SOCKET_ID_ANY,
                                         .extra_flag = RTE_HASH_EXTRA_FLAGS_RW_CONCURRENCY_LF};
    table_.reset(rte_hash_create(&parameters));
    if (!table_) {
        throw InputError("no memory for {} MACs on each port; lower --max-macs: {}", most_per_port,
                         rte_strerror(rte_errno));
    }
}

std::size_t Fdb::memory_needed(std::size_t ports, unsigned most_per_port) {
    constexpr std::size_t kBytesPerSlot = 80;
    return slots_for(ports, most_per_port) * kBytesPerSlot;
}

Fdb::Key Fdb::key_of(const wire::Mac& mac, std::uint16_t vlan) {
    std::uint64_t vlan_and_mac = vlan;
    for (const std::uint8_t byte : mac.bytes) vlan_and_mac = vlan_and_mac << 8U | byte;
    return {vlan_and_mac | kInUse};
}

std::uint32_t Fdb::hash_of(const Key& key) const {
    return static_cast<std::uint32_t>(hash_(key.vlan_and_mac, 0));
}

int Fdb::look_up(const Key& key, PortIndex& port) const {
    void* data = nullptr;
    const int slot = rte_hash_lookup_with_hash_data(table_.get(), &key, hash_of(key), &data);
    port = static_cast<PortIndex>(reinterpret_cast<std::uintptr_t>(data));
    return slot;
}

std::optional<PortIndex> Fdb::find(const wire::Mac& mac, std::uint16_t vlan) const {
    PortIndex port = 0;
    return look_up(key_of(mac, vlan), port) < 0 ? std::nullopt : std::optional(port);
}

bool Fdb::learn(const wire::Mac& mac, std::uint16_t vlan, PortIndex port, Time now) {
    const Key key = key_of(mac, vlan);
    PortIndex known = 0;
    if (const int slot = look_up(key, known); slot >= 0 && known == port) {
        slots_[slot].seen.set(whole_seconds(now));
        return true;
    }
    if (is_full(port)) {
        refusals_.fetch_add(1, std::memory_order_relaxed);
        return true;
    }
    if (has_writer_.test_and_set(std::memory_order_acquire)) return false;
    const bool is_done = write(key, port, now);
    has_writer_.clear(std::memory_order_release);
    return is_done;
}

/// A port may take no more of the shared room than is left for the others.
bool Fdb::is_full(PortIndex port) const {
    const std::uint32_t size = size_of(port);
    return size >= most_per_port_ || size >= kReservedPerPort + shared_room_.get();
}

void Fdb::resize(PortIndex port, int by) {
    const std::uint32_t before = size_of(port);
    ports_[port].size.add(by);
    if (std::max(before, size_of(port)) > kReservedPerPort) shared_room_.subtract(by);
}

bool Fdb::write(const Key& key, PortIndex port, Time now) {
    PortIndex old_port = 0;
    const bool is_move = look_up(key, old_port) >= 0;
    if (is_full(port) || (is_move && !ports_[port].moves.take(now, kMovesPerSecond)) ||
        rte_hash_add_key_with_hash_data(table_.get(), &key, hash_of(key),
                                        reinterpret_cast<void*>(std::uintptr_t{port})) < 0) {
        return false;
    }
    if (is_move) resize(old_port, -1);
    resize(port, 1);
    const auto index = static_cast<std::uint32_t>(look_up(key, port));
    Slot& slot = slots_[index];
    slot.seen.set(whole_seconds(now));
    slot.port.set(port);
    std::atomic_thread_fence(std::memory_order_release);
    slot.vlan_and_mac.set(key.vlan_and_mac);
    end_slot_.set(std::max(end_slot(), index + 1));
    generations_[counter_of(key)].fetch_add(1, std::memory_order_release);
    return true;
}

std::optional<Fdb::Entry> Fdb::at(std::uint32_t slot, Time now) const {
    std::uint64_t vlan_and_mac = slots_[slot].vlan_and_mac.get();
    if (vlan_and_mac == 0) return std::nullopt;
    std::atomic_thread_fence(std::memory_order_acquire);
    // A worker may have read the clock later than the caller.
    const auto idle = static_cast<std::int32_t>(whole_seconds(now) - slots_[slot].seen.get());
    Entry entry{.port = slots_[slot].port.get(),
                .idle_seconds = static_cast<std::uint32_t>(std::max(idle, 0))};
    for (auto byte = entry.mac.bytes.rbegin(); byte != entry.mac.bytes.rend(); vlan_and_mac >>= 8U)
        *byte++ = static_cast<std::uint8_t>(vlan_and_mac);
    entry.vlan = vlan_and_mac & 0xfffU;
    return entry;
}

void Fdb::sweep(Time now, absl::FunctionRef<bool(const Entry&)> keeps) {
    const bool may_reuse = !removed_.empty() && rcu_.has_passed(removed_at_);
    const std::size_t earlier = removed_.size();
    for (std::uint32_t slot = 0; slot < end_slot(); ++slot) {
        if (const auto entry = at(slot, now); entry && !keeps(*entry)) remove(slot);
    }
    if (removed_.size() > earlier) removed_at_ = rcu_.start();
    if (may_reuse) {
        for (std::size_t i = 0; i < earlier; ++i)
            rte_hash_free_key_with_position(table_.get(), removed_[i]);
        removed_.erase(removed_.begin(), removed_.begin() + static_cast<std::ptrdiff_t>(earlier));
    }
    invalidate_caches();
}

void Fdb::remove(std::uint32_t slot) {
    while (has_writer_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
    const Key key{slots_[slot].vlan_and_mac.get()};
    removed_.push_back(rte_hash_del_key_with_hash(table_.get(), &key, hash_of(key)));
    resize(slots_[slot].port.get(), -1);
    slots_[slot].vlan_and_mac.set(0);
    has_writer_.clear(std::memory_order_release);
}

}  // namespace rocegate::forward
