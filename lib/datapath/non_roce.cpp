#include "datapath/non_roce.hpp"

#include "datapath/rules.hpp"
#include "policy/exceptions.hpp"
#include "wire/control_protocol.hpp"
#include "wire/group_frame.hpp"
#include "wire/link_protocol.hpp"
#include "wire/tunnel.hpp"
#include "wire/upper_layer.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::datapath {

namespace {

bool may_use(const Ruleset& rules, const wire::ScopedAddress& address, Ingress ingress) {
    const policy::EndpointId owner = rules.policy().owner_on_link(address.address, address.network);
    return owner == policy::kNoEndpoint || rules.may_send_from(owner, ingress);
}

policy::Access access_among_members(const Ruleset& rules, const wire::Frame& frame,
                                    std::size_t size, Ingress ingress, wire::NetworkId network) {
    const bool is_open = network != wire::NetworkId::vacant;
    if (frame.kind == wire::Frame::Kind::not_ip)
        return {is_open && is_link_protocol(frame, size) ? Verdict::forward : Verdict::not_roce};
    if (is_open && is_link_control(frame, size)) {
        return {may_use(rules, {frame.source(), network}, ingress) ? Verdict::forward
                                                                   : Verdict::spoofed_source};
    }
    // A member is not thereby the other members' router.
    const policy::Access access = is_from_ipv6_router(frame, size)
                                      ? policy::Access{Verdict::not_roce}
                                      : identify(rules, frame, network, ingress).shared;
    // No exception lifts a binding.
    const bool is_excepted = !access &&
                             has_exception(rules.policy().model(), frame, size, network) &&
                             may_use(rules, {frame.source(), network}, ingress);
    return is_excepted ? policy::Access{} : access;
}

bool has_false_claim(const Ruleset& rules, const wire::Frame& frame, std::size_t size,
                     Ingress ingress, wire::NetworkId network) {
    const auto claim = claim_of(frame, size);
    if (!claim) return false;
    const Ingress stated(claim->mac, frame.vlan(), ingress.port());
    const auto is_own = [&](const wire::IpAddress& address) {
        return may_use(rules, {address, network}, ingress) &&
               may_use(rules, {address, network}, stated);
    };
    return claim->has_rival_macs || !is_own(claim->sender) || !is_own(claim->subject);
}

/// Whether a tunnel end might unwrap this packet, though the parse stage could not: it is in
/// fragments, has IP options, or has lengths that disagree.
bool is_irregular_vxlan(const policy::Policy& policy, const wire::Frame& frame, std::size_t size,
                        wire::NetworkId network) {
    if (frame.kind != wire::Frame::Kind::ip) return false;
    const wire::UpperLayer upper =
        wire::upper_layer_of({frame.ip(), frame.data + size}, frame.ipv6);
    if (upper.where == wire::UpperLayer::Where::in_another_fragment) {
        // Such a fragment has no port, so its addresses are all that there is to go by.
        return upper.protocol == IPPROTO_UDP &&
               policy.networks().is_vtep(policy.endpoint_at(frame.source(), network)) &&
               policy.networks().is_vtep(policy.endpoint_at(frame.destination(), network));
    }
    return upper.protocol == IPPROTO_UDP && upper.has_ports() &&
           wire::is_vxlan_port(upper.destination_port()) &&
           !wire::find_inner_frame({frame.link(), frame.data + size});
}

/// The verdicts that `other` does not lift.
Verdict check_tunnel_and_claims(const Ruleset& rules, const wire::Frame& frame, std::size_t size,
                                Ingress ingress, wire::NetworkId network) {
    const policy::Policy& policy = rules.policy();
    if (is_unlisted(network)) return Verdict::unknown_tunnel;
    // RoCE could hide in more layers than are searched, or in the next fragment.
    if (!policy.model().leaves_tunnelled_roce &&
        wire::is_tunnelled_roce({frame.link(), frame.data + size}, true))
        return Verdict::unknown_tunnel;
    if (network == wire::NetworkId::forged) return Verdict::spoofed_source;
    if (network == wire::NetworkId::misdirected) return Verdict::unknown_destination;
    return has_false_claim(rules, frame, size, ingress, network) ? Verdict::spoofed_source
                                                                 : Verdict::forward;
}

}  // namespace

bool has_exception(const policy::Model& model, const wire::Frame& frame, std::size_t size,
                   wire::NetworkId network) {
    if (model.exceptions.empty() || network != wire::NetworkId::standard) return false;
    // An IPv4-mapped address in an IPv6 header would take an IPv4 address's rights.
    if (frame.ipv6 && (frame.source().is_v4() || frame.destination().is_v4())) return false;
    const auto packet = control_packet_of(frame, size);
    return packet && is_excepted(model, *packet, frame.source(), frame.destination());
}

NonRoceResult classify_non_roce(const Ruleset& rules, const wire::Frame& frame, std::size_t size,
                                Ingress ingress, wire::NetworkId network) {
    if (!wire::group_payload({frame.data, size}).empty()) return {{Verdict::announcement}};
    const policy::Policy& policy = rules.policy();
    if (policy.networks().has_vnis() && is_irregular_vxlan(policy, frame, size, network))
        return {{Verdict::malformed}};
    NonRoceResult result{{check_tunnel_and_claims(rules, frame, size, ingress, network)}};
    if (!result.access) return result;
    result.is_tunnelled_roce = policy.model().leaves_tunnelled_roce &&
                               wire::is_tunnelled_roce({frame.link(), frame.data + size});
    switch (policy.model().other) {
    case policy::Other::forward: break;
    case policy::Other::members:
        result.access = access_among_members(rules, frame, size, ingress, network);
        break;
    case policy::Other::drop: result.access = {Verdict::not_roce}; break;
    }
    return result;
}

}  // namespace rocegate::datapath
