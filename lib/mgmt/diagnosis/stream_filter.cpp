#include "mgmt/diagnosis/stream_filter.hpp"

#include <absl/strings/str_split.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "mgmt/request.hpp"

namespace rocegate::mgmt {

namespace {

/// Empty for all.
std::optional<datapath::VerdictSet> parse_verdicts(const std::string& list) {
    datapath::VerdictSet verdicts;
    bool has_all = false;
    for (const auto& name : std::vector<std::string>(absl::StrSplit(list, ','))) {
        std::vector<std::string_view> names{"all", "drop"};
        for (const VerdictInfo& each : kVerdicts) {
            names.push_back(each.name);
            // A standby drops everything, which says nothing about the frames.
            const bool is_a_drop = is_drop(each.verdict) && each.verdict != Verdict::standby;
            if (name == each.name || (name == "drop" && is_a_drop))
                verdicts.set(index_of(each.verdict));
        }
        if (std::ranges::count(names, name) == 0) {
            throw InputError("verdict: {} is not all, forward, drop or the name of a reason{}",
                             quote(name), suggestion(name, names));
        }
        has_all |= name == "all";
    }
    return has_all ? std::nullopt : std::optional(verdicts);
}

/// Empty if the event has no such text.
std::string_view text_of_event(const Json& event, const char* key) {
    const auto value = event.find(key);
    return value != event.end() && value->is_string() ? value->get_ref<const std::string&>()
                                                      : std::string_view();
}

template <typename Items>
std::vector<std::string_view> names_in(const Items& items) {
    std::vector<std::string_view> names;
    names.reserve(items.size());
    for (const auto& item : items) names.emplace_back(item.name);
    return names;
}

}  // namespace

datapath::TraceFilter trace_filter_in(const Json& request) {
    datapath::TraceFilter filter{
        optional_text_in(request, "endpoint"), optional_text_in(request, "tenant"),
        optional_text_in(request, "partition"), optional_text_in(request, "network"),
        optional_text_in(request, "port")};
    // An empty name would match whatever has none, as when a script's variable is not set.
    for (const char* key : {"endpoint", "tenant", "partition", "network", "port"}) {
        if (optional_text_in(request, key) == "") throw InputError("{}: the name is empty", key);
    }
    if (const auto text = optional_text_in(request, "address")) {
        filter.address = wire::Prefix::parse(*text);
        if (!filter.address)
            throw InputError("address: {} is not an IP address or a prefix", quote(*text));
    }
    if (const auto qpn = optional_number_in(request, "qpn", 1, number(wire::Qpn::multicast)))
        filter.qpn = wire::Qpn{static_cast<std::uint32_t>(*qpn)};
    if (const auto list = optional_text_in(request, "verdict"))
        filter.verdicts = parse_verdicts(*list);
    return filter;
}

Json subscription(const datapath::TraceFilter& filter, const policy::Policy& policy,
                  const datapath::Site& site) {
    Json item{{"event", "subscribed"}};
    const auto check = [&](const char* kind, const std::optional<std::string>& name,
                           const std::vector<std::string_view>& names) {
        if (!name || std::ranges::count(names, *name) > 0) return;
        item["warnings"].push_back(
            fmt::format("there is no {} {} now{}", kind, quote(*name), suggestion(*name, names)));
    };
    const policy::Model& model = policy.model();
    check("endpoint", filter.endpoint, names_in(model.endpoints));
    check("tenant", filter.tenant, names_in(model.parts));
    check("partition", filter.partition, names_in(model.partitions));
    auto networks = names_in(model.networks);
    networks.emplace_back(wire::kDefaultNetworkName);
    check("network", filter.network, networks);
    check("port", filter.port, {site.port_names.begin(), site.port_names.end()});
    return item;
}

bool admits_event(const datapath::TraceFilter& filter, const Json& event,
                  const policy::Policy& policy) {
    const auto text = [&](const char* key) { return text_of_event(event, key); };
    // What was lost may have matched.
    if (text("event") == "suppressed") return true;
    datapath::FilterFields fields{
        .addresses = {wire::IpAddress::parse(text(event.contains("source") ? "source" : "claimed")),
                      wire::IpAddress::parse(text("destination")),
                      wire::IpAddress::parse(text("tunnel_source")),
                      wire::IpAddress::parse(text("tunnel_destination"))},
        .partition = text("partition"),
        .network = event.contains("network") ? text("network") : wire::kDefaultNetworkName,
        .is_at_wanted_port = filter.port == text("port")};
    fields.name_ends(policy, wire::network_named(fields.network),
                     policy.networks().of_vlan(event.value("vlan", std::uint16_t{0})));
    // The event's own names hold even if the policy has changed since.
    if (!text("source_endpoint").empty()) fields.endpoints[0] = text("source_endpoint");
    if (!text("destination_endpoint").empty()) fields.endpoints[1] = text("destination_endpoint");
    if (!text("tenant").empty()) fields.tenants.back() = text("tenant");
    fields.qpns = {wire::Qpn{event.value("qpn", 0U)}, wire::Qpn{event.value("source_qpn", 0U)}};
    for (const VerdictInfo& each : kVerdicts)
        fields.verdicts[index_of(each.verdict)] = each.name == text("reason");
    if (event.value("forwarded", false)) fields.verdicts.set(index_of(Verdict::forward));
    return filter.admits(fields);
}

}  // namespace rocegate::mgmt
