#include "drivers/kernel/own_addresses.hpp"

#include <net/if.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/netlink/netlink.hpp"

namespace rocegate::drivers {

OwnAddresses::OwnAddresses() {
    netlink::Socket kernel;
    kernel.dump_links([&](netlink::Message&& message) {
        const auto* each = std::get_if<netlink::Link>(&message.subject);
        if (each == nullptr) return;
        links_[each->index] = *each;
        if (each->lower != 0) uppers_.emplace(each->lower, each->index);
        if (each->master != 0) uppers_.emplace(each->index, each->master);
    });
    const wire::Prefix ipv4_link_local = wire::Prefix::parse("169.254.0.0/16").value();
    for (const netlink::Address& each : kernel.addresses()) {
        const wire::IpAddress& address = each.prefix.address;
        if (!address.is_ipv6_link_local() && !ipv4_link_local.contains(address))
            addresses_.emplace(each.interface, address);
    }
}

std::optional<std::string> OwnAddresses::behind(int interface,
                                                std::optional<wire::IpAddress> only) const {
    const auto name_of = [&](int index) {
        return quote(link(index) != nullptr ? link(index)->name : "");
    };
    std::vector receivers{interface};
    for (std::size_t i = 0; i < receivers.size(); ++i) {
        for (auto [found, end] = addresses_.equal_range(receivers[i]); found != end; ++found) {
            if (only && found->second != *only) continue;
            return fmt::format("this machine has the address {} on {}{}", found->second.to_string(),
                               name_of(receivers[i]), i == 0 ? "" : " above " + name_of(interface));
        }
        for (auto [upper, end] = uppers_.equal_range(receivers[i]); upper != end; ++upper) {
            if (std::ranges::count(receivers, upper->second) == 0)
                receivers.push_back(upper->second);
        }
    }
    return std::nullopt;
}

const netlink::Link* OwnAddresses::link(int interface) const {
    const auto found = links_.find(interface);
    return found == links_.end() ? nullptr : &found->second;
}

void refuse_addressed_interface(const std::string& name) {
    const auto address = OwnAddresses().behind(static_cast<int>(if_nametoindex(name.c_str())));
    if (!address) return;
    throw InputError(
        "{}, which a port in line would cut off; choose another interface, or remove the address",
        *address);
}

}  // namespace rocegate::drivers
