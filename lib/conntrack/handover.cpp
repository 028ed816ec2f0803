#include "conntrack/handover.hpp"

#include "conntrack/teardown.hpp"

namespace rocegate::conntrack {

namespace {

/// Whether it has its place in the partition from a part, and not from the base.
bool is_member_by_part(const policy::Policy& policy, policy::EndpointId id, std::uint16_t number) {
    if (policy.endpoint(id).part != policy::kInBase) return true;
    const auto& members = policy.partition(number)->members;
    const auto member = std::ranges::lower_bound(members, id, {}, &policy::Member::endpoint);
    return member != members.end() && member->endpoint == id && member->is_joined;
}

}  // namespace

bool changes_tenant(const policy::Policy& before, const policy::Policy& after, const flow::Key& key,
                    std::uint16_t partition) {
    if (before.model().parts.empty() || after.model().parts.empty()) return false;
    struct Owners {
        policy::EndpointId id;
        std::string_view was;
        std::string_view is;
    };
    const auto end_at = [&](const wire::IpAddress& address) {
        const policy::EndpointId id = after.endpoint_at(address, key.network);
        return Owners{id, before.tenant_of(before.endpoint_at(address, key.network)),
                      after.tenant_of(id)};
    };
    const std::array ends{end_at(key.source), end_at(key.destination)};
    if (ends[0].was == ends[1].was && ends[0].is == ends[1].is) return false;
    return std::ranges::any_of(ends, [&](const Owners& end) {
        return !end.was.empty() && !end.is.empty() && end.was != end.is &&
               is_member_by_part(after, end.id, partition);
    });
}

void revoke_inherited(Tables& tables, const policy::Policy& before) {
    const policy::Policy& now = tables.rules->policy();
    for (ConnectionId id = 0; id < tables.connections.end_id(); ++id) {
        const cm::Connection& connection = tables.connections[id];
        if (connection.state != cm::State::free && connection.state != cm::State::revoked &&
            changes_tenant(before, now, key_towards(connection, cm::kResponder),
                           connection.partition))
            revoke(tables, id, Change::Kind::revoked);
    }
    for (flow::Slot slot = 0; slot < tables.flows.end_slot(); ++slot) {
        const flow::Entry& entry = tables.flows[slot];
        if (tables.flows.is_live(slot) && entry.kind != flow::Kind::connection &&
            changes_tenant(before, now, entry.key(), entry.partition))
            tables.remove_flow(slot);
    }
}

}  // namespace rocegate::conntrack
