#include "drivers/verbs/devices.hpp"

#include <infiniband/verbs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <map>
#include <memory>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace rocegate::drivers {

namespace {

using DeviceList = std::unique_ptr<ibv_device*, void (*)(ibv_device**)>;

DeviceList list_devices() {
    DeviceList list(ibv_get_device_list(nullptr), &ibv_free_device_list);
    if (!list || *list == nullptr) throw InputError("this host has no RDMA device");
    return list;
}

void describe_interface(unsigned index, RoceInterface& found) {
    ifreq request{};
    if (if_indextoname(index, request.ifr_name) == nullptr) return;
    found.interface = request.ifr_name;
    const Descriptor any_socket(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");
    if (ioctl(any_socket.get(), SIOCGIFHWADDR, &request) == 0) {
        found.mac = wire::load_raw<wire::Mac>(request.ifr_hwaddr.sa_data);
    }
}

void add_port(ibv_context* context, std::uint8_t port, std::vector<RoceInterface>& all) {
    ibv_port_attr attributes{};
    if (ibv_query_port(context, port, &attributes) != 0) return;
    RoceInterface common{.device = ibv_get_device_name(context->device),
                         .port = port,
                         .guid = {be64toh(ibv_get_device_guid(context->device))}};
    for (int index = 0; index < attributes.pkey_tbl_len; ++index) {
        __be16 key = 0;
        if (ibv_query_pkey(context, port, index, &key) == 0 &&
            wire::PKey(be16toh(key)).is_valid()) {
            common.pkeys.emplace_back(be16toh(key));
        }
    }
    std::map<unsigned, std::vector<wire::IpAddress>> by_interface;
    for (int index = 0; index < attributes.gid_tbl_len; ++index) {
        ibv_gid_entry entry{};
        if (ibv_query_gid_ex(context, port, index, &entry, 0) == 0 &&
            entry.gid_type == IBV_GID_TYPE_ROCE_V2) {
            by_interface[entry.ndev_ifindex].push_back(wire::IpAddress::from_v6(entry.gid.raw));
        }
    }
    for (const auto& [index, addresses] : by_interface) {
        RoceInterface& found = all.emplace_back(common);
        found.addresses = addresses;
        describe_interface(index, found);
    }
}

}  // namespace

void require_rdma_device() {
    list_devices();
}

std::vector<RoceInterface> list_roce_interfaces() {
    std::vector<RoceInterface> all;
    const DeviceList list = list_devices();
    for (ibv_device** device = list.get(); *device != nullptr; ++device) {
        const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(ibv_open_device(*device),
                                                                          &ibv_close_device);
        ibv_device_attr attributes{};
        if (!context || ibv_query_device(context.get(), &attributes) != 0) {
            throw InputError("cannot open {}: {}", ibv_get_device_name(*device),
                             std::strerror(errno));
        }
        for (unsigned port = 1; port <= attributes.phys_port_cnt; ++port) {
            add_port(context.get(), static_cast<std::uint8_t>(port), all);
        }
    }
    return all;
}

}  // namespace rocegate::drivers
