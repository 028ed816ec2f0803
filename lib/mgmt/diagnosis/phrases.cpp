#include "mgmt/diagnosis/phrases.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/bit_rate.hpp"
#include "mgmt/describe.hpp"

namespace rocegate::mgmt {

std::string verdict_phrase(Verdict verdict) {
    return fmt::format("{}: {}", name_of(verdict), meaning_of(verdict));
}

std::string link_phrase(std::string_view port, std::uint16_t vlan,
                        const std::optional<wire::Mac>& mac) {
    std::vector<std::string> parts;
    if (!port.empty()) parts.push_back(fmt::format("port {}", port));
    if (vlan != 0) parts.push_back(fmt::format("VLAN {}", vlan));
    if (mac) parts.push_back("MAC " + mac->to_string());
    return fmt::format("{}", fmt::join(parts, ", "));
}

std::string binding_phrase(const policy::Endpoint& endpoint) {
    std::vector<std::string> macs(endpoint.macs.size());
    std::ranges::transform(endpoint.macs, macs.begin(), &wire::Mac::to_string);
    std::vector<std::string> parts;
    const auto add = [&](const char* kind, const auto& values) {
        if (!values.empty()) parts.push_back(fmt::format("{} {}", kind, fmt::join(values, " or ")));
    };
    add("port", endpoint.ports);
    add("VLAN", endpoint.vlans);
    add("MAC", macs);
    if (parts.empty()) return endpoint.name + " is not bound";
    return fmt::format("{} is bound to {}", endpoint.name, fmt::join(parts, ", "));
}

std::string entry_phrase(const datapath::EntrySummary& entry, const policy::Policy& policy,
                         const wire::IpAddress& sender) {
    const policy::Partition* partition = policy.partition(entry.partition);
    std::string what = fmt::format("{}, in {}", name_of(entry.kind),
                                   partition != nullptr ? partition->name : "no partition");
    if (entry.source == sender) return what;
    return fmt::format("none of this sender's; the QP is set up for {} ({})",
                       entry.source.to_string(), what);
}

Json describe(const datapath::EntrySummary& entry, const policy::Policy& policy) {
    return {{"source", entry.source.to_string()},
            {"kind", name_of(entry.kind)},
            {"claim", name_of(entry.claim)},
            {"partition", partition_name(policy, entry.partition)}};
}

Json rates_between(const policy::Policy& policy, policy::EndpointId sender,
                   policy::EndpointId receiver, std::uint16_t partition) {
    Json rates = Json::array();
    const auto add = [&](const char* of, const auto& owner, const char* direction) {
        if (!owner.rate) return;
        rates.push_back(
            {{"of", of}, {"name", owner.name}, {"direction", direction}, {"bps", *owner.rate}});
    };
    for (const auto& [id, direction] : {std::pair{sender, "sending"}, {receiver, "receiving"}}) {
        if (id == policy::kNoEndpoint) continue;
        const policy::Endpoint& endpoint = policy.endpoint(id);
        add("endpoint", endpoint, direction);
        if (endpoint.tenant() != policy::kInBase)
            add("tenant", policy.model().parts[endpoint.tenant()], direction);
    }
    if (const policy::Partition* shared = policy.partition(partition))
        add("partition", *shared, "both ways together");
    return rates;
}

std::string rates_phrase(const Json& rates) {
    std::vector<std::string> parts;
    for (const Json& rate : rates) {
        parts.push_back(fmt::format(
            "{} for {} {} ({})", rate_text(rate.at("bps")), rate.at("of").get<std::string>(),
            rate.at("name").get<std::string>(), rate.at("direction").get<std::string>()));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace rocegate::mgmt
