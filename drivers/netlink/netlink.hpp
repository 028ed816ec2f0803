#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <vector>

#include "drivers/netlink/netlink_messages.hpp"

struct mnl_socket;
struct nlmsghdr;

namespace rocegate::drivers::netlink {

/// An rtnetlink socket, either for requests or for the kernel's notifications. Its functions throw
/// std::system_error.
class Socket {
public:
    using Take = absl::FunctionRef<void(Message&&)>;

    Socket();

    /// Asks for news of links, their settings, addresses, routes and neighbours.
    void subscribe();
    int descriptor() const;
    /// Reads the notifications that are waiting, up to a bound. Returns false if any were lost.
    bool read_news(Take take);

    void dump_links(Take take);
    void dump_routes(Take take);
    void dump_neighbours(Take take);
    std::vector<Address> addresses();
    /// How many neighbours the smaller of the IPv4 and IPv6 tables may hold, which is gc_thresh3.
    std::uint32_t neighbour_table_size();

    /// Has the kernel resolve a neighbour, or check a stale one, as if it had a packet for it.
    /// It would turn a permanent entry into an ordinary one. Returns 0 or an errno.
    int use_neighbour(int interface, const wire::IpAddress& address);
    void delete_neighbour(int interface, const wire::IpAddress& address);

    struct LinkSettings {
        std::optional<wire::Mac> mac;
        std::optional<std::uint32_t> mtu;
        std::optional<bool> is_up;
    };
    void set_link(int interface, const LinkSettings& settings);
    /// Adds or removes one, and returns whether the kernel did so.
    bool set_alternative_name(int interface, const std::string& name, bool is_present);
    /// It can be used at once. One that is there already is no error.
    void add_address(int interface, const wire::Prefix& prefix);
    /// Without a gateway, the destination is on the link. One that is there already is no error.
    void add_route(int interface, const wire::Prefix& destination,
                   const std::optional<wire::IpAddress>& gateway);

    struct VethPeer {
        std::string name;
        wire::Mac mac;
        int network_namespace;  // a descriptor
    };
    /// Both ends are down.
    void add_veth(const std::string& name, std::uint32_t mtu, const VethPeer& peer);
    /// One that is not there is no error.
    void delete_link(const std::string& name);
    /// Has tc drop what the interface receives, after packet sockets have had their copies. That
    /// lasts as long as the interface.
    void drop_ingress(int interface);

private:
    nlmsghdr* begin(std::uint16_t type, std::uint16_t flags);
    /// Returns 0 or an errno.
    int call(const nlmsghdr* request, Take take);
    void dump(std::uint16_t type, std::size_t head_size, Take take);

    std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket_;
    std::vector<char> buffer_;
    std::uint32_t sequence_ = 0;
};

}  // namespace rocegate::drivers::netlink
