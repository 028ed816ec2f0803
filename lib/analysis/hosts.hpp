#pragma once

#include "wire/digest.hpp"

namespace rocegate::analysis {

/// Frames from one address to another, in one VLAN or VNI.
struct Hosts {
    wire::IpAddress source;
    wire::IpAddress destination;
    std::uint32_t scope = 0;

    static Hosts of(const wire::Digest& digest) {
        return {digest.source, digest.destination, digest.scope};
    }

    Hosts reversed() const { return {destination, source, scope}; }
    bool operator==(const Hosts&) const = default;

    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Hosts& hosts) {
        return Hash::combine(std::move(hash), hosts.source, hosts.destination, hosts.scope);
    }
};

}  // namespace rocegate::analysis
