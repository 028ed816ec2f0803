#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <vector>

#include "policy/model.hpp"

namespace rocegate::policy {

/// Which addresses are one machine: those of endpoints that name the same host, and those of an
/// endpoint that has one address of each family.
class HostMap {
public:
    /// Throws InputError if a host has too many addresses.
    explicit HostMap(const std::vector<Endpoint>& endpoints);

    bool empty() const { return hosts_.empty() && aliases_.empty(); }
    bool has_named_hosts() const { return !hosts_.empty(); }
    HostId host_of(EndpointId endpoint) const {
        return hosts_.empty() ? endpoint : hosts_[endpoint];
    }

    std::span<const wire::ScopedAddress> aliases_of(const wire::ScopedAddress& address) const {
        if (aliases_.empty()) return {};
        const auto found = aliases_.find(address);
        if (found == aliases_.end()) return {};
        return std::span(addresses_).subspan(found->second.first, found->second.count);
    }

private:
    struct Range {
        std::uint32_t first;
        std::uint32_t count;
    };

    void add_aliases(const std::vector<wire::ScopedAddress>& addresses);

    std::vector<HostId> hosts_;  // by endpoint
    std::vector<wire::ScopedAddress> addresses_;
    absl::flat_hash_map<wire::ScopedAddress, Range> aliases_;
};

}  // namespace rocegate::policy
