#pragma once

// Reads the tables that a whole policy and a part both have: networks, endpoints and partitions.

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "policy/model.hpp"
#include "policy/toml_value.hpp"

namespace rocegate::policy {

/// The number of a part's partition until it is given one.
inline constexpr std::uint16_t kNoPKey = 0;

const std::string& checked_name(const TomlValue& value);
Quota read_quota(const TomlValue& table, Quota quota);
std::uint16_t read_pkey(const TomlValue& value);
std::optional<double> read_rate(const TomlValue& table);
wire::Prefix read_prefix(const TomlValue& value);

/// The different values of a key that takes one or a list, in the order given.
template <typename Read>
auto read_values(const std::optional<TomlValue>& given, Read read,
                 std::size_t most = kMaxListedValues) {
    std::vector<decltype(read(*given))> values;
    if (!given) return values;
    for (const TomlValue& element : given->one_or_more(most)) {
        auto value = read(element);
        if (std::find(values.begin(), values.end(), value) == values.end())
            values.push_back(std::move(value));
    }
    return values;
}

/// A name that a part uses and does not define.
struct Reference {
    std::string name;
    std::string place;
};

/// What a part needs of its base.
struct Imports {
    std::vector<Reference> networks;
    std::vector<std::pair<std::size_t, Reference>> vteps;  // with the index of their network
    /// Those that it borrows. Their IDs follow those of its own.
    std::vector<Reference> endpoints;
};

/// Reads one document, which must outlive it. Each call throws InputError.
class TableReader {
public:
    using Names = absl::flat_hash_map<std::string_view, std::uint32_t>;

    /// Without `imports`, a name that the document does not define is an error.
    TableReader(Model& model, Imports* imports) : model_(model), imports_(imports) {}

    void read(const TomlValue& root);
    /// `user` says what lists it. In a part, an unknown name is borrowed from the base.
    EndpointId endpoint_named(const TomlValue& name, const std::string& user);

private:
    Network read_network(const TomlValue& table);
    void read_vteps(const TomlValue& table, std::size_t index);
    wire::NetworkId read_home(const TomlValue& table);
    Endpoint read_endpoint(const TomlValue& table);
    std::vector<Member> read_members(const TomlValue& table, std::string_view partition);
    Partition read_partition(const TomlValue& table);

    Model& model_;
    Imports* imports_;
    Names networks_;
    Names endpoints_;
    Names borrowed_;
    Names partitions_;
};

}  // namespace rocegate::policy
