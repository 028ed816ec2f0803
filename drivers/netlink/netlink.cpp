#include "drivers/netlink/netlink.hpp"

#include <libmnl/libmnl.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <system_error>

namespace rocegate::drivers::netlink {

namespace {

constexpr std::size_t kBufferBytes = 65536;

void fail_on(int error, const char* doing) {
    if (error != 0) throw std::system_error(error, std::generic_category(), doing);
}

template <typename Head>
Head& add_head(nlmsghdr* request) {
    return *static_cast<Head*>(mnl_nlmsg_put_extra_header(request, sizeof(Head)));
}

std::uint8_t family_of(const wire::IpAddress& address) {
    return address.is_v4() ? AF_INET : AF_INET6;
}

/// As Linux counts it, which for IPv4 is from the start of the 32 bits.
std::uint8_t length_of(const wire::Prefix& prefix) {
    return static_cast<std::uint8_t>(prefix.length - (prefix.address.is_v4() ? 96 : 0));
}

void put_address(nlmsghdr* request, std::uint16_t type, const wire::IpAddress& address) {
    const auto bytes = address.bytes();
    const auto own = std::span(bytes).last(address.is_v4() ? 4 : 16);
    mnl_attr_put(request, type, own.size(), own.data());
}

}  // namespace

Socket::Socket()
    : socket_(mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC), &mnl_socket_close),
      buffer_(kBufferBytes) {
    if (!socket_ || mnl_socket_bind(socket_.get(), 0, MNL_SOCKET_AUTOPID) != 0)
        fail_on(errno, "opening a netlink socket");
}

int Socket::descriptor() const {
    return mnl_socket_get_fd(socket_.get());
}

void Socket::subscribe() {
    constexpr int kQueueBytes = 8 << 20;
    setsockopt(descriptor(), SOL_SOCKET, SO_RCVBUFFORCE, &kQueueBytes, sizeof kQueueBytes);
    for (int group :
         {RTNLGRP_LINK, RTNLGRP_NEIGH, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_IFADDR,
          RTNLGRP_IPV6_ROUTE, RTNLGRP_NEXTHOP, RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_NETCONF}) {
        if (mnl_socket_setsockopt(socket_.get(), NETLINK_ADD_MEMBERSHIP, &group, sizeof group) != 0)
            fail_on(errno, "subscribing to netlink");
    }
}

bool Socket::read_news(Take take) {
    constexpr unsigned kMostAtOnce = 65536;
    bool is_complete = true;
    for (unsigned turn = 0; turn < kMostAtOnce; ++turn) {
        const ssize_t size = recv(descriptor(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
        if (size >= 0) {
            parse_datagram(std::span(buffer_).first(size), take);
        } else if (errno == ENOBUFS) {
            is_complete = false;
        } else if (errno == EAGAIN) {
            break;
        } else if (errno != EINTR) {
            fail_on(errno, "reading from netlink");
        }
    }
    return is_complete;
}

nlmsghdr* Socket::begin(std::uint16_t type, std::uint16_t flags) {
    std::ranges::fill(std::span(buffer_).first(1024), 0);  // libmnl leaves padding as it was
    nlmsghdr* request = mnl_nlmsg_put_header(buffer_.data());
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    request->nlmsg_seq = ++sequence_;
    return request;
}

int Socket::call(const nlmsghdr* request, Take take) {
    if (mnl_socket_sendto(socket_.get(), request, request->nlmsg_len) < 0) return errno;
    while (true) {
        const ssize_t size = mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size());
        if (size < 0 && errno == EINTR) continue;
        if (size < 0) return errno;
        if (const auto result = parse_datagram(std::span(buffer_).first(size), take))
            return *result;
    }
}

void Socket::dump(std::uint16_t type, std::size_t head_size, Take take) {
    nlmsghdr* request = begin(type, NLM_F_DUMP);
    mnl_nlmsg_put_extra_header(request, head_size);
    fail_on(call(request, take), "asking netlink for the kernel's tables");
}

void Socket::dump_links(Take take) {
    dump(RTM_GETLINK, sizeof(ifinfomsg), take);
}

void Socket::dump_routes(Take take) {
    dump(RTM_GETROUTE, sizeof(rtmsg), take);
}

void Socket::dump_neighbours(Take take) {
    dump(RTM_GETNEIGH, sizeof(ndmsg), take);
}

std::vector<Address> Socket::addresses() {
    std::vector<Address> all;
    dump(RTM_GETADDR, sizeof(ifaddrmsg), [&](Message&& message) {
        if (const auto* address = std::get_if<Address>(&message.subject)) all.push_back(*address);
    });
    return all;
}

std::uint32_t Socket::neighbour_table_size() {
    std::uint32_t size = UINT32_MAX;
    dump(RTM_GETNEIGHTBL, sizeof(ndtmsg), [&](Message&& message) {
        if (const auto* table = std::get_if<NeighbourTable>(&message.subject))
            size = std::min(size, table->size);
    });
    return size;
}

int Socket::use_neighbour(int interface, const wire::IpAddress& address) {
    nlmsghdr* request = begin(RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_ACK);
    add_head<ndmsg>(request) = {
        .ndm_family = family_of(address), .ndm_ifindex = interface, .ndm_flags = NTF_USE};
    put_address(request, NDA_DST, address);
    return call(request, [](Message&&) {});
}

void Socket::delete_neighbour(int interface, const wire::IpAddress& address) {
    nlmsghdr* request = begin(RTM_DELNEIGH, NLM_F_ACK);
    add_head<ndmsg>(request) = {.ndm_family = family_of(address), .ndm_ifindex = interface};
    put_address(request, NDA_DST, address);
    call(request, [](Message&&) {});
}

bool Socket::set_alternative_name(int interface, const std::string& name, bool is_present) {
    nlmsghdr* request = begin(is_present ? RTM_NEWLINKPROP : RTM_DELLINKPROP, NLM_F_ACK);
    add_head<ifinfomsg>(request).ifi_index = interface;
    nlattr* list = mnl_attr_nest_start(request, IFLA_PROP_LIST);
    mnl_attr_put_strz(request, IFLA_ALT_IFNAME, name.c_str());
    mnl_attr_nest_end(request, list);
    return call(request, [](Message&&) {}) == 0;
}

void Socket::add_address(int interface, const wire::Prefix& prefix) {
    nlmsghdr* request = begin(RTM_NEWADDR, NLM_F_CREATE | NLM_F_ACK);
    add_head<ifaddrmsg>(request) = {
        .ifa_family = family_of(prefix.address),
        .ifa_prefixlen = length_of(prefix),
        .ifa_flags = static_cast<std::uint8_t>(prefix.address.is_v4() ? 0 : IFA_F_NODAD),
        .ifa_index = static_cast<std::uint32_t>(interface)};
    put_address(request, IFA_LOCAL, prefix.address);
    const int error = call(request, [](Message&&) {});
    if (error != EEXIST) fail_on(error, prefix.to_string().c_str());
}

void Socket::add_route(int interface, const wire::Prefix& destination,
                       const std::optional<wire::IpAddress>& gateway) {
    const std::uint8_t scope = gateway ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK;
    // Linux would put it before an IPv4 route that another interface has to the same place.
    nlmsghdr* request = begin(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_APPEND | NLM_F_ACK);
    add_head<rtmsg>(request) = {.rtm_family = family_of(destination.address),
                                .rtm_dst_len = length_of(destination),
                                .rtm_table = RT_TABLE_MAIN,
                                .rtm_protocol = RTPROT_BOOT,
                                .rtm_scope = scope,
                                .rtm_type = RTN_UNICAST};
    put_address(request, RTA_DST, destination.network().address);
    if (gateway) put_address(request, RTA_GATEWAY, *gateway);
    mnl_attr_put_u32(request, RTA_OIF, interface);
    const int error = call(request, [](Message&&) {});
    if (error != EEXIST) fail_on(error, ("adding a route to " + destination.to_string()).c_str());
}

void Socket::add_veth(const std::string& name, std::uint32_t mtu, const VethPeer& peer) {
    nlmsghdr* request = begin(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK);
    add_head<ifinfomsg>(request);
    mnl_attr_put_strz(request, IFLA_IFNAME, name.c_str());
    mnl_attr_put_u32(request, IFLA_MTU, mtu);
    nlattr* info = mnl_attr_nest_start(request, IFLA_LINKINFO);
    mnl_attr_put_strz(request, IFLA_INFO_KIND, "veth");
    nlattr* data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
    nlattr* far_end = mnl_attr_nest_start(request, VETH_INFO_PEER);
    add_head<ifinfomsg>(request);
    mnl_attr_put_strz(request, IFLA_IFNAME, peer.name.c_str());
    mnl_attr_put_u32(request, IFLA_MTU, mtu);
    mnl_attr_put(request, IFLA_ADDRESS, sizeof peer.mac, &peer.mac);
    mnl_attr_put_u32(request, IFLA_NET_NS_FD, peer.network_namespace);
    for (nlattr* nest : {far_end, data, info}) mnl_attr_nest_end(request, nest);
    fail_on(call(request, [](Message&&) {}), "making a veth pair");
}

void Socket::delete_link(const std::string& name) {
    nlmsghdr* request = begin(RTM_DELLINK, NLM_F_ACK);
    add_head<ifinfomsg>(request);
    mnl_attr_put_strz(request, IFLA_IFNAME, name.c_str());
    const int error = call(request, [](Message&&) {});
    if (error != ENODEV) fail_on(error, "deleting an interface");
}

void Socket::drop_ingress(int interface) {
    constexpr std::uint32_t kHandle = TC_H_MAJ(TC_H_INGRESS);
    nlmsghdr* request = begin(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK);
    add_head<tcmsg>(request) = {
        .tcm_ifindex = interface, .tcm_handle = kHandle, .tcm_parent = TC_H_INGRESS};
    mnl_attr_put_strz(request, TCA_KIND, "ingress");
    fail_on(call(request, [](Message&&) {}), "adding tc's ingress qdisc");

    // A classic BPF program that gives the verdict itself needs no module for actions.
    constexpr sock_filter kDrop{.code = BPF_RET | BPF_K, .k = TC_ACT_SHOT};
    request = begin(RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK);
    add_head<tcmsg>(request) = {.tcm_ifindex = interface,
                                .tcm_parent = kHandle,
                                .tcm_info = 1U << 16U | htobe16(ETH_P_ALL)};  // priority, protocol
    mnl_attr_put_strz(request, TCA_KIND, "bpf");
    nlattr* options = mnl_attr_nest_start(request, TCA_OPTIONS);
    mnl_attr_put_u16(request, TCA_BPF_OPS_LEN, 1);
    mnl_attr_put(request, TCA_BPF_OPS, sizeof kDrop, &kDrop);
    mnl_attr_put_u32(request, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
    mnl_attr_nest_end(request, options);
    fail_on(call(request, [](Message&&) {}), "adding tc's bpf filter");
}

void Socket::set_link(int interface, const LinkSettings& settings) {
    nlmsghdr* request = begin(RTM_SETLINK, NLM_F_ACK);
    auto& head = add_head<ifinfomsg>(request);
    head.ifi_index = interface;
    head.ifi_change = settings.is_up ? IFF_UP : 0;
    head.ifi_flags = settings.is_up == true ? IFF_UP : 0;
    if (settings.mac) mnl_attr_put(request, IFLA_ADDRESS, sizeof(wire::Mac), &*settings.mac);
    if (settings.mtu) mnl_attr_put_u32(request, IFLA_MTU, *settings.mtu);
    fail_on(call(request, [](Message&&) {}), "setting up an interface");
}

}  // namespace rocegate::drivers::netlink
