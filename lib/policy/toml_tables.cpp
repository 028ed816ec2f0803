#include "policy/toml_tables.hpp"

#include <absl/container/btree_map.h>
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "base/bit_rate.hpp"
#include "base/text.hpp"

namespace rocegate::policy {

namespace {

using Names = TableReader::Names;

/// Reads a name and numbers it. The names stay in the document.
std::string read_name(const TomlValue& table, std::string_view kind, Names& taken) {
    const TomlValue value = table.require("name");
    const std::string& name = checked_name(value);
    if (!taken.try_emplace(name, taken.size()).second) {
        value.fail(fmt::format("there is already {} named {}", kind, quote(name)));
    }
    return name;
}

wire::Prefix read_unicast_prefix(const TomlValue& value) {
    const wire::Prefix prefix = read_prefix(value);
    if (prefix.address.is_multicast()) {
        value.fail(fmt::format("{} is multicast; list it under a partition's groups",
                               quote(value.text())));
    }
    return prefix;
}

void read_bindings(const TomlValue& table, Endpoint& endpoint) {
    endpoint.ports =
        read_values(table.find("port"), [](const TomlValue& port) { return port.text(); });
    endpoint.uses_any_port = std::ranges::count(endpoint.ports, "*") > 0;
    if (endpoint.uses_any_port) endpoint.ports.clear();
    endpoint.vlans = read_values(table.find("vlan"), [](const TomlValue& vlan) {
        return static_cast<std::uint16_t>(vlan.integer(0, kMaxVlan));
    });
    endpoint.macs = read_values(table.find("mac"), [](const TomlValue& mac) {
        return mac.parsed(wire::Mac::parse, "a MAC address such as 02:00:00:00:00:01");
    });
    endpoint.guids = read_values(table.find("guid"), [](const TomlValue& guid) {
        return guid.parsed(wire::Guid::parse, "a GUID such as 0x0002c90300001234");
    });
    endpoint.has_derived_guids = endpoint.guids.empty() && !endpoint.macs.empty();
    if (!endpoint.has_derived_guids) return;
    for (const wire::Mac& mac : endpoint.macs) endpoint.guids.push_back(wire::Guid::from_mac(mac));
}

wire::OperationSet read_operations(const TomlValue& list) {
    wire::OperationSet allowed = wire::kResponse | wire::kCongestion;
    for (const auto& name : list.list()) {
        allowed |= name.choice<wire::Operation>(kOperationNames);
    }
    return allowed;
}

std::optional<wire::IpAddress> parse_group(std::string_view text) {
    const auto address = wire::IpAddress::parse(text);
    return address && address->is_multicast() ? address : std::nullopt;
}

std::string suggestion_among(std::string_view name, const Names& names) {
    std::vector<std::string_view> known(names.size());
    for (const auto& [other, id] : names) known[id] = other;
    return suggestion(name, known);
}

}  // namespace

const std::string& checked_name(const TomlValue& value) {
    const std::string& name = value.text();
    const auto is_control = [](unsigned char c) { return std::iscntrl(c) != 0; };
    if (name.empty() || name.size() > kMaxNameBytes ||
        std::any_of(name.begin(), name.end(), is_control)) {
        value.fail(
            fmt::format("a name has 1 to {} bytes and no control characters", kMaxNameBytes));
    }
    return name;
}

Quota read_quota(const TomlValue& table, Quota quota) {
    for (auto [key, limit] : {std::pair{"max_qps", &quota.qps},
                              {"max_half_open", &quota.half_open},
                              {"max_cm_rate", &quota.cm_rate}}) {
        if (const auto value = table.find(key)) {
            *limit = static_cast<std::uint32_t>(value->integer(0, 1'000'000'000));
        }
    }
    return quota;
}

std::uint16_t read_pkey(const TomlValue& value) {
    const auto number =
        wire::PKey(static_cast<std::uint16_t>(value.integer(0, 0xffff))).partition();
    if (number == 0) value.fail("pkey 0x0000 and 0x8000 are invalid keys");
    return number;
}

std::optional<double> read_rate(const TomlValue& table) {
    const auto rate = table.find("rate");
    if (!rate) return std::nullopt;
    return rate->is_text()
               ? rate->parsed(parse_bit_rate,
                              R"(a rate from "100kbit" to "10Tbit", in kbit, Mbit, Gbit or Tbit)")
               : rate->number(kLeastRate, kMostRate);
}

wire::Prefix read_prefix(const TomlValue& value) {
    const auto prefix = value.parsed(wire::Prefix::parse, "an IP address or prefix");
    // "192.0.2.5/24" may mean the host or its whole network, and a wrong guess would widen access.
    if (prefix.network().address != prefix.address) {
        value.fail(fmt::format("{} has host bits set; write {} for the host or {} for the network",
                               quote(value.text()), prefix.address.to_string(),
                               prefix.network().to_string()));
    }
    return prefix;
}

void TableReader::read(const TomlValue& root) {
    const std::vector<TomlValue> networks = root.each("network");
    for (const auto& table : networks) model_.networks.push_back(read_network(table));
    for (const auto& table : root.each("endpoint"))
        model_.endpoints.push_back(read_endpoint(table));
    for (std::size_t i = 0; i < networks.size(); ++i) read_vteps(networks[i], i);
    for (const auto& table : root.each("partition"))
        model_.partitions.push_back(read_partition(table));
}

Network TableReader::read_network(const TomlValue& table) {
    table.allow_keys({"name", "vlans", "vnis", "vteps"});
    if (networks_.size() == kMaxNetworks)
        table.fail(fmt::format("more than the limit of {} networks", kMaxNetworks));
    Network network{read_name(table, "a network", networks_), table.place()};
    network.id = wire::network_named(network.name);
    if (network.id == wire::NetworkId::standard)
        table.fail(
            R"("default" is the network of all VLANs that no other lists; choose another name)");
    const auto read_vlan = [](const TomlValue& vlan) {
        return static_cast<std::uint16_t>(vlan.integer(1, kMaxVlan));
    };
    const auto read_vni = [](const TomlValue& vni) {
        return static_cast<std::uint32_t>(vni.integer(1, wire::kMaxVni));
    };
    network.vlans = read_values(table.find("vlans"), read_vlan, kMaxNetworkValues);
    network.vnis = read_values(table.find("vnis"), read_vni, kMaxNetworkValues);
    if (network.vlans.empty() && network.vnis.empty())
        table.fail(fmt::format("network {} has neither vlans nor vnis", quote(network.name)));
    if (network.vnis.empty() == table.find("vteps").has_value()) {
        table.fail(
            fmt::format("network {} needs both vnis and vteps, which names their tunnel "
                        "ends, or neither",
                        quote(network.name)));
    }
    return network;
}

void TableReader::read_vteps(const TomlValue& table, std::size_t index) {
    Network& network = model_.networks[index];
    if (network.vnis.empty()) return;
    for (const TomlValue& name : table.require("vteps").one_or_more(kMaxNetworkValues)) {
        if (imports_ != nullptr && !endpoints_.contains(name.text())) {
            imports_->vteps.push_back({index, {name.text(), name.place()}});
        } else {
            network.vteps.push_back(endpoint_named(name, "network " + quote(network.name)));
        }
    }
    std::ranges::sort(network.vteps);
}

wire::NetworkId TableReader::read_home(const TomlValue& table) {
    const auto given = table.find("network");
    const std::string_view name =
        given ? std::string_view(given->text()) : wire::kDefaultNetworkName;
    if (networks_.contains(name)) return wire::network_named(name);
    if (imports_ != nullptr) {
        if (std::ranges::count(imports_->networks, name, &Reference::name) == 0)
            imports_->networks.push_back({std::string(name), given.value_or(table).place()});
    } else if (given && name != wire::kDefaultNetworkName) {
        given->fail(fmt::format("there is no network {}{}", quote(name),
                                suggestion_among(name, networks_)));
    }
    return wire::network_named(name);
}

EndpointId TableReader::endpoint_named(const TomlValue& name, const std::string& user) {
    const auto endpoint = endpoints_.find(name.text());
    if (endpoint != endpoints_.end()) return endpoint->second;
    if (imports_ == nullptr) {
        name.fail(fmt::format("{} lists unknown endpoint {}{}", user, quote(name.text()),
                              suggestion_among(name.text(), endpoints_)));
    }
    const auto [borrowed, is_new] =
        borrowed_.try_emplace(checked_name(name), endpoints_.size() + borrowed_.size());
    if (is_new) imports_->endpoints.push_back({name.text(), name.place()});
    return borrowed->second;
}

Endpoint TableReader::read_endpoint(const TomlValue& table) {
    table.allow_keys({"name", "network", "addresses", "port", "vlan", "mac", "guid", "host", "rate",
                      "max_qps", "max_half_open", "max_cm_rate"});
    if (endpoints_.size() == kMaxEndpoints) {
        table.fail(fmt::format("more than the limit of {} endpoints", kMaxEndpoints));
    }
    Endpoint endpoint{read_name(table, "an endpoint", endpoints_), table.place(), read_home(table)};
    for (const auto& address : table.require("addresses").list()) {
        endpoint.addresses.push_back(read_unicast_prefix(address));
    }
    if (endpoint.addresses.empty()) {
        table.fail(fmt::format("endpoint {} has no addresses", quote(endpoint.name)));
    }
    read_bindings(table, endpoint);
    if (const auto host = table.find("host")) endpoint.host = checked_name(*host);
    endpoint.quota = read_quota(table, model_.endpoint_quota);
    endpoint.rate = read_rate(table);
    return endpoint;
}

std::vector<Member> TableReader::read_members(const TomlValue& table, std::string_view partition) {
    const std::string user = "partition " + quote(partition);
    absl::btree_map<EndpointId, unsigned> keys;
    for (const auto& [list, membership] : {std::pair{"full", kFull}, {"limited", kLimited}}) {
        for (const auto& name : table.each(list)) keys[endpoint_named(name, user)] |= membership;
    }
    std::vector<Member> members;
    for (const auto& [endpoint, held] : keys) {
        members.push_back({endpoint, static_cast<Membership>(held)});
    }
    return members;
}

Partition TableReader::read_partition(const TomlValue& table) {
    table.allow_keys({"name", "network", "pkey", "full", "limited", "qps", "services", "allow",
                      "groups", "indx0", "rate", "max_qps", "max_half_open", "max_cm_rate"});
    Partition partition{read_name(table, "a partition", partitions_), table.place()};
    partition.network = read_home(table);
    if (imports_ == nullptr || table.find("pkey"))
        partition.number = read_pkey(table.require("pkey"));
    partition.members = read_members(table, partition.name);
    // Only a handshake names a service, so a learned QP would go round the list.
    partition.learns = !table.find("services");
    if (const auto qps = table.find("qps")) {
        partition.learns = qps->choice<bool>({{"cm", false}, {"learn", true}});
    }
    if (const auto services = table.find("services")) {
        auto& ports = partition.services.emplace();
        for (const auto& port : services->list()) {
            ports.push_back(static_cast<std::uint16_t>(port.integer(1, 0xffff)));
        }
        std::sort(ports.begin(), ports.end());
    }
    if (const auto allow = table.find("allow")) partition.allowed = read_operations(*allow);
    for (const auto& group : table.each("groups")) {
        partition.groups.push_back(group.parsed(parse_group, "a multicast address"));
    }
    if (const auto first = table.find("indx0")) partition.first_in_tables = first->boolean();
    partition.rate = read_rate(table);
    partition.quota = read_quota(table, {});
    return partition;
}

}  // namespace rocegate::policy
