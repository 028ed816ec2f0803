#pragma once

#include "app/cni/attachment.hpp"
#include "app/cni/ipam.hpp"
#include "base/descriptor.hpp"
#include "drivers/netlink/netlink.hpp"

namespace rocegate::cni {

/// The veth pair between the host and the interface that CNI_NETNS and CNI_IFNAME name. Its
/// functions throw Error or std::system_error.
class Veth {
public:
    Veth();

    /// Whether the container has any interface of that name.
    bool is_name_taken() { return container_end().has_value(); }

    /// Leaves both ends down, and the host's end closed to the host's stack.
    void create(const Attachment& attachment, unsigned mtu);
    void bring_up(const Addressing& addressing);
    void check(const Attachment& attachment, const Addressing& addressing);

    /// Removes both ends, and needs no namespace.
    static void remove(const Attachment& attachment);

private:
    std::optional<drivers::netlink::Link> container_end();

    std::string name_;
    Descriptor namespace_;
    drivers::netlink::Socket container_;
};

}  // namespace rocegate::cni
