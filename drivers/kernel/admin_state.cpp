#include "drivers/kernel/admin_state.hpp"

#include <fmt/core.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/descriptor.hpp"
#include "drivers/netlink/netlink.hpp"

namespace rocegate::drivers {

namespace {

/// No two interfaces may have the same alternative name. Returns whether anything has changed.
bool set_mark(int interface, bool was_up, bool is_present) {
    try {
        return netlink::Socket().set_alternative_name(
            interface, fmt::format("rocegate-found-{}-{}", was_up ? "up" : "down", interface),
            is_present);
    } catch (const std::system_error&) {
        return false;
    }
}

}  // namespace

void AdminState::adopt(int interface) {
    leaves_marks_ = true;
    for (const bool was_up : {false, true}) {
        if (!set_mark(interface, was_up, false)) continue;
        set_mark(interface, was_up, true);
        was_up_ = was_up;
    }
}

bool AdminState::set(int interface, bool is_up) try {
    const Descriptor any(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "a socket");
    ifreq request{.ifr_ifru = {.ifru_ivalue = interface}};
    if (ioctl(any.get(), SIOCGIFNAME, &request) != 0 ||
        ioctl(any.get(), SIOCGIFFLAGS, &request) != 0)
        return false;
    if (((request.ifr_flags & IFF_UP) != 0) != is_up) {
        if (!was_up_ && leaves_marks_) set_mark(interface, !is_up, true);
        was_up_ = was_up_.value_or(!is_up);
        request.ifr_flags = static_cast<short>(request.ifr_flags ^ IFF_UP);
        if (ioctl(any.get(), SIOCSIFFLAGS, &request) != 0) return false;
    }
    if (was_up_ == is_up) keep(interface);
    return true;
} catch (const std::system_error&) {
    return false;
}

void AdminState::restore(int interface) {
    if (was_up_) set(interface, *was_up_);
}

void AdminState::keep(int interface) {
    if (was_up_ && leaves_marks_) set_mark(interface, *was_up_, false);
    was_up_.reset();
}

}  // namespace rocegate::drivers
