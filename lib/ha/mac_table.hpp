#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "base/port_index.hpp"
#include "base/time.hpp"
#include "datapath/forwarder.hpp"
#include "wire/address.hpp"

namespace rocegate::ha {

/// A host as the switches know it. This is also its form in the sync stream.
struct MacEntry {
    wire::Mac mac;
    wire::Be32 tag;     // the outer TPID and VLAN ID, or 0
    std::uint8_t port;  // the port that the host is behind
    std::uint8_t reserved;

    bool operator==(const MacEntry&) const = default;
};

/// The hosts whose frames the master has lately forwarded. Any thread may use it.
class MacTable {
public:
    static constexpr std::size_t kMost = 65536;
    /// How long a host is kept, which is twice a switch's usual ageing time.
    static constexpr Duration kMemory = std::chrono::minutes(10);

    explicit MacTable(const datapath::Forwarder& forwarder) : forwarder_(forwarder) {}

    void note(const MacEntry& host, Time now);

    /// Returns up to `most` of the hosts noted since `position`, and advances it. Start it at 0.
    std::vector<MacEntry> since(std::uint64_t& position, std::size_t most = kMost) const;
    bool has_more(std::uint64_t position) const { return position < last_position_; }

private:
    using Name = std::tuple<std::array<std::uint8_t, 6>, std::uint32_t, unsigned>;

    /// A host that moves to the other side of a pair of ports keeps its entry.
    Name name_of(const MacEntry& host) const {
        return {host.mac.bytes, host.tag.get(),
                std::min<unsigned>(host.port, forwarder_.peer_of(host.port).value_or(0))};
    }

    const datapath::Forwarder& forwarder_;
    mutable std::mutex mutex_;
    std::atomic<std::uint64_t> last_position_{0};
    absl::btree_map<std::uint64_t, std::pair<MacEntry, Time>> by_position_;
    absl::flat_hash_map<Name, std::uint64_t> positions_;
};

}  // namespace rocegate::ha
