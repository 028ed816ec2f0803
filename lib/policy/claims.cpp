#include "policy/claims.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/grant_check.hpp"

namespace rocegate::policy {

using wire::NetworkId;

namespace {

std::string owner_named(const Part* part) {
    return part == nullptr ? "the base" : "part " + quote(part->name);
}

const Network* own_network(const Model& model, NetworkId id) {
    const auto found = std::ranges::find(model.networks, id, &Network::id);
    return found == model.networks.end() ? nullptr : &*found;
}

std::size_t single_addresses_of(const Endpoint& endpoint) {
    return std::ranges::count_if(endpoint.addresses, &wire::Prefix::is_single);
}

bool encloses(const wire::Prefix& outer, const wire::Prefix& inner) {
    return outer.length <= inner.length && outer.contains(inner.address);
}

}  // namespace

Claims::Claims(const Base& base, const SiteNeeds& needs, std::size_t parts)
    : base_(base), needs_(needs) {
    constexpr std::size_t kUsualClaims = 4;
    holders_.reserve(kUsualClaims * parts + base.model.endpoints.size());
    const Model& model = base.model;
    for (const Grant& grant : base.grants) {
        for (const std::string& host : grant.hosts) shared_hosts_[host] = 0;
        for (const std::string& vtep : grant.vteps) granted_vteps_[vtep] = nullptr;
    }
    for (const Network& each : model.networks) base_networks_[each.id] = &each;
    for (const Partition& each : model.partitions) base_partitions_.try_emplace(each.name, &each);
    for (const Endpoint& each : model.endpoints) {
        if (const auto vtep = granted_vteps_.find(each.name); vtep != granted_vteps_.end())
            vtep->second = &each;
        if (each.is_lendable) lendable_[each.name] = &each;
    }
    add(model, nullptr);
    base_prefixes_ = outermost_prefixes(model, nullptr);
    for (const Exception& exception : model.exceptions) {
        for (const wire::Prefix& prefix : exception.addresses) {
            const HeldPrefix* held = find_overlap(base_prefixes_, NetworkId::standard, prefix);
            if (!prefix.address.is_multicast() &&
                (held == nullptr || !encloses(held->prefix, prefix)))
                excepted_.push_back({prefix, {nullptr, &exception.place, {}}});
        }
    }
}

void Claims::admit(const Part& part) {
    const Grant& grant = require_grant(base_, part);
    for (const Endpoint& endpoint : part.model.endpoints) {
        if (shared_hosts_.contains(endpoint.host) &&
            std::ranges::count(grant.hosts, endpoint.host) == 0) {
            throw InputError("{}: the grant at {} does not give it the host {}", endpoint.place,
                             grant.place, quote(endpoint.host));
        }
    }
    check_size(part);
    check_imports(part);
    check_members(part);
    check_bindings(part);
    check_claims(part);
    check_addresses(part);
    add(part.model, &part);
    part_prefixes_.merge(outermost_prefixes(part.model, &part));
    ++parts_;
}

void Claims::release(const Part& part) {
    visit_claims(part.model, &part, [&](const Claim& claim, const Holder&, const auto&) {
        const auto found = holders_.find(claim);
        if (found == holders_.end()) return;
        auto& holders = found->second;
        const auto is_own = [&](const Holder& each) { return each.part == &part; };
        holders.erase(std::remove_if(holders.begin(), holders.end(), is_own), holders.end());
        if (holders.empty()) holders_.erase(found);
    });
    for (const auto& [key, held] : outermost_prefixes(part.model, &part)) part_prefixes_.erase(key);
    count(part.model, -1);
    --parts_;
}

void Claims::add(const Model& model, const Part* part) {
    visit_claims(model, part, [&](const Claim& claim, const Holder& holder, const auto&) {
        if (claim.kind == Claim::Kind::host && shared_hosts_.contains(claim.name)) return;
        auto& holders = holders_[claim];
        if (holders.empty() || holders.back().part != part || holders.back().host != holder.host)
            holders.push_back(holder);
    });
    count(model, 1);
}

void Claims::count(const Model& model, std::ptrdiff_t sign) {
    endpoints_ += sign * model.endpoints.size();
    networks_ += sign * model.networks.size();
    for (const Endpoint& endpoint : model.endpoints) {
        if (const auto host = shared_hosts_.find(endpoint.host); host != shared_hosts_.end())
            host->second += sign * single_addresses_of(endpoint);
    }
}

void Claims::check_size(const Part& part) const {
    const auto limit = [&](std::size_t count, std::size_t most, std::string_view what) {
        if (count > most)
            throw InputError("{}: the policy has more than the limit of {} {}", part.place, most,
                             what);
    };
    limit(parts_ + 1, kMaxParts, "parts");
    limit(endpoints_ + part.model.endpoints.size(), kMaxEndpoints, "endpoints");
    limit(networks_ + part.model.networks.size(), kMaxNetworks, "networks");
    absl::flat_hash_map<std::string_view, std::size_t> added;
    for (const Endpoint& endpoint : part.model.endpoints) {
        const auto host = shared_hosts_.find(endpoint.host);
        if (host == shared_hosts_.end()) continue;
        limit(host->second + (added[host->first] += single_addresses_of(endpoint)),
              kMaxHostAddresses, "single addresses for host " + quote(endpoint.host));
    }
}

const Network* Claims::home_of(const Endpoint& endpoint, const Part& part) const {
    const auto found = base_networks_.find(endpoint.network);
    return found != base_networks_.end() ? found->second
                                         : own_network(part.model, endpoint.network);
}

void Claims::check_imports(const Part& part) const {
    const auto lack = [](const char* kind, const Reference& wanted) {
        return InputError("{}: the base has no {} {}", wanted.place, kind, quote(wanted.name));
    };
    const auto check_vtep = [&](const Endpoint& vtep, const std::string& place) {
        const Network* home = home_of(vtep, part);
        if (home == nullptr || !home->vlans.empty()) return;
        throw InputError("{}: tunnel end {} is itself inside the tunnels of network {}", place,
                         quote(vtep.name), quote(home->name));
    };
    for (const Reference& network : part.imports.networks) {
        if (network.name != wire::kDefaultNetworkName &&
            !base_networks_.contains(wire::network_named(network.name)))
            throw lack("network", network);
    }
    for (const Network& network : part.model.networks) {
        for (const EndpointId id : network.vteps)
            check_vtep(part.model.endpoints[id], network.place);
    }
    for (const auto& [index, wanted] : part.imports.vteps) {
        const Endpoint* vtep = granted_vteps_.at(wanted.name);
        if (vtep == nullptr) throw lack("endpoint", wanted);
        check_vtep(*vtep, wanted.place);
    }
    for (const Reference& wanted : part.imports.endpoints) {
        if (!lendable_.contains(wanted.name)) throw lack("endpoint", wanted);
    }
    for (const Part::Join& join : part.joins) {
        if (!base_partitions_.contains(join.partition.name))
            throw lack("partition", join.partition);
    }
}

void Claims::check_members(const Part& part) const {
    const auto check = [&](EndpointId id, const Partition& partition, const std::string& place) {
        const Endpoint& endpoint =
            part.borrows(id) ? *lendable_.at(part.borrowed(id).name) : part.model.endpoints[id];
        if (endpoint.network == partition.network) return;
        throw InputError(
            "{}: endpoint {} is not in the network of partition {}, and no partition spans two "
            "networks",
            place, quote(endpoint.name), quote(partition.name));
    };
    for (const Partition& partition : part.model.partitions) {
        for (const Member& member : partition.members)
            check(member.endpoint, partition, partition.place);
    }
    for (const Part::Join& join : part.joins) {
        for (const EndpointId id : join.limited)
            check(id, *base_partitions_.at(join.partition.name), join.partition.place);
    }
}

void Claims::check_bindings(const Part& part) const {
    for (const Endpoint& endpoint : part.model.endpoints) {
        const Network* home = home_of(endpoint, part);
        if (!base_.model.monitors && lacks_binding(endpoint, home, needs_.binding)) {
            throw InputError("{}; its grant must list that too",
                             ask_for_binding(endpoint, needs_.binding));
        }
        for (const std::string& port : endpoint.ports) {
            if (needs_.ports.empty() || std::ranges::count(needs_.ports, port) > 0) continue;
            throw InputError("{}: endpoint {} is bound to port {}, but the ports are named {}",
                             endpoint.place, quote(endpoint.name), quote(port),
                             fmt::join(needs_.ports, ", "));
        }
        // Inside a tunnel, the binding is to the inner tag.
        if (home == nullptr || !home->vnis.empty()) continue;
        for (const auto vlan : endpoint.vlans) {
            if (std::ranges::count(home->vlans, vlan) > 0) continue;
            throw InputError("{}: endpoint {} is in network {}, but its VLAN {} is not",
                             endpoint.place, quote(endpoint.name), quote(home->name), vlan);
        }
    }
}

void Claims::check_claims(const Part& part) const {
    visit_claims(part.model, &part,
                 [&](const Claim& claim, const Holder& own, const auto& describe) {
                     for (const bool is_shared : {false, true}) {
                         Claim rival = claim;
                         rival.is_shared = is_shared;
                         const auto found = holders_.find(rival);
                         if (found == holders_.end() || (is_shared && claim.is_shared)) continue;
                         for (const Holder& other : found->second) {
                             if (!own.host.empty() && own.host == other.host) continue;
                             throw InputError("{}: {} has {} at {}", *own.place,
                                              owner_named(other.part), describe(), *other.place);
                         }
                     }
                 });
}

/// The longest prefix wins, so a prefix inside another's would take addresses from it. A part's
/// prefix may enclose one of the base's, which then stays the base's.
void Claims::check_addresses(const Part& part) const {
    for (const Endpoint& endpoint : part.model.endpoints) {
        for (const wire::Prefix& prefix : endpoint.addresses) {
            const HeldPrefix* other = find_overlap(base_prefixes_, endpoint.network, prefix);
            if (other == nullptr || !encloses(other->prefix, prefix))
                other = find_overlap(part_prefixes_, endpoint.network, prefix);
            if (other != nullptr) {
                throw InputError("{}: {} overlaps {}, which {} has at {}", endpoint.place,
                                 prefix.to_string(), other->prefix.to_string(),
                                 owner_named(other->holder.part), *other->holder.place);
            }
            if (endpoint.network != NetworkId::standard) continue;
            for (const HeldPrefix& router : excepted_) {
                if (!encloses(prefix, router.prefix)) continue;
                throw InputError(
                    "{}: {} takes {} from the exception at {}; make that an endpoint of the base, "
                    "or list it under peers if it is the tenant's",
                    endpoint.place, prefix.to_string(), router.prefix.to_string(),
                    *router.holder.place);
            }
        }
    }
}

Claims::Prefixes Claims::outermost_prefixes(const Model& model, const Part* part) {
    std::vector<std::pair<Prefixes::key_type, HeldPrefix>> all;
    for (const Endpoint& endpoint : model.endpoints) {
        // Nobody else can have addresses in a part's own network.
        if (part != nullptr && own_network(model, endpoint.network) != nullptr) continue;
        for (const wire::Prefix& prefix : endpoint.addresses) {
            all.push_back({{endpoint.network, prefix.address.is_v4(), prefix.address},
                           {prefix, {part, &endpoint.place, {}}}});
        }
    }
    std::ranges::stable_sort(all, {}, [](const auto& each) { return each.second.prefix.length; });
    Prefixes outermost;
    for (const auto& [key, held] : all) {
        if (find_overlap(outermost, std::get<0>(key), held.prefix) == nullptr)
            outermost.emplace(key, held);
    }
    return outermost;
}

/// If one encloses the prefix, that one is found.
const Claims::HeldPrefix* Claims::find_overlap(const Prefixes& prefixes, NetworkId network,
                                               const wire::Prefix& prefix) {
    const auto next = prefixes.upper_bound({network, prefix.address.is_v4(), prefix.address});
    if (next != prefixes.begin()) {
        const auto& [key, held] = *std::prev(next);
        if (std::get<0>(key) == network && held.prefix.contains(prefix.address)) return &held;
    }
    if (next != prefixes.end() && std::get<0>(next->first) == network &&
        prefix.contains(next->second.prefix.address))
        return &next->second;
    return nullptr;
}

}  // namespace rocegate::policy
