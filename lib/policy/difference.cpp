#include "policy/difference.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"
#include "policy/exceptions.hpp"

namespace rocegate::policy {

namespace {

using Facts = std::vector<std::string>;

std::string_view name_of(Membership membership) {
    constexpr std::array kNames{"no", "a limited", "a full", "a full and limited"};
    return kNames.at(membership);
}

void add_quota(const std::string& subject, const Quota& quota, const Quota& usual, Facts& facts) {
    if (quota.qps != usual.qps)
        facts.push_back(fmt::format("{} has max_qps {}", subject, quota.qps));
    if (quota.half_open != usual.half_open)
        facts.push_back(fmt::format("{} has max_half_open {}", subject, quota.half_open));
    if (quota.cm_rate != usual.cm_rate)
        facts.push_back(fmt::format("{} has max_cm_rate {}", subject, quota.cm_rate));
}

void add_rate(const std::string& subject, const std::optional<double>& rate, Facts& facts) {
    if (rate) facts.push_back(fmt::format("{} has a rate of {} bit/s", subject, *rate));
}

void add_endpoint(const Endpoint& endpoint, Facts& facts) {
    const std::string subject = "endpoint " + quote(endpoint.name);
    for (const auto& prefix : endpoint.addresses)
        facts.push_back(fmt::format("{} has {}", subject, prefix.to_string()));
    for (const auto& port : endpoint.ports)
        facts.push_back(fmt::format("{} is bound to port {}", subject, quote(port)));
    if (endpoint.uses_any_port) facts.push_back(subject + " may use any port");
    for (const auto vlan : endpoint.vlans)
        facts.push_back(fmt::format("{} is bound to VLAN {}", subject, vlan));
    for (const auto& mac : endpoint.macs)
        facts.push_back(fmt::format("{} is bound to MAC {}", subject, mac.to_string()));
    for (const auto guid : endpoint.guids)
        facts.push_back(fmt::format("{} has GUID {}", subject, guid.to_string()));
    if (!endpoint.host.empty())
        facts.push_back(fmt::format("{} is part of host {}", subject, quote(endpoint.host)));
    add_rate(subject, endpoint.rate, facts);
    add_quota(subject, endpoint.quota, kDefaultEndpointQuota, facts);
}

void add_networks(const Policy& policy, Facts& facts) {
    const Model& model = policy.model();
    for (const Network& network : model.networks) {
        const std::string subject = "network " + quote(network.name);
        for (const auto vlan : network.vlans)
            facts.push_back(fmt::format("{} has VLAN {}", subject, vlan));
        for (const auto vni : network.vnis)
            facts.push_back(fmt::format("{} has VNI {}", subject, vni));
        for (const auto vtep : network.vteps)
            facts.push_back(
                fmt::format("{} has tunnel end {}", subject, quote(model.endpoints[vtep].name)));
    }
    const auto place = [&](const std::string& subject, wire::NetworkId id) {
        if (const Network* network = policy.networks().find(id))
            facts.push_back(fmt::format("{} is in network {}", subject, quote(network->name)));
    };
    if (model.networks.empty()) return;
    for (const Endpoint& each : model.endpoints)
        place("endpoint " + quote(each.name), each.network);
    for (const Partition& each : model.partitions)
        place(fmt::format("partition {:#06x}", each.number), each.network);
}

/// A partition is identified by its key and not its name, as it is for connections in a reload.
void add_partition(const Model& model, const Partition& partition, Facts& facts) {
    const std::string subject = fmt::format("partition {:#06x}", partition.number);
    const auto add = [&](const std::string& predicate) {
        facts.push_back(subject + " " + predicate);
    };
    add("is named " + quote(partition.name));
    add(partition.learns ? "learns QPs" : "needs handshakes");
    if (partition.everyone != kNone)
        add(fmt::format("has every other endpoint as {} member", name_of(partition.everyone)));
    for (const auto& [endpoint, membership, is_joined] : partition.members) {
        add(fmt::format("has {} as {} member", quote(model.endpoints[endpoint].name),
                        name_of(membership)));
    }
    if (partition.services)
        add(fmt::format("offers only ports [{}]", fmt::join(*partition.services, ", ")));
    for (const auto& [name, operation] : kOperationNames) {
        if ((partition.allowed & operation) == 0) add(fmt::format("forbids {}", name));
    }
    for (const auto& group : partition.groups) add("has group " + group.to_string());
    if (partition.first_in_tables) add("comes first in P_Key tables");
    add_rate(subject, partition.rate, facts);
    add_quota(subject, partition.quota, {}, facts);
}

/// `other` is needed because the order of partitions is compared only among those that both
/// policies have.
Facts facts_of(const Policy& policy, const Policy& other) {
    constexpr std::array kOthers{"forward", "members", "drop"};
    const Model& model = policy.model();
    Facts facts{fmt::format("other is {}", kOthers.at(static_cast<std::size_t>(model.other))),
                fmt::format("tunnelled_roce is {}", model.leaves_tunnelled_roce ? "other" : "drop"),
                fmt::format("mode is {}", model.monitors ? "monitor" : "enforce"),
                fmt::format("idle_seconds is {}", to_seconds(model.idle_time)),
                fmt::format("guid_guard_seconds is {}", to_seconds(model.guid_guard_time))};
    for (const auto& exception : model.exceptions) {
        for (const auto protocol : exception.protocols)
            facts.push_back(describe(exception, protocol));
    }
    for (const auto& endpoint : model.endpoints) add_endpoint(endpoint, facts);
    for (const auto& part : model.parts) {
        add_quota("part " + quote(part.name), part.quota, {}, facts);
        add_rate("part " + quote(part.name), part.rate, facts);
    }
    for (EndpointId id = 0; id < model.endpoints.size(); ++id) {
        if (model.endpoints[id].borrower == kInBase) continue;
        facts.push_back(fmt::format("endpoint {} is lent to part {}",
                                    quote(model.endpoints[id].name), quote(policy.tenant_of(id))));
    }
    add_networks(policy, facts);
    std::uint16_t previous = 0;
    for (const auto& partition : model.partitions) {
        add_partition(model, partition, facts);
        if (other.partition(partition.number) == nullptr) continue;
        if (previous != 0)
            facts.push_back(
                fmt::format("partition {:#06x} comes after {:#06x}", partition.number, previous));
        previous = partition.number;
    }
    std::sort(facts.begin(), facts.end());
    facts.erase(std::unique(facts.begin(), facts.end()), facts.end());
    return facts;
}

}  // namespace

Difference compare(const Policy& old_policy, const Policy& new_policy) {
    const Facts before = facts_of(old_policy, new_policy);
    const Facts after = facts_of(new_policy, old_policy);
    Difference difference;
    std::set_difference(before.begin(), before.end(), after.begin(), after.end(),
                        std::back_inserter(difference.removed));
    std::set_difference(after.begin(), after.end(), before.begin(), before.end(),
                        std::back_inserter(difference.added));
    return difference;
}

}  // namespace rocegate::policy
