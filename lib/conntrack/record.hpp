#pragma once

// What outlives a gateway, in the one form that goes to disk and to the standbys
// (doc/dev/formats.md).

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <tuple>

#include "cm/connection.hpp"

namespace rocegate::conntrack {

inline constexpr std::uint32_t kFormatVersion = 1;

/// A connection, or a table entry that belongs to none. An entry goes from the requester's address
/// to the responder's QP. Learned entries are not kept, since the next frame makes them again.
struct SavedConnection {
    /// The numbers are part of the format.
    enum class Kind : std::uint8_t { none, connection, pinned, resolved, way_back };

    Kind kind = Kind::none;
    cm::Connection connection;  // its deadline counts from now
    wire::PKey reply_key;
    std::uint32_t qkey = 0;
    std::array<bool, 2> claims{};  // each end's QP is kept for its peer alone
    bool idle = false;
    /// It does not fit into the record, and has one of its own.
    std::optional<wire::Tunnel> tunnel;
};

/// Names a record within one process, for as long as what it describes is there. Connections have
/// the even numbers and other flow entries the odd ones.
using RecordId = std::uint32_t;
inline constexpr RecordId kNoRecord = std::numeric_limits<RecordId>::max();

constexpr RecordId record_of_connection(std::uint32_t id) {
    return 2 * id;
}
constexpr RecordId record_of_flow(std::uint32_t slot) {
    return 2 * slot + 1;
}
constexpr bool is_record_of_flow(RecordId id) {
    return id % 2 != 0;
}
constexpr std::uint32_t index_of_record(RecordId id) {
    return id / 2;
}

/// Its size divides a disk's sector, so that no write tears one.
using Record = std::array<std::uint8_t, 128>;

Record encode(const SavedConnection& saved);
/// Empty if the checksum is wrong, or a field has a value that no gateway writes.
std::optional<SavedConnection> decode(const Record& record);
bool is_vacant(const Record& record);

/// The record of a connection's tunnel. It names its connection, since the two lie apart on disk.
struct SavedTunnel {
    using Owner = std::tuple<wire::NetworkId, wire::IpAddress, std::uint32_t, std::uint64_t>;
    static Owner owner_of(const cm::Connection& connection) {
        const cm::End& requester = connection.ends[cm::kRequester];
        return {connection.network, requester.address, requester.id, connection.transaction};
    }

    Owner owner;
    wire::Tunnel tunnel;
};

Record encode(const SavedTunnel& saved);
/// The record of a connection's tunnel, if it has one.
std::optional<Record> encode_tunnel(const SavedConnection& saved);
/// Empty if it is another kind of record, or is not valid.
std::optional<SavedTunnel> decode_tunnel(const Record& record);
bool is_of_tunnel(const Record& record);
/// Whether a connection's record goes with a record of its tunnel.
bool needs_tunnel(const Record& record);
/// A connection whose tunnel is lost carries on, but its hosts cannot be told when it is revoked.
void attach(SavedConnection& saved, const std::optional<wire::Tunnel>& tunnel);

/// The first record of a file.
struct Header {
    std::uint32_t version = kFormatVersion;
    std::uint32_t records = 0;  // at least so many follow
};

Record encode(const Header& header);
std::optional<Header> decode_header(const Record& record);

/// What an ID stands for from now on. A vacant record says that it has gone. The record of a
/// tunnel comes just before its connection's, with the same ID.
struct Update {
    wire::Be32 id;
    Record record;
};

}  // namespace rocegate::conntrack
