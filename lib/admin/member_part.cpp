#include "admin/member_part.hpp"

#include <set>

#include "admin/tenants.hpp"
#include "base/text.hpp"
#include "policy/part_edit.hpp"

namespace rocegate::admin {

using policy::list_in;

namespace {

template <typename Value>
void set_list(toml::table& table, std::string_view key, const std::vector<Value>& values) {
    for (const Value& value : values) list_in(table, key).push_back(value);
}

/// Empty for the default network.
std::optional<std::string> network_of_lent(const policy::Base& base, const std::string& name) {
    const policy::Model& model = base.model;
    const auto endpoint = std::ranges::find(model.endpoints, name, &policy::Endpoint::name);
    if (endpoint == model.endpoints.end()) return std::nullopt;
    const auto network = std::ranges::find(model.networks, endpoint->network, &policy::Network::id);
    return network == model.networks.end() ? std::nullopt : std::optional(network->name);
}

/// Sorted lists give the same members the same text, in whatever order they came.
void sort_names(toml::array& list) {
    std::set<std::string> names;
    for (const toml::node& name : list) names.insert(name.value_or(std::string()));
    list.clear();
    for (const std::string& name : names) list.push_back(name);
}

toml::table& table_named(toml::array& tables, std::string_view key, const std::string& name) {
    const auto name_in = [&](toml::node& table) {
        return (*table.as_table())[key].value_or(std::string());
    };
    auto found = std::find_if(tables.begin(), tables.end(),
                              [&](toml::node& each) { return name_in(each) == name; });
    if (found != tables.end()) return *found->as_table();
    found = std::find_if(tables.begin(), tables.end(),
                         [&](toml::node& each) { return name_in(each) > name; });
    return *tables.insert(found, toml::table{{key, name}})->as_table();
}

}  // namespace

MemberPart::MemberPart(std::string tenant, const policy::PartInput* stored,
                       const std::string& place)
    : tenant_(std::move(tenant)) {
    if (stored == nullptr) return;
    const auto refuse = [&](std::string_view cause) {
        return Refused("{}; change it with tenant add --replace, or tenant remove", cause);
    };
    if (!stored->error.empty()) throw refuse(stored->error);
    policy::Part part;
    try {
        part = policy::parse_part(tenant_, stored->text, place);
    } catch (const InputError& error) {
        throw refuse(error.what());
    }
    if (!part.is_of_members())
        throw refuse(
            fmt::format("{}: member edits only a part that has one partition, named {}, with every "
                        "endpoint as a full member",
                        place, quote(tenant_)));
    for (policy::EndpointId id = 0; id < part.endpoint_count(); ++id)
        members_.insert(part.name_of(id));
    has_pkey_ = !part.model.partitions.empty() && !lacks_pkeys(part);
    document_ = policy::parse_toml(stored->text, place);
}

toml::table& MemberPart::partition() {
    return table_named(list_in(document_, "partition"), "name", tenant_);
}

const toml::table* MemberPart::own_endpoint(const std::string& name) const {
    const toml::array* all = document_["endpoint"].as_array();
    if (all == nullptr) return nullptr;
    const auto found = std::find_if(all->begin(), all->end(), [&](const toml::node& each) {
        return (*each.as_table())["name"] == name;
    });
    return found != all->end() ? found->as_table() : nullptr;
}

void MemberPart::set_pkey(std::uint16_t number) {
    partition().insert_or_assign("pkey", number);
    has_pkey_ = true;
}

void MemberPart::add(const NewMembers& added, const policy::Base& base) {
    if (!document_.contains("partition")) {
        const auto network =
            added.addresses.empty() ? network_of_lent(base, added.names.front()) : added.network;
        if (network) partition().insert("network", *network);
    }
    for (const std::string& name : added.names) {
        if (added.addresses.empty() && own_endpoint(name) != nullptr)
            throw Refused(
                "{} is an endpoint of tenant {}; to renew it, give its --address and bindings "
                "again",
                quote(name), quote(tenant_));
    }
    // What only an operator can give an endpoint, such as a rate, stays.
    const toml::table* old = own_endpoint(added.names.front());
    toml::table endpoint = old != nullptr ? *old : toml::table();
    remove(added.names);
    if (!added.addresses.empty()) {
        for (const char* key : {"addresses", "port", "vlan", "mac", "network"}) endpoint.erase(key);
        endpoint.insert("name", added.names.front());
        set_list(endpoint, "addresses", added.addresses);
        set_list(endpoint, "port", added.ports);
        set_list(endpoint, "vlan", added.vlans);
        set_list(endpoint, "mac", added.macs);
        if (const auto network =
                added.network ? added.network : partition()["network"].value<std::string>())
            endpoint.insert("network", *network);
        table_named(list_in(document_, "endpoint"), "name", added.names.front()) =
            std::move(endpoint);
    }
    set_list(partition(), "full", added.names);
    sort_names(list_in(partition(), "full"));
    for (const std::string& shared : added.joins) {
        toml::table& join = table_named(list_in(document_, "join"), "partition", shared);
        set_list(join, "limited", added.names);
        sort_names(list_in(join, "limited"));
    }
    for (const std::string& name : added.names) {
        members_.insert(name);
        policy::set_expiry(document_, name, added.expiry);
    }
}

void MemberPart::remove(const std::vector<std::string>& names) {
    policy::erase_endpoints(document_, names);
    for (const std::string& name : names) members_.erase(name);
}

Text MemberPart::text() {
    if (members_.empty() && !policy::has_own_settings(document_)) return std::nullopt;
    if (auto* pkey = partition()["pkey"].as_integer())
        pkey->flags(toml::value_flags::format_as_hexadecimal);
    return policy::to_text(document_);
}

}  // namespace rocegate::admin
