#include "conntrack/directory.hpp"

namespace rocegate::conntrack {

using cm::kRequester;
using cm::kResponder;
using cm::State;

Directory::Directory(const PagedArray<Connection>& connections) : connections_(connections) {}

Directory::Key Directory::key_of(Listing listing) const {
    const auto [id, role] = end_of(listing);
    return key_of(connections_[id].ends[role], connections_[id].network,
                  connections_[id].ends[other(role)].host, listing % kKeyKinds);
}

Directory::Key Directory::key_of(const End& end, wire::NetworkId network,
                                 std::uint32_t receiving_host, unsigned kind) {
    switch (kind) {
    case kAddress: return {end.address.high(), end.address.low(), end.id, kAddress, network};
    case kHost: return {end.host, 0, end.id, kHost};
    case kGuidAndId: return {receiving_host, end.guid.value, end.id, kGuidAndId};
    default: return {receiving_host, end.guid.value, number(end.qpn), kGuidAndQpn};
    }
}

void Directory::prefetch(const End& end, wire::NetworkId network,
                         std::uint32_t receiving_host) const {
    for (unsigned kind = 0; kind < kKeyKinds; ++kind)
        listings_.prefetch(hash_of(key_of(end, network, receiving_host, kind)));
}

Directory::Listing* Directory::place_of(const Key& key, std::uint32_t hash) const {
    return listings_.find(hash, [&](Listing listing) { return key_of(listing) == key; });
}

std::optional<EndRef> Directory::find(const Key& key) const {
    const Listing* place = place_of(key, hash_of(key));
    if (place == nullptr) return std::nullopt;
    return end_of(*place);
}

std::optional<EndRef> Directory::by_address(const wire::ScopedAddress& scoped,
                                            std::uint32_t id) const {
    return find({scoped.address.high(), scoped.address.low(), id, kAddress, scoped.network});
}

std::optional<EndRef> Directory::by_host(std::uint32_t host, std::uint32_t id) const {
    return find({host, 0, id, kHost});
}

std::optional<EndRef> Directory::by_guid(std::uint32_t receiving_host, wire::Guid guid,
                                         std::uint32_t id) const {
    return find({receiving_host, guid.value, id, kGuidAndId});
}

std::optional<EndRef> Directory::by_guid(std::uint32_t receiving_host, wire::Guid guid,
                                         wire::Qpn qpn) const {
    return find({receiving_host, guid.value, number(qpn), kGuidAndQpn});
}

std::uint32_t Directory::unanswered(std::uint32_t responder, std::uint32_t id) const {
    const auto found = unanswered_.find(std::pair(responder, id));
    return found == unanswered_.end() ? 0 : found->second;
}

void Directory::count_unanswered(const Connection& connection, int change) {
    const std::pair key(connection.ends[kResponder].host, connection.ends[kRequester].id);
    const auto count = unanswered_.try_emplace(key).first;
    count->second += change;
    if (count->second == 0) unanswered_.erase(count);
}

void Directory::add(ConnectionId id) {
    add({id, kRequester});
    if (knows_responder(connections_[id])) add({id, kResponder});
}

void Directory::add(EndRef end) {
    const Connection& connection = connections_[end.connection];
    // A SIDR_REQ has neither GUID nor QP.
    const bool is_lookup =
        connection.state == State::resolving || connection.teardown.from == State::resolving;
    for (unsigned kind = 0; kind < (is_lookup ? kGuidAndId : kKeyKinds); ++kind) {
        const Listing listing = listing_of(end, kind);
        const Key key = key_of(listing);
        // A REQ that repeats a live QP number is refused as stale, so it displaces nothing yet.
        const bool displaces =
            has_qps(connection.state) || (kind == kAddress && connection.state != State::revoked);
        const std::uint32_t hash = hash_of(key);
        if (Listing* place = place_of(key, hash); place == nullptr) {
            listings_.insert(hash, listing);
        } else if (displaces) {
            *place = listing;
        }
    }
}

void Directory::remove(EndRef end) {
    for (unsigned kind = 0; kind < kKeyKinds; ++kind) {
        const Listing listing = listing_of(end, kind);
        listings_.erase(hash_of(key_of(listing)), listing);
    }
}

}  // namespace rocegate::conntrack
