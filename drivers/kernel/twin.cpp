#include "drivers/kernel/twin.hpp"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/kernel/interface.hpp"
#include "drivers/netlink/netlink.hpp"

namespace rocegate::drivers {

namespace {

Descriptor open_tap(const std::string& name) {
    try {
        Descriptor tap(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC), "/dev/net/tun");
        ifreq request{};
        name.copy(request.ifr_name, IFNAMSIZ - 1);
        request.ifr_flags = IFF_TAP | IFF_NO_PI;
        if (ioctl(tap.get(), TUNSETIFF, &request) != 0)
            throw std::system_error(errno, std::generic_category());
        return tap;
    } catch (const std::system_error& error) {
        const bool is_taken =
            if_nametoindex(name.c_str()) != 0 && error.code() != std::errc::operation_not_permitted;
        throw InputError("cannot make the interface {}: {}; {}", quote(name), error.what(),
                         is_taken
                             ? "another gateway or device has that name; rename that, or the port"
                             : "--forwarding route needs CAP_NET_ADMIN and /dev/net/tun");
    }
}

bool was_made_beforehand(const Descriptor& tap) {
    ifreq request{};
    return ioctl(tap.get(), TUNGETIFF, &request) == 0 && (request.ifr_flags & IFF_PERSIST) != 0;
}

/// Linux gives each interface a link-local address that is made from its MAC.
bool is_the_operators(const netlink::Address& each) {
    const auto bytes = each.prefix.address.bytes();
    return each.is_plain &&
           !(each.prefix.address.is_ipv6_link_local() && bytes[11] == 0xff && bytes[12] == 0xfe);
}

/// By name.
std::map<std::string, int> links_without_master(netlink::Socket& kernel) {
    std::map<std::string, int> indices;
    kernel.dump_links([&](netlink::Message&& message) {
        const auto* link = std::get_if<netlink::Link>(&message.subject);
        if (link != nullptr && link->master == 0) indices[link->name] = link->index;
    });
    return indices;
}

bool has_operators_address(netlink::Socket& kernel, int interface) {
    return std::ranges::any_of(kernel.addresses(), [&](const netlink::Address& each) {
        return each.interface == interface && is_the_operators(each);
    });
}

}  // namespace

std::string Twin::name_for(const std::string& port_name) {
    constexpr std::size_t kLongest = IFNAMSIZ - 1 - kPrefix.size();
    const auto is_plain = [](char each) {
        return each > ' ' && each < 0x7f && each != '/' && each != ':' && each != '%';
    };
    if (port_name.size() > kLongest || !std::ranges::all_of(port_name, is_plain)) {
        throw InputError(
            "port {} needs a name for its twin, of at most {} characters and without spaces, "
            "slashes, colons or percent signs; give the port as NAME=DEV",
            quote(port_name), kLongest);
    }
    return std::string(kPrefix) + port_name;
}

std::map<std::string, std::vector<wire::Prefix>> Twin::addresses_of(
    const std::vector<std::string>& port_names) {
    netlink::Socket kernel;
    const auto indices = links_without_master(kernel);
    std::map<int, std::string> ports;
    for (const std::string& port : port_names) {
        if (const auto twin = indices.find(name_for(port)); twin != indices.end())
            ports[twin->second] = port;
    }
    std::map<std::string, std::vector<wire::Prefix>> all;
    for (const netlink::Address& each : kernel.addresses()) {
        if (ports.contains(each.interface) && is_the_operators(each))
            all[ports[each.interface]].push_back(each.prefix);
    }
    return all;
}

void Twin::restore_addresses(const std::string& port_name,
                             const std::vector<wire::Prefix>& addresses) {
    netlink::Socket kernel;
    const int twin = links_without_master(kernel)[name_for(port_name)];
    if (twin == 0 || has_operators_address(kernel, twin)) return;
    // IPv4 goes first, in its old order, so that it comes back even if IPv6 is now off.
    for (const wire::Prefix& each : addresses) kernel.add_address(twin, each);
}

Twin::Twin(const Settings& settings) : tap_(open_tap(name_for(settings.port_name))) {
    index_ = static_cast<int>(if_nametoindex(name_for(settings.port_name).c_str()));
    try {
        netlink::Socket kernel;
        if (was_made_beforehand(tap_)) {
            admin_state_.adopt(index_);
            admin_state_.set(index_, true);
        } else {
            kernel.set_link(index_, {.mac = settings.mac, .mtu = settings.mtu});
        }
        kernel.set_link(index_, {.is_up = true});
    } catch (const std::system_error& error) {
        throw InputError("the twin of port {}: {}", quote(settings.port_name), error.what());
    }
}

/// Linux takes the routes and the IPv6 addresses from an interface that goes down, and keeping
/// those is the reason to make a twin beforehand. So one that has addresses stays up.
Twin::~Twin() {
    if (!was_made_beforehand(tap_)) return;
    try {
        netlink::Socket kernel;
        if (has_operators_address(kernel, index_)) admin_state_.keep(index_);
        admin_state_.restore(index_);
    } catch (const std::system_error& error) {
        spdlog::warn("a twin stays up: {}", error.what());
    }
}

void Twin::change_mtu(std::uint32_t from, std::uint32_t to) const {
    ifreq request{};
    if (ioctl(tap_.get(), TUNGETIFF, &request) != 0 || was_made_beforehand(tap_) ||
        mtu_of_interface(request.ifr_name) != from)
        return;
    netlink::Socket().set_link(index_, {.mtu = to});
}

bool Twin::is_gone() const {
    ifreq request{};
    return ioctl(tap_.get(), TUNGETIFF, &request) != 0;
}

void Twin::set_carrier(bool is_up) const {
    const int carrier = is_up ? 1 : 0;
    ioctl(tap_.get(), TUNSETCARRIER, &carrier);
}

void Twin::give(std::span<const std::uint8_t> frame) const {
    [[maybe_unused]] const ssize_t written = write(tap_.get(), frame.data(), frame.size());
}

std::optional<std::size_t> Twin::take(std::span<std::uint8_t> buffer) const {
    const ssize_t size = read(tap_.get(), buffer.data(), buffer.size());
    return size > 0 ? std::optional(static_cast<std::size_t>(size)) : std::nullopt;
}

}  // namespace rocegate::drivers
