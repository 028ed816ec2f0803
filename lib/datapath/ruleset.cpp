#include "datapath/ruleset.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::datapath {

namespace {

PortIndex port_named(const std::string& port, const policy::Endpoint& endpoint, const Site& site) {
    const auto& names = site.port_names;
    const auto name = std::find(names.begin(), names.end(), port);
    if (name != names.end()) return static_cast<PortIndex>(name - names.begin());
    if (site.chooses_egress) return kAbsentPort;  // it may be added later
    throw InputError(
        "{}: endpoint {} is bound to port {}, but the ports are named {}; "
        "name one with --port NAME=DEV",
        endpoint.place, quote(endpoint.name), quote(port), fmt::join(names, ", "));
}

}  // namespace

Ruleset::Ruleset(std::shared_ptr<const policy::Policy> policy, const Site& site,
                 const Identities* previous)
    : monitors(site.monitors || policy->model().monitors),
      has_networks(policy->networks().divides_frames()),
      trunks(site.trunks),
      assumes_handshakes(site.assumes_handshakes),
      port_names(site.port_names),
      partition_is_full(wire::PKey::kPartitionNumbers),
      policy_(std::move(policy)),
      identities_(std::make_shared<Identities>(policy_, previous)),
      ports_hash_(absl::Hash<std::vector<std::string>>()(site.port_names)) {
    is_full.resize(identities_->end());
    if (!site.is_mirror) rates = Rates(*policy_, *identities_);
    for (const auto& endpoint : policy_->model().endpoints) add_binding(endpoint, site);
    const auto names_port = [](const Binding& each) { return (each.parts & Ingress::kPort) != 0; };
    if (site.chooses_egress || std::ranges::any_of(bindings_, names_port)) add_egress_rules(site);
}

void Ruleset::add_egress_rules(const Site& site) {
    std::vector<PortMask> ports;
    // Only the base claims ports, so that no part changes where another's frames are flooded.
    PortMask claimed;
    for (policy::EndpointId id = 0; id < bindings_.size(); ++id) {
        ports.push_back(bound_ports(id));
        if (policy_->endpoint(id).part == policy::kInBase) claimed |= ports.back();
    }
    for (std::size_t port = 0; port < site.port_names.size(); ++port) {
        if (std::ranges::count(policy_->model().granted_ports, site.port_names[port]) > 0)
            claimed.set(port);
    }
    // Paired ports flood nothing.
    if (!site.chooses_egress) claimed.reset();
    egress_ = std::make_unique<EgressRules>(*policy_, std::move(ports), ~claimed);
}

std::size_t Ruleset::stamp_for(const wire::Frame& frame) const {
    const policy::TextHashes& hashes = policy_->text_hashes();
    // The ends of a tunnel do not tell whose frame is inside.
    if (hashes.base == 0 || (!frame.is_roce() && policy_->networks().has_vnis())) return generation;
    const wire::NetworkId network = network_of_vlan(frame.vlan());
    const auto hash_at = [&](const wire::IpAddress& address) -> std::size_t {
        const policy::EndpointId id = policy_->endpoint_at(address, network);
        const policy::PartId part =
            id == policy::kNoEndpoint ? policy::kInBase : policy_->endpoint(id).tenant();
        return part == policy::kInBase ? 0 : hashes.parts[part];
    };
    const std::tuple all(hashes.base, ports_hash_, network, hash_at(frame.source()),
                         hash_at(frame.destination()));
    return absl::Hash<std::remove_const_t<decltype(all)>>()(all);
}

PortMask Ruleset::bound_ports(policy::EndpointId endpoint) const {
    PortMask ports;
    if (endpoint == policy::kNoEndpoint) return ports;
    const Binding& binding = bindings_[endpoint];
    if ((binding.parts & Ingress::kPort) != 0) ports.set(binding.ingress.port());
    for (const Choice& choice :
         std::span(choices_).subspan(binding.first_choice, binding.choice_count)) {
        if (choice.part == Ingress::kPort) ports.set(choice.ingress.port());
    }
    return ports;
}

void Ruleset::add_binding(const policy::Endpoint& endpoint, const Site& site) {
    Binding binding{.first_choice = static_cast<std::uint32_t>(choices_.size())};
    bool has_list = false;
    const auto add = [&](Ingress ingress, Ingress::Part part) {
        choices_.push_back({ingress, part});
        if ((binding.parts & part) != 0) {
            has_list = true;
            return;
        }
        binding.parts |= part;
        binding.ingress = binding.ingress | ingress;
    };
    if (site.has_link_headers) {
        for (const wire::Mac& mac : endpoint.macs) add({mac, 0, 0}, Ingress::kMac);
        for (const std::uint16_t vlan : endpoint.vlans) add({wire::Mac{}, vlan, 0}, Ingress::kVlan);
    }
    if ((!site.port_names.empty() || site.chooses_egress) && !site.is_mirror) {
        for (const std::string& port : endpoint.ports)
            add({wire::Mac{}, 0, port_named(port, endpoint, site)}, Ingress::kPort);
    }
    if (!has_list) choices_.resize(binding.first_choice);
    binding.choice_count = static_cast<std::uint8_t>(choices_.size() - binding.first_choice);
    bindings_.push_back(binding);
}

bool Ruleset::is_among_choices(const Binding& binding, Ingress ingress) const {
    unsigned matched = 0;
    for (const Choice& choice :
         std::span(choices_).subspan(binding.first_choice, binding.choice_count)) {
        if (ingress.difference_from(choice.ingress, choice.part) == 0) matched |= choice.part;
    }
    return matched == binding.parts;
}

std::optional<flow::CachedVerdict> Ruleset::verdict_for(const flow::Key& key, flow::Kind kind,
                                                        std::uint16_t number, wire::PKey wire_key,
                                                        std::optional<Ingress> seen) const {
    const policy::EndpointId sender = policy_->endpoint_at(key.source, key.network);
    const policy::EndpointId receiver = policy_->endpoint_at(key.destination, key.network);
    const policy::Partition* partition = policy_->partition(number);
    if (sender == policy::kNoEndpoint || receiver == policy::kNoEndpoint || partition == nullptr ||
        (kind == flow::Kind::learned && !learns(*partition))) {
        return std::nullopt;
    }
    auto access = access_through(*policy_, *partition, sender, receiver, wire_key);
    if (!access) {
        wire_key = wire::kDefaultPKey;
        access = access_through(*policy_, *partition, sender, receiver, wire_key);
    }
    if (!access) return std::nullopt;
    // Datagrams to a resolved QP need their Q_Key and their way back looked at.
    const wire::OperationSet operations = kind == flow::Kind::resolved ? 0 : partition->allowed;
    const Binding& binding = bindings_[sender];
    const bool keeps_seen = seen && binding.choice_count != 0 && is_among_choices(binding, *seen);
    const Ingress ingress = keeps_seen ? *seen : binding.ingress;
    return flow::CachedVerdict{ingress.link() & ((1ULL << Ingress::kLinkBits) - 1),
                               binding.parts & 7U,
                               static_cast<std::uint8_t>(ingress.port()),
                               operations,
                               wire_key.value(),
                               access.key.value()};
}

}  // namespace rocegate::datapath
