#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/relaxed.hpp"
#include "datapath/accounts.hpp"
#include "datapath/egress_rules.hpp"
#include "datapath/identities.hpp"
#include "datapath/ingress.hpp"
#include "datapath/rate/limits.hpp"
#include "flow/entry.hpp"
#include "policy/access.hpp"
#include "wire/frame.hpp"

namespace rocegate::datapath {

/// What a policy is applied to.
struct Site {
    /// Empty for a capture, where port bindings do not apply. A number that is free has no name.
    std::vector<std::string> port_names;
    /// A capture taken on Linux's "any" device has no reliable MAC or VLAN.
    bool has_link_headers = true;
    bool monitors = false;  // whatever the policy's mode
    /// The ports on which frames carry their partition's real key.
    PortMask trunks;
    /// Whether frames can leave by several ports.
    bool chooses_egress = false;
    /// A mirror shows frames that no gateway has held back or marked, so rates do not apply.
    bool is_mirror = false;
    /// Whether a QP that needs a handshake is taken to have had one that was not seen.
    bool assumes_handshakes = false;
};

inline Ingress ingress_of(const flow::CachedVerdict& cached) {
    return {cached.link, cached.port};
}

/// A policy made ready for one gateway's ports. Workers see it through RCU.
class Ruleset {
public:
    /// Throws InputError if the policy names a port that the site lacks and cannot get.
    Ruleset(std::shared_ptr<const policy::Policy> policy, const Site& site,
            const Identities* previous = nullptr);

    const policy::Policy& policy() const { return *policy_; }
    const std::shared_ptr<const policy::Policy>& shared_policy() const { return policy_; }

    const Identities& identities() const { return *identities_; }
    const std::shared_ptr<const Identities>& shared_identities() const { return identities_; }
    Identity identity_at(const wire::IpAddress& address, wire::NetworkId network) const {
        return identities_->of(policy_->endpoint_at(address, network));
    }

    wire::NetworkId network_of_vlan(std::uint16_t vlan) const {
        return vlan == 0 ? wire::NetworkId::standard : policy_->networks().of_vlan(vlan);
    }

    bool may_send_from(policy::EndpointId endpoint, Ingress ingress) const {
        const Binding& binding = bindings_[endpoint];
        return ingress.difference_from(binding.ingress, binding.parts) == 0 ||
               (binding.choice_count != 0 && is_among_choices(binding, ingress));
    }

    /// Empty for kNoEndpoint, and for an endpoint that is not bound by `port`.
    PortMask bound_ports(policy::EndpointId endpoint) const;
    /// Always true for a site that chooses the egress.
    bool has_egress_rules() const { return egress_ != nullptr; }
    const EgressRules& egress() const { return *egress_; }

    /// Two rulesets that give a frame the same stamp judge it alike, whatever else differs between
    /// them.
    std::size_t stamp_for(const wire::Frame& frame) const;

    bool learns(const policy::Partition& partition) const {
        return partition.learns || assumes_handshakes;
    }

    /// What an entry may pass when `wire_key` is on the wire. Empty if the policy no longer lets
    /// its two ends use the partition.
    ///
    /// It holds one ingress: `seen` if the sender's binding admits that, and otherwise the first
    /// of each of its lists. Frames that come by any other take the slow path.
    std::optional<flow::CachedVerdict> verdict_for(
        const flow::Key& key, flow::Kind kind, std::uint16_t number, wire::PKey wire_key,
        std::optional<Ingress> seen = std::nullopt) const;

    /// The key for a frame that the gateway makes in answer to a request. The full key matches
    /// whichever key of the partition a host holds. A gateway beyond a trunk would refuse it from a
    /// limited member, so that gets the key that chooses nothing.
    static wire::PKey key_for_own_frames(wire::PKey request_key, bool may_cross_trunk) {
        return request_key.is_valid() && !may_cross_trunk
                   ? wire::PKey::full(request_key.partition())
                   : wire::kDefaultPKey;
    }

    /// Whether the control core would refuse a new QP of this sender in this partition.
    bool lacks_quota(policy::EndpointId sender, std::uint16_t partition) const {
        return is_full[identities_->of(sender)].get() ||
               is_full[identities_->tenant_of(sender)].get() || partition_is_full[partition].get();
    }

    /// Counts rulesets from 1. The control core sets it before any worker sees the ruleset.
    std::uint32_t generation = 1;
    /// The gateway's own number for it, by which a trace's reader finds the policy.
    std::uint32_t serial = 0;
    /// From the gateway's ledger, also before any worker sees it. Null in an audit.
    std::shared_ptr<const Accounts> accounts;

    bool monitors;
    bool has_networks;
    Rates rates;
    PortMask trunks;
    bool assumes_handshakes;
    std::vector<std::string> port_names;

    /// The control core's word that new QPs would be refused.
    std::vector<Relaxed<bool>> is_full;            // by the identity of an endpoint or a part
    std::vector<Relaxed<bool>> partition_is_full;  // by number

private:
    struct Binding {
        Ingress ingress;  // the first of each list
        std::uint8_t parts = 0;
        std::uint8_t choice_count = 0;  // zero unless a list has several values
        std::uint32_t first_choice = 0;
    };
    static_assert(3 * policy::kMaxListedValues <= UINT8_MAX);

    /// One listed port, VLAN or MAC.
    struct Choice {
        Ingress ingress;
        Ingress::Part part;
    };

    void add_binding(const policy::Endpoint& endpoint, const Site& site);
    void add_egress_rules(const Site& site);
    bool is_among_choices(const Binding& binding, Ingress ingress) const;

    std::shared_ptr<const policy::Policy> policy_;
    std::shared_ptr<const Identities> identities_;
    std::size_t ports_hash_;
    std::vector<Binding> bindings_;
    std::vector<Choice> choices_;
    std::unique_ptr<const EgressRules> egress_;
};

}  // namespace rocegate::datapath
