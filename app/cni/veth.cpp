#include "app/cni/veth.hpp"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <filesystem>
#include <fstream>

#include "app/cni/error.hpp"
#include "app/cni/parameters.hpp"
#include "base/text.hpp"

namespace rocegate::cni {

namespace {

namespace netlink = drivers::netlink;

constexpr const char* kOwnNamespace = "/proc/self/ns/net";

Descriptor open_namespace() {
    const std::string path = required_variable("CNI_NETNS");
    const int opened = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (opened < 0 && errno == ENOENT)
        throw Error(Code::unknown_container, "there is no namespace at {}", quote(path));
    Descriptor file(opened, "opening CNI_NETNS");
    if (ioctl(file.get(), NS_GET_NSTYPE) != CLONE_NEWNET)
        throw Error(Code::invalid_environment, "CNI_NETNS {} is no network namespace", quote(path));
    if (std::filesystem::equivalent(path, kOwnNamespace))
        throw Error(Code::invalid_environment, "CNI_NETNS {} is the host's own", quote(path));
    return file;
}

/// While it lives, the sockets and sysctls that are opened are those of another namespace.
class NamespaceScope {
public:
    explicit NamespaceScope(const Descriptor& target)
        : home_(open(kOwnNamespace, O_RDONLY | O_CLOEXEC), kOwnNamespace) {
        if (setns(target.get(), CLONE_NEWNET) != 0)
            throw std::system_error(errno, std::generic_category(), "entering CNI_NETNS");
    }
    ~NamespaceScope() {
        if (setns(home_.get(), CLONE_NEWNET) != 0) std::terminate();
    }

private:
    Descriptor home_;
};

netlink::Socket socket_in(const Descriptor& target) {
    const NamespaceScope scope(target);
    return {};
}

void set_sysctl(const char* family, const std::string& interface, const char* name, int value) {
    const auto folder = std::filesystem::path("/proc/sys/net") / family;
    if (!exists(folder)) return;  // a kernel without IPv6
    const auto path = folder / "conf" / interface / name;
    if (!(std::ofstream(path) << value << std::flush))
        throw std::system_error(errno, std::generic_category(), path.string());
}

}  // namespace

Veth::Veth()
    : name_(interface_name()), namespace_(open_namespace()), container_(socket_in(namespace_)) {}

std::optional<netlink::Link> Veth::container_end() {
    std::optional<netlink::Link> found;
    container_.dump_links([&](netlink::Message&& message) {
        const auto* link = std::get_if<netlink::Link>(&message.subject);
        if (link != nullptr && link->name == name_) found = *link;
    });
    return found;
}

void Veth::create(const Attachment& attachment, unsigned mtu) {
    netlink::Socket host;
    host.add_veth(attachment.port, mtu,
                  {name_, wire::Mac::parse(attachment.mac).value(), namespace_.get()});
    // The gateway's own filter goes with its process, and a crash leaves the interface up.
    host.drop_ingress(static_cast<int>(if_nametoindex(attachment.port.c_str())));
    set_sysctl("ipv6", attachment.port, "disable_ipv6", 1);
}

void Veth::bring_up(const Addressing& addressing) {
    const int index = container_end().value().index;
    const NamespaceScope scope(namespace_);
    // The neighbours may remember the MAC of the container that had the address before.
    set_sysctl("ipv4", name_, "arp_notify", 1);
    set_sysctl("ipv6", name_, "ndisc_notify", 1);
    for (const wire::Prefix& address : addressing.addresses) {
        if (!address.address.is_v4()) set_sysctl("ipv6", name_, "disable_ipv6", 0);
        container_.add_address(index, address);
    }
    container_.set_link(index, {.is_up = true});
    for (const auto& route : addressing.routes)
        container_.add_route(index, route.destination, route.gateway);
}

/// Routes are left out, since later plugins of the chain may move them.
void Veth::check(const Attachment& attachment, const Addressing& addressing) {
    const auto link = container_end();
    if (!link) throw Error(Code::check_failed, "the container has no interface {}", name_);
    if (link->mac.to_string() != attachment.mac) {
        throw Error(Code::check_failed, "{} has the MAC {}, but is bound to {}", name_,
                    link->mac.to_string(), attachment.mac);
    }
    if (!link->is_up || !link->has_carrier) throw Error(Code::check_failed, "{} is down", name_);
    const auto present = container_.addresses();
    for (const wire::Prefix& address : addressing.addresses) {
        if (std::ranges::none_of(present, [&](const netlink::Address& each) {
                return each.interface == link->index && each.prefix == address;
            }))
            throw Error(Code::check_failed, "{} has lost {}", name_, address.to_string());
    }
}

void Veth::remove(const Attachment& attachment) {
    netlink::Socket().delete_link(attachment.port);
}

}  // namespace rocegate::cni
