#pragma once

#include "conntrack/change_log.hpp"
#include "conntrack/connection_table.hpp"
#include "conntrack/events.hpp"
#include "conntrack/group_role.hpp"
#include "conntrack/idle_index.hpp"
#include "conntrack/orphans.hpp"
#include "conntrack/replication_state.hpp"
#include "conntrack/statistics.hpp"
#include "datapath/forwarder.hpp"
#include "flow/table.hpp"

namespace rocegate::conntrack {

/// A connection uses quota for both its entries from its REQ on.
inline constexpr int kEntriesPerConnection = 2;

/// What the control core alone needs to know of a flow entry.
struct FlowState {
    std::uint32_t
        connection_or_endpoint;  // the endpoint whose quota it uses, if it has no connection
    std::uint32_t last_used;     // in seconds
    datapath::Identity client;   // as in NewFlow
    std::uint16_t service_port;  // of a resolved QP; 0 if its service is not RDMA-CM's
    bool is_idle;
};

inline flow::Key key_towards(const cm::Connection& connection, cm::Role role) {
    return {connection.ends[other(role)].address, connection.ends[role].address,
            connection.ends[role].qpn, connection.network};
}

inline QuotaOwner owner_of(const cm::Connection& connection) {
    return {connection.endpoint, connection.partition};
}

inline Orphans::Orphan orphan_of(const cm::Connection& connection) {
    const auto& [requester, responder] = connection.ends;
    return {requester.id, responder.id, requester.guid};
}

/// The state of connection tracking, and the few operations that keep its parts consistent with
/// each other. The rules that decide when to use them are in the other files of this folder.
class Tables {
public:
    Tables(flow::Table& flow_table, datapath::Ruleset& ruleset,
           const datapath::Forwarder* forwarding);

    /// To be called before any record is added.
    void join_group();

    /// Moves a connection to its next state. It closes the connection's entries when they are no
    /// longer needed, updates the quotas, and logs the change.
    void transition(ConnectionId id, const cm::Step& step);
    /// Enters both directions of a connection, in place of whatever had their QP numbers.
    void open_flows(ConnectionId id, wire::PKey reply_key,
                    std::optional<datapath::Ingress> reply_ingress);
    void close_flows(const cm::Connection& connection);

    /// Enters a flow that belongs to no connection. The flow table must have room.
    flow::Slot add_flow(const NewFlow& fresh);
    /// Removes an entry, or the whole connection that it belongs to. No host is told.
    void remove_flow(flow::Slot slot);
    /// The other addresses of its host, unless no entry can be for any of them.
    std::span<const wire::ScopedAddress> aliases_to_search(const wire::ScopedAddress& target) const;
    /// Calls `visit` with the key, and with its like for each other address of the receiving host.
    void visit_targets(const flow::Key& key, absl::FunctionRef<void(const flow::Key&)> visit) const;
    /// Starts the memory accesses for adding an entry that claims its QP.
    void prefetch_flow(const flow::Key& key) const;
    /// Removes what others had on a QP, now that its own host has said whom it is for.
    void clear_target(const flow::Key& key, flow::Kind claimant);
    /// A claim that grows stronger removes the learned entries that had come to use its QP.
    void set_claim(flow::Slot slot, flow::Claim claim);
    void set_idle(flow::Slot slot, bool is_idle);
    /// The record that an entry is saved in, or kNoRecord.
    RecordId record_of(flow::Slot slot) const;
    /// Logs that an entry has changed.
    void touch_flow(flow::Slot slot);
    void report(Change::Kind kind, const cm::Connection& connection, cm::State before,
                std::string_view part = {}) const;
    /// Remembers a connection that its responder may still hold.
    void add_orphan(datapath::TenantKey requester, const Orphans::Orphan& orphan);

    std::optional<ConnectionId> connection_of(flow::Slot slot) const;
    QuotaOwner owner_of_flow(flow::Slot slot) const;
    /// The requester's. A revoked connection keeps the one that it had, which may have gone since.
    datapath::TenantKey tenant_of(ConnectionId id) const;
    /// The entry for the other direction of a connection, or else the entry itself.
    flow::Slot reverse_of(flow::Slot slot) const;
    /// Whether the responder may regard the connection as established, after an RTU or data.
    bool may_be_established(const cm::Connection& connection) const;
    /// Fills in the endpoint and the hosts from the addresses.
    void identify(cm::Connection& connection) const;
    /// Takes new rules, and keeps what each endpoint uses.
    void adopt(datapath::Ruleset& next);
    /// After a reload, these two move what has come to belong to another endpoint or host.
    void identify_again(ConnectionId id);
    void identify_flow_again(flow::Slot slot);

    flow::Table& flows;
    datapath::Ruleset* rules;
    const datapath::Forwarder* forwarder;  // null if nothing can be sent
    PagedArray<FlowState> flow_states;
    ConnectionTable connections;
    QuotaUsage quotas;
    IdleIndex idle_flows{quotas};
    Orphans orphans;
    /// The flags that tell the workers to refuse new QPs themselves, each with the owner that found
    /// no room.
    std::vector<std::pair<QuotaOwner, Relaxed<bool>*>> full_owners;
    ChangeLog log;
    Statistics statistics;
    Time now;
    GroupRole role = GroupRole::master;
    std::unique_ptr<ReplicationState> replication;  // null outside a group
    /// What a member that is not the master has seen in use, and has yet to tell the master.
    std::vector<RecordId> used_records;
    /// Restored connections are not news, so they are not reported.
    bool is_restoring = false;

private:
    flow::Slot insert(const NewFlow& fresh, std::uint32_t connection_or_endpoint);
    void erase(flow::Slot slot);
    void charge(const cm::Connection& connection, int times);
    void charge_flow(flow::Slot slot, int times);
    /// Makes a tombstone if this step ends the connection for the whole group.
    void note_if_ended(const cm::Connection& connection, cm::State after);
    void clear_one_target(const flow::Key& key, flow::Kind claimant);
};

}  // namespace rocegate::conntrack
