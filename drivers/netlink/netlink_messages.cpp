#include "drivers/netlink/netlink_messages.hpp"

#include <libmnl/libmnl.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include <array>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstring>
#include <span>

#include "wire/headers.hpp"

namespace rocegate::drivers::netlink {

namespace {

using Bytes = std::span<const std::uint8_t>;

constexpr unsigned kMappedBits = 96;

/// A message's attributes by their type.
class Attributes {
public:
    explicit Attributes(Bytes bytes) {
        const auto keep = [](const nlattr* attribute, void* self) -> int {
            auto& all = static_cast<Attributes*>(self)->all_;
            if (mnl_attr_get_type(attribute) < all.size()) {
                all[mnl_attr_get_type(attribute)] = {
                    static_cast<const std::uint8_t*>(mnl_attr_get_payload(attribute)),
                    mnl_attr_get_payload_len(attribute)};
            }
            return MNL_CB_OK;
        };
        mnl_attr_parse_payload(bytes.data(), bytes.size(), keep, this);
    }

    Bytes operator[](unsigned type) const { return all_.at(type); }
    bool has(unsigned type) const { return !all_.at(type).empty(); }
    template <typename T>
    T get(unsigned type, T otherwise = {}) const {
        return all_.at(type).size() == sizeof(T) ? wire::load_raw<T>(all_[type].data()) : otherwise;
    }
    std::string text(unsigned type) const {
        const auto* characters = reinterpret_cast<const char*>(all_.at(type).data());
        return has(type) ? std::string(characters, strnlen(characters, all_[type].size())) : "";
    }

private:
    std::array<Bytes, 48> all_;
};

std::optional<wire::IpAddress> address_in(Bytes bytes) {
    if (bytes.size() == 4) return wire::IpAddress::from_v4(bytes.data());
    if (bytes.size() != 16) return std::nullopt;
    // Here a mapped address would be taken for the IPv4 one.
    const auto address = wire::IpAddress::from_v6(bytes.data());
    return address.is_v4() ? std::nullopt : std::optional(address);
}

/// `length` is as Linux counts it, which for IPv4 is from the start of the 32 bits.
std::optional<wire::Prefix> prefix_of(const std::optional<wire::IpAddress>& address,
                                      unsigned length) {
    if (!address) return std::nullopt;
    const wire::Prefix prefix{*address, length + (address->is_v4() ? kMappedBits : 0)};
    return prefix.length <= 128 ? std::optional(prefix) : std::nullopt;
}

void read_body(const ifinfomsg& head, const Attributes& attributes, Message& message) {
    if (head.ifi_family != AF_UNSPEC) return;
    Link link{head.ifi_index,
              attributes.text(IFLA_IFNAME),
              attributes.get<wire::Mac>(IFLA_ADDRESS),
              attributes.get<std::uint32_t>(IFLA_MTU),
              (head.ifi_flags & IFF_UP) != 0,
              attributes.get<std::uint8_t>(IFLA_CARRIER) != 0,
              attributes.get<int>(IFLA_MASTER)};
    const Attributes info(attributes[IFLA_LINKINFO]);
    const Attributes data(info[IFLA_INFO_DATA]);
    if (info.text(IFLA_INFO_KIND) == "vrf")
        link.vrf_table = data.get<std::uint32_t>(IFLA_VRF_TABLE);
    // For these two kinds the link is a peer.
    const std::string kind = info.text(IFLA_INFO_KIND);
    if (kind != "veth" && kind != "netkit" && !attributes.has(IFLA_LINK_NETNSID))
        link.lower = attributes.get<int>(IFLA_LINK);
    if (kind == "vlan" && link.lower != 0 &&
        data.get<wire::Be16>(IFLA_VLAN_PROTOCOL).get() == wire::kEtherVlan)
        link.vlan = data.get<std::uint16_t>(IFLA_VLAN_ID);
    message.subject = std::move(link);
}

void read_body(const ifaddrmsg& head, const Attributes& attributes, Message& message) {
    // On a point-to-point link, IFA_ADDRESS is the peer's.
    const auto address =
        address_in(attributes[attributes.has(IFA_LOCAL) ? IFA_LOCAL : IFA_ADDRESS]);
    const auto prefix = prefix_of(address, head.ifa_prefixlen);
    if (!prefix) return;
    const auto flags = attributes.get<std::uint32_t>(IFA_FLAGS, head.ifa_flags);
    message.subject =
        Address{static_cast<int>(head.ifa_index), *prefix,
                (flags & (IFA_F_PERMANENT | IFA_F_STABLE_PRIVACY)) == IFA_F_PERMANENT &&
                    address_in(attributes[IFA_ADDRESS]) == address};
}

void add_hop(Route& route, NextHop hop, unsigned flags, const Attributes& attributes) {
    route.is_dead &= (flags & RTNH_F_DEAD) != 0;
    if ((flags & RTNH_F_DEAD) != 0 || attributes.has(RTA_ENCAP) || hop.interface == 0) return;
    // RTA_VIA is a gateway of the other family, as with unnumbered BGP.
    const Bytes gateway = attributes[RTA_VIA].size() > sizeof(rtvia)
                              ? attributes[RTA_VIA].subspan(sizeof(rtvia))
                              : attributes[RTA_GATEWAY];
    hop.gateway = address_in(gateway);
    if (hop.gateway || gateway.empty()) route.hops.push_back(hop);
}

Route::Type type_of(unsigned type) {
    switch (type) {
    case RTN_UNICAST: return Route::Type::unicast;
    case RTN_LOCAL:
    case RTN_BROADCAST:
    case RTN_ANYCAST: return Route::Type::local;
    case RTN_UNREACHABLE:
    case RTN_PROHIBIT: return Route::Type::unreachable;
    default: return Route::Type::blackhole;
    }
}

std::size_t hash_other_attributes(const rtmsg& head, const Attributes& attributes) {
    std::string all{static_cast<char>(head.rtm_protocol), static_cast<char>(head.rtm_scope),
                    static_cast<char>(head.rtm_type),
                    static_cast<char>(head.rtm_flags & RTNH_F_ONLINK)};
    for (const unsigned type : {RTA_PREFSRC, RTA_METRICS, RTA_FLOW, RTA_ENCAP})
        all.append(attributes[type].begin(), attributes[type].end()).push_back('/');
    return std::hash<std::string>()(all);
}

void read_body(const rtmsg& head, const Attributes& attributes, Message& message) {
    constexpr std::array<std::uint8_t, 16> kZeros{};
    const bool ipv4 = head.rtm_family == AF_INET;
    const auto table = attributes.get<std::uint32_t>(RTA_TABLE, head.rtm_table);
    const auto address = address_in(attributes.has(RTA_DST) ? attributes[RTA_DST]
                                                            : Bytes(kZeros).first(ipv4 ? 4 : 16));
    const auto prefix = prefix_of(address, head.rtm_dst_len);
    if ((!ipv4 && head.rtm_family != AF_INET6) || head.rtm_src_len != 0 || head.rtm_tos != 0 ||
        (head.rtm_flags & RTM_F_CLONED) != 0 || !prefix || address->is_ipv6_link_local() ||
        address->is_multicast()) {
        return;
    }
    Route route{*prefix, type_of(head.rtm_type), table == RT_TABLE_LOCAL,
                attributes.get<std::uint32_t>(RTA_PRIORITY),
                Attributes(attributes[RTA_METRICS]).get<std::uint32_t>(RTAX_MTU)};
    if (table != RT_TABLE_MAIN && table != RT_TABLE_LOCAL) route.table = table;
    route.nexthop_id = attributes.get<std::uint32_t>(RTA_NH_ID);
    route.other_attributes = hash_other_attributes(head, attributes);
    route.is_dead = route.type == Route::Type::unicast;  // until a live next hop is found
    if (!attributes.has(RTA_MULTIPATH))
        add_hop(route, {attributes.get<int>(RTA_OIF)}, head.rtm_flags, attributes);
    for (Bytes rest = attributes[RTA_MULTIPATH]; rest.size() >= sizeof(rtnexthop);) {
        const auto hop = wire::load_raw<rtnexthop>(rest.data());
        if (hop.rtnh_len < sizeof hop || hop.rtnh_len > rest.size()) break;
        add_hop(route, {hop.rtnh_ifindex, {}, static_cast<std::uint16_t>(hop.rtnh_hops + 1)},
                hop.rtnh_flags, Attributes(rest.first(hop.rtnh_len).subspan(sizeof hop)));
        rest = rest.subspan(std::min<std::size_t>(RTNH_ALIGN(hop.rtnh_len), rest.size()));
    }
    message.subject = std::move(route);
}

void read_body(const ndmsg& head, const Attributes& attributes, Message& message) {
    constexpr unsigned kUsable =
        NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP;
    const auto address = address_in(attributes[NDA_DST]);
    if ((head.ndm_family != AF_INET && head.ndm_family != AF_INET6) || !address ||
        address->is_multicast() || (head.ndm_flags & NTF_PROXY) != 0) {
        return;
    }
    Neighbour neighbour{head.ndm_ifindex, *address, {}, head.ndm_state};
    if ((head.ndm_state & kUsable) != 0 && attributes[NDA_LLADDR].size() == sizeof(wire::Mac))
        neighbour.mac = attributes.get<wire::Mac>(NDA_LLADDR);
    message.subject = neighbour;
}

void read_body(const ndtmsg&, const Attributes& attributes, Message& message) {
    if (attributes.has(NDTA_THRESH3))
        message.subject = NeighbourTable{attributes.get<std::uint32_t>(NDTA_THRESH3)};
}

/// The kernel's netconfmsg, with its padding.
struct NetconfHead {
    std::array<std::uint8_t, NLMSG_ALIGN(sizeof(netconfmsg))> bytes;
};

void read_body(const NetconfHead&, const Attributes& attributes, Message& message) {
    if (attributes.has(NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN)) message.subject = RoutesInvalidated{};
}

template <typename Head>
Message read_message(const nlmsghdr& header, bool is_deletion) {
    Message message{{}, is_deletion, (header.nlmsg_flags & NLM_F_REPLACE) != 0};
    const Bytes payload(static_cast<const std::uint8_t*>(mnl_nlmsg_get_payload(&header)),
                        mnl_nlmsg_get_payload_len(&header));
    if (payload.size() < sizeof(Head)) return message;
    read_body(wire::load_raw<Head>(payload.data()), Attributes(payload.subspan(sizeof(Head))),
              message);
    return message;
}

/// The last message of an answer has 0, or an errno with a minus sign.
int errno_in(const nlmsghdr& header) {
    if (mnl_nlmsg_get_payload_len(&header) < sizeof(int)) return EBADMSG;
    const auto code = wire::load_raw<int>(mnl_nlmsg_get_payload(&header));
    return code > 0 || code == INT_MIN ? EBADMSG : -code;
}

Message parse_message(const nlmsghdr& header) {
    switch (const unsigned type = header.nlmsg_type) {
    case RTM_NEWLINK:
    case RTM_DELLINK: return read_message<ifinfomsg>(header, type == RTM_DELLINK);
    case RTM_NEWROUTE:
    case RTM_DELROUTE: return read_message<rtmsg>(header, type == RTM_DELROUTE);
    case RTM_NEWNEIGH:
    case RTM_DELNEIGH: return read_message<ndmsg>(header, type == RTM_DELNEIGH);
    case RTM_NEWNEIGHTBL: return read_message<ndtmsg>(header, false);
    case RTM_NEWNETCONF: return read_message<NetconfHead>(header, false);
    case RTM_NEWADDR: return read_message<ifaddrmsg>(header, false);
    case RTM_DELADDR:
    case RTM_DELNEXTHOP: return {RoutesInvalidated{}};
    default: return {};
    }
}

}  // namespace

std::string_view Neighbour::state_name() const {
    constexpr std::array kNames{"incomplete", "reachable", "stale", "delay",
                                "probe",      "failed",    "noarp", "permanent"};
    const auto bit = static_cast<std::size_t>(std::countr_zero(state));
    return bit < kNames.size() ? kNames.at(bit) : "none";
}

bool Neighbour::is_stale() const {
    return state == NUD_STALE;
}

bool Neighbour::is_static() const {
    return (state & (NUD_PERMANENT | NUD_NOARP)) != 0;
}

bool Neighbour::has_failed() const {
    return state == NUD_FAILED;
}

// mnl_cb_run() would stop at a dump that a change has interrupted, which the caller can bear.
std::optional<int> parse_datagram(std::span<const char> datagram,
                                  absl::FunctionRef<void(Message&&)> take) {
    // mnl_nlmsg_ok() takes a length above 2 GiB for a negative one, and accepts it.
    while (datagram.size() >= sizeof(nlmsghdr)) {
        const auto& header = *reinterpret_cast<const nlmsghdr*>(datagram.data());
        if (header.nlmsg_len < sizeof header || header.nlmsg_len > datagram.size()) break;
        if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR)
            return errno_in(header);
        take(parse_message(header));
        datagram =
            datagram.subspan(std::min<std::size_t>(NLMSG_ALIGN(header.nlmsg_len), datagram.size()));
    }
    return std::nullopt;
}

}  // namespace rocegate::drivers::netlink
