#include "policy/lint.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>

#include "base/text.hpp"
#include "policy/exceptions.hpp"

namespace rocegate::policy {

namespace {

using Warnings = std::vector<std::string>;

bool is_in_all(const Endpoint& endpoint) {
    return endpoint.part == kInBase && endpoint.network == wire::NetworkId::standard;
}

/// `all` is the number of endpoints that OpenSM's ALL stands for.
void lint_partition(const Model& model, const Partition& partition, std::size_t all,
                    Warnings& warnings) {
    const auto warn = [&](std::string_view complaint) {
        warnings.push_back(
            fmt::format("{}: partition {} {}", partition.place, quote(partition.name), complaint));
    };
    const std::size_t unlisted =
        all - std::ranges::count_if(partition.members, [&](const Member& member) {
            return is_in_all(model.endpoints[member.endpoint]);
        });
    std::size_t members = partition.everyone != kNone ? unlisted : 0;
    std::size_t full = (partition.everyone & kFull) != 0 ? unlisted : 0;
    for (const Member& member : partition.members) {
        members += member.membership != kNone ? 1 : 0;
        full += (member.membership & kFull) != 0 ? 1 : 0;
    }
    const bool is_default = !wire::PKey(partition.number).is_chosen();
    if (full == 0 && !(is_default && partition.everyone == kLimited)) {
        warn("has no full member, so nobody can talk in it");
    }
    const std::size_t everyone = partition.everyone != kNone ? all : model.endpoints.size();
    if (is_default && members > 1 && members >= everyone && full + 1 >= members) {
        warn("is the default partition, and lets everyone reach everyone");
    }
    if (partition.services && partition.learns) {
        warn(R"(limits services but learns QPs that use no handshake; set qps = "cm")");
    }
}

bool is_in_any_partition(const Policy& policy, EndpointId endpoint) {
    bool found = false;
    policy.visit_shared(endpoint, endpoint,
                        [&](const Partition&, Membership, Membership) { return found = true; });
    return found;
}

/// A router is made an endpoint only to bind its addresses, so it need not be in a partition.
bool is_in_any_exception(const Model& model, const Endpoint& endpoint) {
    for (const Exception& exception : model.exceptions) {
        for (const wire::Prefix& prefix : endpoint.addresses) {
            if (is_listed(exception.addresses, prefix.address)) return true;
        }
    }
    return false;
}

bool is_bound(const Endpoint& endpoint) {
    return !endpoint.ports.empty() || !endpoint.vlans.empty() || !endpoint.macs.empty() ||
           endpoint.network != wire::NetworkId::standard;
}

/// Its own, or its part's.
bool has_rate(const Model& model, const Endpoint& endpoint) {
    return endpoint.rate || (endpoint.tenant() != kInBase && model.parts[endpoint.tenant()].rate);
}

bool sets_any_rate(const Model& model) {
    return std::ranges::any_of(model.partitions,
                               [](const Partition& each) { return each.rate.has_value(); }) ||
           std::ranges::any_of(model.endpoints,
                               [&](const Endpoint& each) { return has_rate(model, each); });
}

/// The gateway does not know which members have joined a group.
void lint_multicast_rate(const Policy& policy, const Partition& partition, Warnings& warnings) {
    if (partition.groups.empty() || partition.rate) return;
    const auto [full, limited] = members_of(policy, partition);
    const auto is_limited = [&](EndpointId id) {
        return has_rate(policy.model(), policy.endpoint(id));
    };
    if (std::ranges::none_of(full, is_limited) && std::ranges::none_of(limited, is_limited)) return;
    warnings.push_back(fmt::format(
        "{}: partition {} has multicast groups, which its members' rates limit only as senders; "
        "give the partition a rate to bound what they receive",
        partition.place, quote(partition.name)));
}

void lint_rates(const Policy& policy, Warnings& warnings) {
    const Model& model = policy.model();
    if (!sets_any_rate(model)) return;
    if (model.other == Other::forward) {
        warnings.emplace_back(
            R"(other is "forward", so a host escapes its own rate and its partition's by sending )"
            R"(IP from an address that is not its endpoint's; set other = "members")");
    }
    for (const Partition& partition : model.partitions)
        lint_multicast_rate(policy, partition, warnings);
}

void lint_tunnel_end(const Endpoint& endpoint, Warnings& warnings) {
    if (endpoint.rate) {
        warnings.push_back(fmt::format(
            "{}: the rate of tunnel end {} does not limit the frames of listed VNIs; give one to "
            "the endpoints, parts or partitions inside",
            endpoint.place, quote(endpoint.name)));
    }
    if (is_bound(endpoint)) return;
    warnings.push_back(fmt::format(
        "{}: tunnel end {} has no port, vlan or mac, so a tenant who uses its address can "
        "send into any of its networks",
        endpoint.place, quote(endpoint.name)));
}

void lint_host(const Endpoint& endpoint, Warnings& warnings) {
    if (endpoint.host.empty()) return;
    const auto prefix = std::find_if(endpoint.addresses.begin(), endpoint.addresses.end(),
                                     [](const wire::Prefix& each) { return !each.is_single(); });
    if (prefix == endpoint.addresses.end()) return;
    warnings.push_back(fmt::format(
        "{}: endpoint {} of host {} has the prefix {}, but a host's QPs are guarded "
        "only across its single addresses; list them one by one",
        endpoint.place, quote(endpoint.name), quote(endpoint.host), prefix->to_string()));
}

/// Any member may take part in a handshake, where its GUID decides who owns a QP number.
void lint_derived_guids(const Policy& policy, Warnings& warnings) {
    const Endpoint* first = nullptr;
    std::size_t count = 0;
    for (EndpointId id = 0; id < policy.model().endpoints.size(); ++id) {
        if (!policy.endpoint(id).has_derived_guids || !is_in_any_partition(policy, id)) continue;
        if (count++ == 0) first = &policy.endpoint(id);
    }
    if (first == nullptr) return;
    warnings.push_back(fmt::format(
        "{}: endpoint {} {} no guid, so handshakes are guarded by one derived from the mac, which "
        "is wrong for NVIDIA NICs and behind a router; set guid as rocegate-probe prints it",
        first->place, quote(first->name),
        count == 1 ? "has" : fmt::format("and {} more have", count - 1)));
}

void lint_exception(const Model& model, const Exception& exception, Warnings& warnings) {
    // Where all IP passes, an exception still frees its protocols from rates.
    if (model.other == Other::drop || (model.other == Other::forward && !sets_any_rate(model))) {
        warnings.push_back(fmt::format(R"({}: an exception has no effect unless other = "members")",
                                       exception.place));
    }
    const auto expect = [&](wire::ControlProtocol protocol,
                            std::initializer_list<std::string_view> groups, std::string_view what) {
        const auto has = [&](std::string_view group) {
            const wire::IpAddress address = wire::IpAddress::parse(group).value();
            return is_listed(exception.addresses, address) || is_listed(exception.peers, address);
        };
        if (std::count(exception.protocols.begin(), exception.protocols.end(), protocol) == 0 ||
            std::any_of(groups.begin(), groups.end(), has)) {
            return;
        }
        warnings.push_back(fmt::format("{}: the exception does not list {}, so {} are dropped",
                                       exception.place, fmt::join(groups, " or "), what));
    };
    expect(wire::ControlProtocol::ospf, {"224.0.0.5", "ff02::5"}, "OSPF's multicast hellos");
    expect(wire::ControlProtocol::dhcp, {"255.255.255.255", "ff02::1:2"},
           "DHCP requests that no relay forwards");
}

}  // namespace

std::vector<std::string> lint(const Policy& policy) {
    const Model& model = policy.model();
    Warnings warnings = model.warnings;
    if (model.partitions.empty() && std::ranges::none_of(model.endpoints, &Endpoint::is_lendable))
        warnings.emplace_back("no partitions, so no RoCE frame passes");
    if (model.monitors) warnings.emplace_back(R"(mode is "monitor", so nothing is enforced)");
    const std::size_t all = std::ranges::count_if(model.endpoints, is_in_all);
    for (const auto& partition : model.partitions) lint_partition(model, partition, all, warnings);
    for (const auto& exception : model.exceptions) lint_exception(model, exception, warnings);

    std::size_t unbound = 0;
    for (EndpointId id = 0; id < model.endpoints.size(); ++id) {
        const Endpoint& endpoint = policy.endpoint(id);
        if (policy.networks().is_vtep(id)) lint_tunnel_end(endpoint, warnings);
        lint_host(endpoint, warnings);
        if (!is_in_any_partition(policy, id) && !is_in_any_exception(model, endpoint) &&
            !policy.networks().is_vtep(id) && !endpoint.is_lendable) {
            warnings.push_back(fmt::format("{}: endpoint {} is in no partition", endpoint.place,
                                           quote(endpoint.name)));
        }
        unbound +=
            is_bound(endpoint) || endpoint.uses_any_port || endpoint.addresses.empty() ? 0 : 1;
    }
    if (unbound > 0) {
        warnings.push_back(fmt::format(
            "{} of {} endpoints have no port, vlan or mac, so any host can use their addresses",
            unbound, model.endpoints.size()));
    }
    if (const auto count = std::ranges::count_if(model.endpoints, &Endpoint::uses_any_port)) {
        warnings.push_back(fmt::format(
            R"({} of {} endpoints have port = "*", so a host on any port can use their addresses)",
            count, model.endpoints.size()));
    }
    lint_derived_guids(policy, warnings);
    lint_rates(policy, warnings);
    return warnings;
}

std::vector<std::string> abridged(std::vector<std::string> lines, std::string_view rest) {
    constexpr std::size_t kMostLines = 20;
    if (const std::size_t count = lines.size(); count > kMostLines) {
        lines.resize(kMostLines);
        lines.push_back(fmt::format("and {} more {}", count - kMostLines, rest));
    }
    return lines;
}

MemberList members_of(const Policy& policy, const Partition& partition) {
    MemberList list;
    const auto add = [&](EndpointId id, Membership membership) {
        if (membership == kNone) return;
        ((membership & kFull) != 0 ? list.full : list.limited).push_back(id);
    };
    if (partition.everyone == kNone) {
        for (const Member& member : partition.members) add(member.endpoint, member.membership);
    } else {
        for (EndpointId id = 0; id < policy.model().endpoints.size(); ++id) {
            add(id, policy.membership(id, partition));
        }
    }
    return list;
}

}  // namespace rocegate::policy
