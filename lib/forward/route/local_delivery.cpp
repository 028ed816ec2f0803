#include "forward/route/local_delivery.hpp"

#include <net/ethernet.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "policy/exceptions.hpp"
#include "wire/control_protocol.hpp"
#include "wire/discovery.hpp"
#include "wire/link_protocol.hpp"

namespace rocegate::forward {

namespace {

using Octets = std::span<const std::uint8_t>;

constexpr std::size_t kIcmpHeaderBytes = 8;

/// A frame, and the interface that it came by.
struct Arrival {
    const RouteTables& tables;
    const datapath::Ruleset& rules;
    const Interface& from;
    const wire::Frame& frame;
    std::size_t size;  // of an IP frame, without its padding

    wire::NetworkId network() const { return rules.network_of_vlan(from.vlan); }
    Sender sender_of(const wire::IpAddress& address) const {
        return identify_sender(rules, from, address, frame.ethernet().source);
    }
    bool is_twins(const wire::IpAddress& address) const {
        return tables.is_twins_address(address, rules, from);
    }
};

/// Linux answers an ARP request for any of the machine's addresses.
LocalDelivery check_arp(const Arrival& arrival) {
    const auto arp = wire::parse_discovery({arrival.frame.data, arrival.size});
    if (!arp) return {};
    LocalDelivery delivery{Verdict::local, KernelPath::kNeighbours,
                           arrival.sender_of(arp->sender).id};
    if (!arp->is_request) return delivery;
    if (arrival.is_twins(arp->target)) {
        delivery.neighbour = arp->sender;
    } else if (arrival.tables.is_machines_address(arp->target) ||
               arrival.tables.is_local(arp->target, arrival.from.table) ||
               arrival.tables.is_local(arp->target, drivers::netlink::kMainTable)) {
        return {};
    }
    return delivery;
}

/// Only protocols that end at the link. Linux would forward MPLS, for one.
LocalDelivery check_link_protocol(const Arrival& arrival) {
    constexpr std::uint16_t kJumboLlc = 0x8870;
    const std::uint16_t type = wire::view<wire::Be16>(arrival.frame.ip() - 2).get();
    if (type == ETHERTYPE_ARP) return check_arp(arrival);
    if (type != kJumboLlc && !is_link_protocol(arrival.frame, arrival.size)) return {};
    // IS-IS has no Ethertype.
    const bool is_llc = type <= ETH_DATA_LEN || type == kJumboLlc;
    return {Verdict::local, is_llc ? KernelPath::kRouting : KernelPath::kOther,
            arrival.sender_of({}).id};
}

/// Options that cannot be read count as a source route.
bool has_ipv4_source_route(Octets packet) {
    Octets options = packet.first(ipv4_header_length(packet.data())).subspan(sizeof(wire::Ipv4));
    while (!options.empty() && options[0] != IPOPT_EOL) {
        if (options[0] == IPOPT_NOP) {
            options = options.subspan(1);
            continue;
        }
        if (options[0] == IPOPT_LSRR || options[0] == IPOPT_SSRR || options.size() < 2 ||
            options[1] < 2 || options[1] > options.size())
            return true;
        options = options.subspan(options[1]);
    }
    return false;
}

/// A routing header gives a packet another destination, and a destination option may give it
/// another source. So only hop-by-hop options and one fragment header may come first.
bool has_ipv6_source_route(Octets packet) {
    constexpr std::size_t kUnit = 8;
    std::uint8_t next = wire::view<wire::Ipv6>(packet.data()).next_header;
    Octets rest = packet.subspan(sizeof(wire::Ipv6));
    for (const int allowed : {IPPROTO_HOPOPTS, IPPROTO_FRAGMENT}) {
        if (next != allowed) continue;
        if (rest.size() < kUnit) return true;
        const std::size_t length = next == IPPROTO_FRAGMENT ? kUnit : kUnit * (rest[1] + 1U);
        if (rest.size() < length) return true;
        next = rest[0];
        rest = rest.subspan(length);
    }
    return next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS || next == IPPROTO_HOPOPTS ||
           next == IPPROTO_FRAGMENT;
}

bool is_excepted(const Arrival& arrival) {
    const wire::Frame& frame = arrival.frame;
    const auto packet = control_packet_of(frame, arrival.size);
    return packet && arrival.network() == wire::NetworkId::standard &&
           policy::is_excepted(arrival.rules.policy().model(), *packet, frame.source(),
                               frame.destination());
}

bool may_reach_destination(const Arrival& arrival) {
    const wire::IpAddress destination = arrival.frame.destination();
    if (destination.is_multicast()) {
        // Linux may route a group of a wider scope. Reports of membership are sent to the group.
        const bool is_link_scope = arrival.frame.ipv6 ? (destination.bytes()[1] & 0xfU) == 2
                                                      : be32toh(destination.v4()) >> 8U == 0xe00000;
        return is_link_scope || is_link_control(arrival.frame, arrival.size);
    }
    if (is_limited_broadcast(destination) || arrival.is_twins(destination)) return true;
    if (destination.is_ipv6_link_local()) return false;
    if (arrival.tables.is_machines_address(destination)) return is_excepted(arrival);
    // The interface's own broadcast and anycast addresses.
    const Route* route = arrival.tables.fib->find(destination, arrival.from.table);
    return route != nullptr && route->type == Route::Type::local && !route->hops.empty() &&
           route->hops.front().interface == arrival.from.index;
}

/// Linux passes an error to the socket that the quoted packet names, whichever address that has.
bool quotes_its_destination(const wire::Frame& frame, Octets icmp) {
    const Octets quote = icmp.subspan(kIcmpHeaderBytes);
    if (quote.size() < (frame.ipv6 ? sizeof(wire::Ipv6) : sizeof(wire::Ipv4))) return false;
    return wire::Frame{.data = quote.data(), .ipv6 = frame.ipv6}.source() == frame.destination();
}

/// No host may change the machine's routes, by a redirect or by posing as a router.
bool is_harmless_icmp(const Arrival& arrival, Octets icmp) {
    if (icmp.size() < kIcmpHeaderBytes) return false;
    const std::uint8_t type = icmp[0];
    if (!arrival.frame.ipv6) {
        if (type == ICMP_REDIRECT || type == ICMP_ROUTERADVERT) return false;
        return ICMP_INFOTYPE(type) || quotes_its_destination(arrival.frame, icmp);
    }
    // Unnumbered BGP finds its peer by these.
    if (type == ND_ROUTER_ADVERT) return is_excepted(arrival);
    return type != ND_REDIRECT &&
           ((type & ICMP6_INFOMSG_MASK) != 0 || quotes_its_destination(arrival.frame, icmp));
}

LocalDelivery check_neighbour_discovery(const Arrival& arrival, Octets message) {
    const auto claim = claim_of(arrival.frame, arrival.size);
    if (!claim) return {};
    const bool adds_entry =
        message[0] == ND_NEIGHBOR_SOLICIT
            ? message.size() >= sizeof(nd_neighbor_solicit) &&
                  arrival.is_twins(wire::IpAddress::from_v6(&message[kIcmpHeaderBytes]))
            : message[0] != ND_NEIGHBOR_ADVERT;
    return {Verdict::local, KernelPath::kNeighbours, arrival.sender_of(claim->subject).id,
            adds_entry ? std::optional(claim->sender) : std::nullopt};
}

/// The reverse-path check of RFC 3704: an answer must go back where the packet came from. Only an
/// endpoint's bindings or an exception can vouch for another twin. Null if the check fails.
const Route* reverse_route(const Arrival& arrival, policy::EndpointId sender) {
    const Route* route = arrival.tables.fib->find(arrival.frame.source(), arrival.from.table);
    if (route == nullptr || route->type != Route::Type::unicast || route->hops.empty())
        return nullptr;
    bool leads_back = false;
    for (const NextHop& hop : route->hops) {
        const Interface* way = arrival.tables.interface(hop.interface);
        if (way == nullptr || !may_leave_by(*way, arrival.rules, arrival.network(), sender))
            return nullptr;
        leads_back |= way == &arrival.from;
    }
    const auto is_bound = [](const policy::Endpoint& endpoint) {
        return !endpoint.ports.empty() || !endpoint.vlans.empty();
    };
    return leads_back || is_excepted(arrival) ||
                   (sender != policy::kNoEndpoint &&
                    is_bound(arrival.rules.policy().endpoint(sender)))
               ? route
               : nullptr;
}

/// The removal of a part must not let any host on the link use its addresses. No grant gives out
/// those that every host uses.
bool uses_vacant_address(const Arrival& arrival) {
    const wire::IpAddress source = arrival.frame.source();
    return !arrival.rules.monitors && !is_unspecified(source) && !source.is_ipv6_link_local() &&
           arrival.rules.policy().is_vacant(source, arrival.network()) && !is_excepted(arrival);
}

LocalDelivery check_reverse_path(const Arrival& arrival, const Sender& sender) {
    const wire::Frame& frame = arrival.frame;
    const wire::IpAddress source = frame.source();
    if (uses_vacant_address(arrival)) return {Verdict::unknown_source};
    if (is_link_control(frame, arrival.size))
        return {Verdict::local, KernelPath::kNeighbours, sender.id};
    const auto control = control_packet_of(frame, arrival.size);
    const bool is_routing = control && control->protocol <= wire::ControlProtocol::ospf;
    LocalDelivery delivery{Verdict::local, is_routing ? KernelPath::kRouting : KernelPath::kOther,
                           sender.id};
    // These are answered on their own link, whatever the routes say.
    if (is_unspecified(source))
        return control && control->protocol == wire::ControlProtocol::dhcp ? delivery
                                                                           : LocalDelivery{};
    if (source.is_ipv6_link_local() || (is_routing && frame.destination().is_multicast() &&
                                        control->protocol == wire::ControlProtocol::ospf)) {
        delivery.neighbour = source;
        return delivery;
    }
    const Route* route = reverse_route(arrival, sender.endpoint);
    if (route == nullptr) return {};
    if (!route->hops.front().gateway) delivery.neighbour = source;
    return delivery;
}

LocalDelivery check_ip(const Arrival& arrival) {
    const wire::Frame& frame = arrival.frame;
    const Octets packet(frame.ip(), ip_length_of(frame));
    const wire::IpAddress source = frame.source();
    if ((frame.ipv6 && (source.is_v4() || frame.destination().is_v4())) ||
        (is_martian(source, frame.ipv6) && !is_unspecified(source)))
        return {};
    const Sender sender = arrival.sender_of(source);
    if (sender.is_spoofed) return {Verdict::spoofed_source};
    if ((frame.ipv6 ? has_ipv6_source_route : has_ipv4_source_route)(packet) ||
        !may_reach_destination(arrival))
        return {};
    const wire::UpperLayer upper = wire::upper_layer_of(packet, frame.ipv6);
    if (upper.where == wire::UpperLayer::Where::cut_off) return {};
    if (upper.where == wire::UpperLayer::Where::found &&
        upper.protocol == (frame.ipv6 ? int{IPPROTO_ICMPV6} : int{IPPROTO_ICMP})) {
        if (!is_harmless_icmp(arrival, upper.bytes)) return {};
        if (frame.ipv6 && upper.bytes[0] >= ND_ROUTER_SOLICIT &&
            upper.bytes[0] <= ND_NEIGHBOR_ADVERT) {
            // RFC 6980: options in a later fragment would escape the check.
            return has_plain_header(frame, upper) ? check_neighbour_discovery(arrival, upper.bytes)
                                                  : LocalDelivery{};
        }
    }
    return check_reverse_path(arrival, sender);
}

}  // namespace

LocalDelivery check_local_delivery(const RouteTables& tables, const datapath::Ruleset& rules,
                                   const Interface& from, const wire::Frame& frame,
                                   std::size_t size) {
    if (frame.kind == wire::Frame::Kind::not_ip)
        return check_link_protocol({tables, rules, from, frame, size});
    return check_ip({tables, rules, from, frame, frame.ip_offset + ip_length_of(frame)});
}

LocalDelivery check_local_delivery(const RouteTables& tables, const datapath::Ruleset& rules,
                                   const Interface* from, const datapath::Packet& packet) {
    // A frame in a listed VNI is of another network than the twin that its outer header names.
    if (from == nullptr || packet.network() != rules.network_of_vlan(from->vlan)) return {};
    return check_local_delivery(tables, rules, *from, packet.frame, packet.size);
}

}  // namespace rocegate::forward
