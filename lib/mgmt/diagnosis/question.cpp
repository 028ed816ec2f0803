#include "mgmt/diagnosis/question.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"
#include "mgmt/request.hpp"

namespace rocegate::mgmt {

using policy::kNoEndpoint;
using policy::Policy;
using wire::IpAddress;
using wire::NetworkId;
using wire::PKey;

namespace {

/// A named endpoint settles the network, if that is still open.
IpAddress resolve(const Policy& policy, const std::string& text,
                  std::optional<NetworkId>& network) {
    if (const auto address = IpAddress::parse(text)) return *address;
    std::vector<std::string_view> names;
    for (policy::EndpointId id = 0; id < policy.model().endpoints.size(); ++id) {
        names.emplace_back(policy.endpoint(id).name);
        if (names.back() != text) continue;
        const NetworkId home = policy.endpoint(id).network;
        if (network.value_or(home) != home) {
            throw InputError(
                "endpoint {} is in network {}, and nothing leads there from network {}",
                quote(text), quote(policy.networks().name_of(home)),
                quote(policy.networks().name_of(network.value_or(home))));
        }
        network = home;
        for (const auto& prefix : policy.endpoint(id).addresses) {
            if (policy.endpoint_at(prefix.address, home) == id) return prefix.address;
        }
        throw InputError("give one of the addresses of endpoint {}", quote(text));
    }
    throw InputError("{} is neither an IP address nor an endpoint{}", quote(text),
                     suggestion(text, names));
}

PKey parse_key(const std::string& text) {
    char* end = nullptr;
    // A leading zero would mean octal, and keys are commonly written as 0001.
    const bool hex = text.size() > 1 &&
                     (text[0] == '0' || text.find_first_not_of("0123456789") != std::string::npos);
    const unsigned long value = std::strtoul(text.c_str(), &end, hex ? 16 : 10);
    if (text.empty() || *end != '\0' || value > UINT16_MAX) {
        throw InputError("--pkey: {} is not a key from 0x0000 to 0xffff", quote(text));
    }
    return PKey(static_cast<std::uint16_t>(value));
}

/// A frame has one address family. If the two addresses differ in family, this tries another
/// address of the same endpoint.
wire::Path path_between(const Policy& policy, IpAddress source, IpAddress destination,
                        NetworkId network) {
    if (source.is_v4() == destination.is_v4()) return {{}, source, destination};
    const auto sibling = [&](IpAddress address) -> std::optional<IpAddress> {
        const auto id = policy.endpoint_at(address, network);
        if (id == kNoEndpoint) return std::nullopt;
        for (const auto& prefix : policy.endpoint(id).addresses) {
            if (prefix.address.is_v4() != address.is_v4() &&
                policy.endpoint_at(prefix.address, network) == id)
                return prefix.address;
        }
        return std::nullopt;
    };
    if (const auto other = sibling(destination)) return {{}, source, *other};
    if (const auto other = sibling(source)) return {{}, *other, destination};
    throw InputError("{} and {} are of different address families", source.to_string(),
                     destination.to_string());
}

}  // namespace

Question::Question(const Policy& policy, const Json& request)
    : service(optional_number_in(request, "service", 0, UINT16_MAX)),
      port(optional_text_in(request, "port")),
      vlan(optional_number_in(request, "vlan", 0, policy::kMaxVlan)),
      vni(optional_number_in(request, "vni", 0, 0xffffff)) {
    std::optional<NetworkId> named = network_in(request, policy);
    if (vni) {
        const policy::Network* owner = policy.networks().of_vni(*vni);
        if (owner == nullptr || named.value_or(owner->id) != owner->id)
            throw InputError("--vni: {} network lists VNI {}", owner == nullptr ? "no" : "another",
                             *vni);
        named = owner->id;
    }
    const IpAddress from = resolve(policy, text_in(request, "source"), named);
    const IpAddress to = resolve(policy, text_in(request, "destination"), named);
    network = named.value_or(policy.networks().of_vlan(vlan.value_or(0)));
    const wire::Path path = path_between(policy, from, to, network);
    if (path.source != from && IpAddress::parse(text_in(request, "source"))) replaced = from;
    if (path.destination != to && IpAddress::parse(text_in(request, "destination"))) replaced = to;
    is_other_ip = request.value("other", Json()) == true;
    source = path.source;
    destination = path.destination;
    if (const auto text = optional_text_in(request, "pkey")) key = parse_key(*text);
    if (const auto given = optional_number_in(request, "qpn", 2, number(wire::Qpn::multicast) - 1))
        qpn = wire::Qpn{static_cast<std::uint32_t>(*given)};
    if (int{qpn.has_value()} + int{service.has_value()} + int{is_other_ip} > 1)
        throw InputError(
            "--service, --qpn and --other ask about different frames; give one of them");
    if (port == "") throw InputError("--port: the name is empty");
    if (const auto text = optional_text_in(request, "mac")) {
        mac = wire::Mac::parse(*text);
        if (!mac)
            throw InputError("--mac: {} is not a MAC such as 02:00:00:00:00:01", quote(*text));
    }
}

}  // namespace rocegate::mgmt
