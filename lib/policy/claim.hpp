#pragma once

// What the base or a part has, and no other part may have too.

#include <fmt/format.h>

#include "base/text.hpp"
#include "policy/parts.hpp"

namespace rocegate::policy {

struct Claim {
    enum class Kind : std::uint8_t {
        network,
        endpoint,
        partition,
        host,
        vlan,
        vni,
        pkey,
        group,
        mac,
        guid,
        loan
    };

    Kind kind;
    std::uint64_t number = 0;
    wire::ScopedAddress scope{};
    std::string_view name;
    bool is_shared = false;  // shared claims conflict only with exclusive ones

    bool operator==(const Claim&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Claim& claim) {
        return Hash::combine(std::move(hash), claim.kind, claim.number, claim.scope, claim.name,
                             claim.is_shared);
    }
};

struct Holder {
    const Part* part;  // null for the base
    const std::string* place;
    std::string_view host;  // the endpoints of one host may have the same MAC or GUID
};

/// Calls `visit(claim, holder, describe)` for all that the model has, except for prefixes. `part`
/// is null for the base.
template <typename Visit>
void visit_claims(const Model& model, const Part* part, Visit visit) {
    using Kind = Claim::Kind;
    Holder holder{part, nullptr, {}};
    const auto named = [&](Claim claim, const char* kind, const std::string& name) {
        visit(claim, holder, [&] { return fmt::format("the {} {}", kind, quote(name)); });
    };
    const auto numbered = [&](Claim claim, const char* kind) {
        visit(claim, holder, [&] { return fmt::format("{} {}", kind, claim.number); });
    };
    for (const Network& network : model.networks) {
        holder.place = &network.place;
        named({Kind::network, wire::number(network.id)}, "network", network.name);
        for (const auto vlan : network.vlans) numbered({Kind::vlan, vlan}, "VLAN");
        for (const auto vni : network.vnis) numbered({Kind::vni, vni}, "VNI");
    }
    for (const Partition& partition : model.partitions) {
        holder.place = &partition.place;
        named({.kind = Kind::partition, .name = partition.name}, "partition", partition.name);
        visit(Claim{Kind::pkey, partition.number}, holder,
              [&] { return fmt::format("P_Key {:#06x}", partition.number); });
        for (const wire::IpAddress& group : partition.groups) {
            visit(Claim{Kind::group, 0, {group, partition.network}}, holder,
                  [&] { return "the group " + group.to_string(); });
        }
    }
    for (const Endpoint& endpoint : model.endpoints) {
        holder = {part, &endpoint.place, {}};
        named({.kind = Kind::endpoint, .name = endpoint.name}, "endpoint", endpoint.name);
        if (!endpoint.host.empty())
            named({.kind = Kind::host, .name = endpoint.host}, "host", endpoint.host);
        // A network on this VLAN would take it out of the default one.
        for (const auto vlan : endpoint.vlans) {
            if (endpoint.network == wire::NetworkId::standard && vlan != 0)
                numbered({.kind = Kind::vlan, .number = vlan, .is_shared = true}, "VLAN");
        }
        holder.host = endpoint.host;
        for (const wire::Mac& mac : endpoint.macs) {
            visit(Claim{Kind::mac, wire::Guid::from_mac(mac).value, {{}, endpoint.network}}, holder,
                  [&] { return "the MAC " + mac.to_string(); });
        }
        // Machines in different networks may have one MAC, and so derive one GUID.
        for (const wire::Guid guid : endpoint.guids) {
            visit(Claim{.kind = Kind::guid,
                        .number = guid.value,
                        .is_shared = endpoint.has_derived_guids},
                  holder, [&] { return "the GUID " + guid.to_string(); });
        }
    }
    if (part == nullptr) return;
    for (const Reference& loan : part->imports.endpoints) {
        holder = {part, &loan.place, {}};
        named({.kind = Kind::loan, .name = loan.name}, "lent endpoint", loan.name);
    }
}

}  // namespace rocegate::policy
