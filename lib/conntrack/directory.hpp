#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "base/keyed_hash.hpp"
#include "base/pages.hpp"
#include "cm/connection.hpp"
#include "conntrack/hash_index.hpp"

namespace rocegate::conntrack {

using cm::Connection;
using cm::End;
using cm::Role;

using ConnectionId = std::uint32_t;

/// One end of one connection.
struct EndRef {
    ConnectionId connection;
    Role role;
};

/// Finds connections in each of the ways that a Linux host does. A host may have several
/// addresses, so all but the first way go by host.
class Directory {
public:
    explicit Directory(const PagedArray<Connection>& connections);

    /// The end at this address that has this communication ID.
    std::optional<EndRef> by_address(const wire::ScopedAddress& scoped, std::uint32_t id) const;
    /// The end that has the address and the communication ID of this connection's end.
    std::optional<EndRef> holder_of_id(const Connection& connection, Role role) const {
        const End& end = connection.ends[role];
        return by_address({end.address, connection.network}, end.id);
    }
    /// The end on this host that has this communication ID.
    std::optional<EndRef> by_host(std::uint32_t host, std::uint32_t id) const;
    /// The far end that `receiving_host` knows by this GUID and communication ID.
    std::optional<EndRef> by_guid(std::uint32_t receiving_host, wire::Guid guid,
                                  std::uint32_t id) const;
    /// The far end that `receiving_host` knows by this GUID and QP number.
    std::optional<EndRef> by_guid(std::uint32_t receiving_host, wire::Guid guid,
                                  wire::Qpn qpn) const;

    /// How many REQs with this communication ID `responder` has yet to answer. Until it does, its
    /// own ID is unknown here, and this is all there is to go by.
    std::uint32_t unanswered(std::uint32_t responder, std::uint32_t id) const;
    void count_unanswered(const Connection& connection, int change);

    /// Starts the memory accesses for looking up and adding an end.
    void prefetch(const End& end, wire::NetworkId network, std::uint32_t receiving_host) const;

    /// Lists the ends of a connection that are known in its present state.
    void add(ConnectionId id);
    void remove(EndRef end);
    void reserve(std::size_t connections) { listings_.reserve(connections * 2 * kKeyKinds); }

private:
    enum KeyKind : std::uint8_t { kAddress, kHost, kGuidAndId, kGuidAndQpn, kKeyKinds };

    struct Key {
        std::uint64_t high;
        std::uint64_t low;
        std::uint32_t number;
        KeyKind kind;
        wire::NetworkId network{};

        bool operator==(const Key&) const = default;
    };

    /// Connection, role and way in one word. The key is read from the connection.
    using Listing = std::uint32_t;

    static Listing listing_of(EndRef end, unsigned kind) {
        return (end.connection * 2 + end.role) * kKeyKinds + kind;
    }
    static EndRef end_of(Listing listing) {
        return {listing / kKeyKinds / 2, static_cast<Role>(listing / kKeyKinds % 2)};
    }
    static Key key_of(const End& end, wire::NetworkId network, std::uint32_t receiving_host,
                      unsigned kind);
    Key key_of(Listing listing) const;
    std::uint32_t hash_of(const Key& key) const {
        return static_cast<std::uint32_t>(
            hash_(key.high + number(key.network) * 0x9e3779b97f4a7c15U, key.low,
                  std::uint64_t{key.number} * kKeyKinds + key.kind));
    }
    void add(EndRef end);
    Listing* place_of(const Key& key, std::uint32_t hash) const;
    std::optional<EndRef> find(const Key& key) const;

    const PagedArray<Connection>& connections_;
    KeyedHash hash_;
    HashIndex listings_;
    absl::flat_hash_map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> unanswered_;
};

}  // namespace rocegate::conntrack
