#include "drivers/port/port.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "wire/headers.hpp"

namespace rocegate::drivers {

Port::Port(PortSpec spec, const PortNeeds& needs, IngressFilter& filter) : spec_(std::move(spec)) {
    try {
        for (const std::string& name : spec_.kernel_interfaces()) {
            KernelInterface& interface = interfaces_.emplace_back(name);
            if (needs.options.is_in_line) interface.take_from_stack(filter);
            if (name == spec_.interface && spec_.brings_interface_up) interface.bring_up();
        }
    } catch (const std::system_error& error) {
        throw InputError("port {}: {}{}", quote(spec_.given), error.what(),
                         error.code() == std::errc::operation_not_permitted
                             ? "; kernel interfaces need root, or CAP_NET_RAW and CAP_NET_ADMIN"
                             : "");
    } catch (const InputError& error) {
        throw InputError("port {}: {}", quote(spec_.given), error.what());
    }
}

void Port::start(const PortNeeds& needs, const Pool& pool) {
    pool_ = &pool;
    start_queues(needs);
    keep_up();
    if (const auto mtu = needs.options.mtu; mtu && max_frame() < *mtu + sizeof(wire::Ethernet)) {
        spdlog::warn("port {} passes frames of at most {} bytes, so --port-mtu {} has no effect",
                     quote(spec_.name), max_frame(), *mtu);
    }
}

std::uint32_t Port::max_frame() const {
    const auto mtu = spec_.interface.empty() ? std::nullopt : interfaces_.front().mtu();
    if (!mtu) return spec_.max_frame;
    const std::size_t longest = *mtu + sizeof(wire::Ethernet) + sizeof(wire::VlanTag);
    return std::min(spec_.max_frame, static_cast<std::uint32_t>(longest));
}

bool Port::is_link_up() const {
    // DPDK's drivers for kernel interfaces always say that it is up.
    if (!spec_.interface.empty()) return interfaces_.front().is_running();
    return !has_lost_interface() && is_own_link_up();
}

bool Port::set_link(bool up) {
    return spec_.interface.empty() ? set_own_link(up) : interfaces_.front().set_up(up);
}

double Port::speed() const {
    constexpr unsigned kUsualMegabits = 10'000;
    const auto kernels = interfaces_.empty() ? std::nullopt : interfaces_.front().megabits();
    return 1e6 * kernels.value_or(own_megabits().value_or(kUsualMegabits));
}

bool Port::has_lost_interface() const {
    return std::ranges::any_of(interfaces_, &KernelInterface::is_gone);
}

void Port::bring_up() {
    if (!spec_.interface.empty()) interfaces_.front().bring_up();
}

std::vector<std::string> Port::interface_names() const {
    std::vector<std::string> names = spec_.kernel_interfaces();
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (!interfaces_[i].is_gone()) names[i] = interfaces_[i].name();
    }
    return names;
}

void Port::keep_up() {
    for (KernelInterface& interface : interfaces_) interface.keep_up();
}

}  // namespace rocegate::drivers
