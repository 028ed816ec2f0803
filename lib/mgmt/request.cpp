#include "mgmt/request.hpp"

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::mgmt {

std::string text_in(const Json& request, const char* key) {
    if (!request.contains(key) || !request[key].is_string())
        throw InputError("the request needs {} as text", quote(key));
    return request[key].get<std::string>();
}

std::optional<std::string> optional_text_in(const Json& request, const char* key) {
    return request.contains(key) ? std::optional(text_in(request, key)) : std::nullopt;
}

std::optional<std::uint64_t> optional_number_in(const Json& request, const char* key,
                                                std::uint64_t least, std::uint64_t most) {
    if (!request.contains(key)) return std::nullopt;
    const Json& value = request[key];
    if (!value.is_number_integer() || value < least || value > most)
        throw InputError("{} must be a number from {} to {}", quote(key), least, most);
    return value.get<std::uint64_t>();
}

wire::IpAddress address_in(const Json& request, const char* key) {
    const auto address = wire::IpAddress::parse(text_in(request, key));
    if (!address)
        throw InputError("{}: {} is not an IP address", key, quote(text_in(request, key)));
    return *address;
}

flow::Key key_in(const Json& request, const policy::Policy& policy) {
    const Json qpn = request.value("qpn", Json());
    if (!qpn.is_number_unsigned() || qpn > number(wire::Qpn::multicast) ||
        !is_ordinary(wire::Qpn{qpn.get<std::uint32_t>()})) {
        throw InputError("qpn must be a number from 2 to 0xfffffe");
    }
    const policy::Partition* partition = partition_in(request, policy);
    const flow::Key key{
        address_in(request, "source"), address_in(request, "destination"),
        wire::Qpn{qpn.get<std::uint32_t>()},
        network_in(request, policy)
            .value_or(partition != nullptr ? partition->network : wire::NetworkId::standard)};
    if (key.source.is_v4() != key.destination.is_v4())
        throw InputError("the two addresses are of different families");
    return key;
}

std::optional<wire::NetworkId> network_in(const Json& request, const policy::Policy& policy) {
    if (!request.contains("network")) return std::nullopt;
    const std::string name = text_in(request, "network");
    const wire::NetworkId id = wire::network_named(name);
    if (!name.empty() && policy.networks().name_of(id) == name) return id;
    std::vector<std::string_view> names;
    for (const auto& network : policy.model().networks) names.emplace_back(network.name);
    throw InputError("there is no network {}{}", quote(name), suggestion(name, names));
}

const policy::Partition* partition_in(const Json& request, const policy::Policy& policy) {
    if (!request.contains("partition")) return nullptr;
    const std::string name = text_in(request, "partition");
    std::vector<std::string_view> names;
    for (const auto& partition : policy.model().partitions) {
        if (names.emplace_back(partition.name) == name) return &partition;
    }
    throw InputError("there is no partition {}{}", quote(name), suggestion(name, names));
}

}  // namespace rocegate::mgmt
