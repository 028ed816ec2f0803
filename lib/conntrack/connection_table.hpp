#pragma once

#include <absl/container/btree_set.h>

#include <vector>

#include "cm/connection.hpp"
#include "conntrack/directory.hpp"
#include "conntrack/teardown_queue.hpp"
#include "datapath/former_bindings.hpp"

namespace rocegate::conntrack {

/// Stores the connections, with their directory and their timers. It decides nothing.
class ConnectionTable {
public:
    /// `capacity` is the number of connections that the flow table has room for. As many again may
    /// wait for room there, and as many again for the answers to their DREQs.
    explicit ConnectionTable(std::size_t capacity)
        : capacity_(capacity),
          connections_(most_ids()),
          tunnels_(most_ids()),
          responders_(most_ids()) {}

    /// The new connection is in State::free until set_step() is called.
    ConnectionId add(const cm::Connection& connection, const std::optional<wire::Tunnel>& tunnel);
    /// The outer headers of the request, if it had any.
    std::optional<wire::Tunnel> tunnel_of(ConnectionId id) const {
        return connections_[id].vni != 0 ? std::optional(tunnels_[id]) : std::nullopt;
    }
    /// Only for a revoked connection.
    datapath::FormerBindings& former_bindings_of_responder(ConnectionId id) {
        return responders_[id];
    }
    const datapath::FormerBindings& former_bindings_of_responder(ConnectionId id) const {
        return responders_[id];
    }
    /// State::free removes the connection. A revoked one waits in the queue of `tenant`.
    void set_step(ConnectionId id, const cm::Step& step, datapath::TenantKey tenant);
    /// Takes the same connection with other endpoints or hosts, after a change of policy.
    void replace(ConnectionId id, const cm::Connection& next);

    using Timer = std::pair<Time, ConnectionId>;
    const absl::btree_set<Timer>& handshake_timers() const { return handshake_timers_; }
    /// Every revoked connection has one.
    const TeardownQueue& teardown_timers() const { return teardown_timers_; }
    TeardownQueue& teardown_timers() { return teardown_timers_; }

    /// Any thread may get the memory for the first connections ahead of their use.
    void populate(std::size_t count) const { connections_.populate(count); }

    Directory& directory() { return directory_; }
    const Directory& directory() const { return directory_; }
    cm::Connection& operator[](ConnectionId id) { return connections_[id]; }
    const cm::Connection& operator[](ConnectionId id) const { return connections_[id]; }
    const cm::End& end(EndRef ref) const { return connections_[ref.connection].ends[ref.role]; }
    const cm::End& peer(EndRef ref) const { return end({ref.connection, other(ref.role)}); }

    /// The number of connections, without the revoked ones.
    std::size_t size() const { return used_ - free_.size() - teardown_timers_.size(); }
    std::size_t capacity() const { return capacity_; }
    /// end_id() never exceeds this.
    std::size_t most_ids() const { return 3 * capacity_; }
    /// All connections have lower IDs than this. An ID that is not in use is in State::free.
    ConnectionId end_id() const { return used_; }

private:
    std::size_t capacity_;
    PagedArray<cm::Connection> connections_;
    PagedArray<wire::Tunnel> tunnels_;  // apart, so that it takes no memory without tunnels
    PagedArray<datapath::FormerBindings> responders_;
    ConnectionId used_ = 0;
    std::vector<ConnectionId> free_;
    Directory directory_{connections_};
    absl::btree_set<Timer> handshake_timers_;
    TeardownQueue teardown_timers_;
};

}  // namespace rocegate::conntrack
