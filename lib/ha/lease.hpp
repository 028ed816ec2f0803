#pragma once

#include <atomic>

#include "base/doorbell.hpp"
#include "ha/key.hpp"

namespace rocegate::ha {

/// A group member's right to forward. The election's thread grants and renews it, and the workers
/// check it before they send.
struct ForwardingLease {
    explicit ForwardingLease(const Key& group_key, bool all_forward = false)
        : key(group_key), is_active(all_forward) {}

    bool is_granted() const { return term.load() % 2 == 1; }
    bool is_master() const { return is_active ? leads.load() : is_granted(); }

    Key key;
    bool is_active;  // every member of the group has a lease
    /// The control core acts as the master.
    std::atomic<bool> leads{false};
    /// It goes up when the lease is granted, and again when it is withdrawn.
    alignas(kCacheLine) std::atomic<std::uint32_t> term{0};
    /// The election's thread may stall, and then another member takes over.
    std::atomic<Time> expires{};
    Doorbell election_bell;
};

}  // namespace rocegate::ha
