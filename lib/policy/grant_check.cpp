#include "policy/grant_check.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::policy {

namespace {

bool lists(const Grant::Names& names, const std::string& name) {
    return std::ranges::count(names, name) > 0;
}

template <typename... Args>
[[noreturn]] void refuse(const std::string& place, fmt::format_string<Args...> format,
                         Args&&... args) {
    throw InputError("{}: {}", place, fmt::format(format, std::forward<Args>(args)...));
}

/// Checks one part against its grant.
class GrantCheck {
public:
    GrantCheck(const Part& part, const Grant& grant) : part_(part), grant_(grant) {}

    void run(const Quota& most) const {
        for (const Network& network : part_.model.networks) {
            for (const auto vlan : network.vlans) require_vlan(vlan, network.place);
            for (const auto vni : network.vnis)
                require(grant_.vnis.contains(vni), network.place, "VNI", vni);
        }
        for (const Endpoint& endpoint : part_.model.endpoints) check(endpoint, most);
        for (const Partition& partition : part_.model.partitions) {
            if (partition.number == kNoPKey) {
                refuse(partition.place,
                       "the grant at {} has no free P_Key for partition {}; add some to its pkeys",
                       grant_.place, quote(partition.name));
            }
            if (!grant_.pkeys.contains(partition.number))
                require(false, partition.place, "P_Key", fmt::format("{:#06x}", partition.number));
            for (const auto& group : partition.groups) require_addresses({group}, partition.place);
        }
        for (const Reference& network : part_.imports.networks) {
            // Unless the grant lists networks, parts may use the default one.
            const bool is_implied =
                grant_.networks.empty() && network.name == wire::kDefaultNetworkName;
            if (!is_implied) require_name(grant_.networks, network, "the network");
        }
        for (const Reference& endpoint : part_.imports.endpoints) {
            if (grant_.lends(endpoint.name)) continue;
            refuse(endpoint.place,
                   "unknown endpoint {}; a part can list only its own, and those that the grant at "
                   "{} lends",
                   quote(endpoint.name), grant_.place);
        }
        for (const auto& vtep : part_.imports.vteps)
            require_name(grant_.vteps, vtep.second, "the tunnel end");
        for (const Part::Join& join : part_.joins)
            require_name(grant_.join, join.partition, "the partition");
    }

private:
    void check(const Endpoint& endpoint, const Quota& most) const {
        for (const wire::Prefix& prefix : endpoint.addresses)
            require_addresses(prefix, endpoint.place);
        if (endpoint.uses_any_port) require_name(grant_.ports, {"*", endpoint.place}, "port");
        for (const auto& port : endpoint.ports) {
            if (!lists(grant_.ports, "*"))
                require_name(grant_.ports, {port, endpoint.place}, "port");
        }
        // A GUID's owner is exempt from the guards on others' connections, so it needs a grant too.
        for (const wire::Guid guid : endpoint.guids) {
            if (!endpoint.has_derived_guids && !grant_.guids.contains(guid.value))
                require(false, endpoint.place, "the GUID", guid.to_string());
        }
        if (endpoint.ports.empty() && !endpoint.uses_any_port && !grant_.ports.empty()) {
            if (lists(grant_.ports, "*"))
                refuse(endpoint.place, "endpoint {} must be bound by port", quote(endpoint.name));
            refuse(endpoint.place, "endpoint {} must be bound by port, to some of {:?}",
                   quote(endpoint.name), fmt::join(grant_.ports, ", "));
        }
        for (const auto vlan : endpoint.vlans) {
            if (vlan != 0) require_vlan(vlan, endpoint.place);
        }
        for (const auto field : {&Quota::qps, &Quota::half_open, &Quota::cm_rate}) {
            if (endpoint.quota.*field == kUnlimited || endpoint.quota.*field <= most.*field)
                continue;
            refuse(endpoint.place, "endpoint {} has a quota of {}, above the base's {}",
                   quote(endpoint.name), endpoint.quota.*field, most.*field);
        }
    }

    void require_vlan(std::uint16_t vlan, const std::string& place) const {
        require(grant_.vlans.contains(vlan), place, "VLAN", vlan);
    }
    void require_addresses(const wire::Prefix& prefix, const std::string& place) const {
        if (!grant_.covers(prefix)) require(false, place, "the address", prefix.to_string());
    }
    void require_name(const Grant::Names& names, const Reference& wanted, const char* kind) const {
        if (!lists(names, wanted.name)) require(false, wanted.place, kind, quote(wanted.name));
    }
    void require(bool is_granted, const std::string& place, const char* kind,
                 const auto& what) const {
        if (!is_granted)
            refuse(place, "the grant at {} does not give it {} {}", grant_.place, kind, what);
    }

    const Part& part_;
    const Grant& grant_;
};

}  // namespace

const Grant& require_grant(const Base& base, const Part& part) {
    const Grant* grant = find_grant(base.grants, part.name);
    if (grant == nullptr) refuse(part.place, "the base has no [[grant]] for it");
    GrantCheck(part, *grant).run(base.model.endpoint_quota);
    return *grant;
}

}  // namespace rocegate::policy
