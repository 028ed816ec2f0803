#include "mgmt/diagnosis/explanation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "mgmt/describe.hpp"
#include "mgmt/diagnosis/phrases.hpp"
#include "mgmt/diagnosis/probe.hpp"
#include "mgmt/forwarding_tables.hpp"

namespace rocegate::mgmt {

using policy::kNoEndpoint;
using policy::Policy;
using wire::IpAddress;
using wire::NetworkId;
using wire::PKey;

namespace {

std::string describe_end(const Policy& policy, std::string_view role, IpAddress address,
                         NetworkId network) {
    const auto id = policy.endpoint_at(address, network);
    if (id == kNoEndpoint) {
        return fmt::format("  {:<12} {} is {}", role, address.to_string(),
                           address.is_multicast() ? "a group" : "in no endpoint");
    }
    std::vector<std::string> held_keys;
    for (const PKey key : policy.pkey_table(id)) {
        held_keys.push_back(fmt::format("{} in {}", key.is_full() ? "full" : "limited",
                                        policy.partition(key.partition())->name));
    }
    if (held_keys.empty()) held_keys.emplace_back("in no partition");
    return fmt::format("  {:<12} {} is {}: {}", role, address.to_string(), policy.endpoint(id).name,
                       fmt::join(held_keys, ", "));
}

void add_line(Json& answer, std::string_view label, std::string_view text) {
    answer["lines"].push_back(fmt::format("  {:<12} {}", label, text));
}

std::string headline_of(const Question& question, const ProbeResult& found,
                        const policy::Partition* partition) {
    if (found.admission.verdict != Verdict::forward)
        return fmt::format("drop: {}: {}", name_of(found.verdict()), found.admission.why);
    if (found.verdict() == Verdict::local) return verdict_phrase(Verdict::local);
    if (found.verdict() != Verdict::forward) return "drop: " + verdict_phrase(found.verdict());
    if (partition == nullptr) return "forward: such traffic needs no partition";
    const char* condition = "";
    if (!partition->learns && !question.qpn && !question.is_other_ip) {
        const bool has_no_service = partition->services && partition->services->empty();
        condition = has_no_service ? ", which offers no RDMA service, so only other IP passes"
                                   : ", for QPs set up by a handshake";
    }
    return fmt::format("forward: in partition {} ({:#06x}){}", partition->name, partition->number,
                       condition);
}

void add_services(const Policy& policy, policy::EndpointId sender, policy::EndpointId receiver,
                  PKey key, Json& answer) {
    if (sender == kNoEndpoint || receiver == kNoEndpoint) return;
    std::set<std::uint16_t> numbers;
    for (const PKey held : policy.pkey_table(sender)) numbers.insert(held.partition());
    for (const std::uint16_t number : numbers) {
        const policy::Partition& partition = *policy.partition(number);
        if (!partition.services || !access_through(policy, partition, sender, receiver, key))
            continue;
        add_line(
            answer, "services",
            fmt::format("{} offers [{}]", partition.name, fmt::join(*partition.services, ", ")));
    }
}

void add_ingress(const Policy& policy, const Question& question, const ProbeResult& found,
                 Json& answer) {
    answer["ingress"] = {{"port", found.port.empty() ? Json() : Json(found.port)},
                         {"vlan", found.vlan == 0 ? Json() : Json(found.vlan)},
                         {"mac", found.mac ? Json(found.mac->to_string()) : Json()}};
    std::string text = link_phrase(found.port, found.vlan, found.mac);
    if (found.tunnel_end != nullptr)
        text += (text.empty() ? "in VXLAN from " : ", in VXLAN from ") + found.tunnel_end->name;
    if (found.far_end != found.tunnel_end) text += " to " + found.far_end->name;
    const bool is_given =
        question.port && (question.vlan || found.vlan == 0) && (question.mac || !found.mac);
    if (!text.empty())
        add_line(answer, "comes by",
                 text + (is_given ? "" : " (assumed; see --port, --vlan and --mac)"));
    if (found.result.verdict != Verdict::spoofed_source) return;
    if (const auto sender = policy.endpoint_at(question.source, found.network);
        sender != kNoEndpoint)
        add_line(answer, "binding", binding_phrase(policy.endpoint(sender)));
    if (found.tunnel_end != nullptr) add_line(answer, "binding", binding_phrase(*found.tunnel_end));
}

Json answer_to(const Policy& policy, const Question& question, const ProbeResult& found) {
    const bool passed = found.verdict() == Verdict::forward;
    const PKey key = found.result.key;
    const NetworkId network = found.network;
    const policy::Partition* partition = policy.partition(key.partition());
    const auto sender = policy.endpoint_at(question.source, network);
    const auto receiver = policy.endpoint_at(question.destination, network);
    const auto table =
        passed && receiver != kNoEndpoint ? policy.pkey_table(receiver) : std::vector<PKey>{};
    const auto index = wire::pkey_index(table, key);
    Json answer = with_network({{"verdict", passed ? "forward" : "drop"},
                                {"reason", passed ? Json() : Json(name_of(found.verdict()))},
                                {"partition", partition_name(policy, key.partition())},
                                {"pkey_index", index ? Json(*index) : Json()}},
                               policy, network);
    if (found.verdict() == Verdict::local)
        answer.update({{"verdict", "local"}, {"reason", Json()}});
    answer["lines"] = {headline_of(question, found, partition),
                       describe_end(policy, "source", question.source, network),
                       describe_end(policy, "destination", question.destination, network)};
    if (index) {
        answer["lines"].push_back(fmt::format("  key {:#06x} has P_Key index {} at the destination",
                                              key.value(), *index));
    }
    if (!policy.networks().empty()) add_line(answer, "network", policy.networks().name_of(network));
    answer.update({{"source", question.source.to_string()},
                   {"destination", question.destination.to_string()}});
    if (question.replaced) {
        add_line(answer, "family",
                 fmt::format("a frame has one address family, so {} was replaced by another "
                             "address of its endpoint",
                             question.replaced->to_string()));
    }
    add_ingress(policy, question, found, answer);
    if (found.verdict() == Verdict::denied)
        add_services(policy, sender, receiver, question.key, answer);
    if (!found.result.is_permitted() && !question.is_other_ip &&
        policy.model().other == policy::Other::forward)
        add_line(answer, "other IP",
                 "is not bound by partitions, since other = \"forward\"; see --other");
    if (found.entry) {
        answer["entry"] = describe(*found.entry, policy);
        add_line(answer, "entry", entry_phrase(*found.entry, policy, question.source));
    } else if (question.qpn) {
        add_line(answer, "entry",
                 found.egress ? "none" : "taken to be none; --control asks a gateway for its own");
    }
    const Json rates = found.result.is_permitted() && found.has_rates
                           ? rates_between(policy, sender, receiver, key.partition())
                           : Json::array();
    answer["rates"] = rates;
    if (!rates.empty()) add_line(answer, "rate", rates_phrase(rates));
    return answer;
}

/// The real frames may not come as the question has them.
void add_recent_drop(const Question& question, const Json& drops, Json& answer) {
    for (const Json& drop : drops) {
        if (drop.value("network", Json()) != answer.value("network", Json()) ||
            drop.value("source", drop.value("claimed", "")) != question.source.to_string())
            continue;
        if (drop.value("destination", "") != question.destination.to_string() &&
            drop.at("reason") != name_of(Verdict::spoofed_source))
            continue;
        answer["recent_drop"] = drop;
        const Json service = drop.value("service", Json());
        return add_line(
            answer, "but",
            fmt::format(
                "at {} a frame with this source, for {}{}, came by {}, and was refused as {}",
                drop.value("time", ""), drop.value("destination", "its link"),
                service.is_null() ? "" : " service " + service.dump(),
                link_phrase(drop.value("port", ""), drop.value("vlan", std::uint16_t{0}),
                            wire::Mac::parse(drop.value("source_mac", ""))),
                drop.value("reason", "")));
    }
}

}  // namespace

Json explain(const std::shared_ptr<const Policy>& policy, const Question& question) {
    return answer_to(*policy, question, probe(policy, question, nullptr));
}

Json explain(runtime::Gateway& gateway, EventLog& event_log, const Json& request) {
    const auto policy = gateway.policy();
    const Question question(*policy, request);
    const ProbeResult found = probe(policy, question, &gateway);
    Json answer = answer_to(*policy, question, found);
    if (found.verdict() == Verdict::forward)
        add_recent_drop(question, event_log.drops_under_present_policy(), answer);
    if (is_by_policy(found.verdict()) && (policy->model().monitors || gateway.site().monitors))
        add_line(answer, "but", "monitor mode forwards what only the policy refuses");
    if (!gateway.status().impairments.empty())
        add_line(answer, "but", "--impair harms some good frames on purpose");
    if (gateway.is_standby())
        add_line(answer, "but", "this gateway is a standby, and forwards nothing now");
    const datapath::Admission& admission = found.admission;
    answer["way_out"] = describe(gateway, admission.verdict == Verdict::forward
                                              ? found.egress.value()
                                              : datapath::Egress{admission.why, admission.verdict});
    return answer;
}

}  // namespace rocegate::mgmt
