#include "runtime/port_changes.hpp"

#include <net/if.h>
#include <spdlog/spdlog.h>

#include "base/error.hpp"
#include "base/periodic.hpp"
#include "base/text.hpp"
#include "control/table_commands.hpp"
#include "runtime/forwarding.hpp"
#include "runtime/queue_plan.hpp"

namespace rocegate::runtime {

namespace {

using State = PortTable::Entry::State;

constexpr Duration kUpkeepInterval = std::chrono::milliseconds(50);
/// After a device that is there has failed to open.
constexpr Duration kRetryInterval = std::chrono::milliseconds(500);

/// Whoever is making an interface may still rename it or move it, which needs it down.
constexpr Duration kMakersTurn = std::chrono::milliseconds(500);

/// The interface that a port waits for, if it may be one. One that is there is opened or refused.
std::vector<std::string> absent_interface_of(const AddedPort& port) {
    const std::string name = port.device.substr(0, port.device.find(','));
    if (name.size() >= IF_NAMESIZE || name.starts_with("net_") ||
        name.find(':') != std::string::npos || if_nametoindex(name.c_str()) != 0)
        return {};
    return {name};
}

/// An error about a port begins with its device, which the log need not repeat beside its name.
std::string without_subject(const std::string& error) {
    const std::size_t end = error.find("\": ");
    return error.starts_with("port \"") && end != std::string::npos ? error.substr(end + 3) : error;
}

bool can_come_and_go(const drivers::PortSpec& spec) {
    return uses_driver(spec, "af_packet") || uses_driver(spec, "vhost") ||
           !spec.representor.empty();
}

}  // namespace

PortChanges::PortChanges(Parts parts)
    : parts_(std::move(parts)),
      entries_(parts_.ports.entries),
      next_worker_(static_cast<unsigned>(parts_.ports.names().size())),
      retries_(entries_.size()) {}

std::vector<AddedPort> PortChanges::restore(const std::vector<AddedPort>& added,
                                            const std::vector<std::string>& names) {
    std::vector<AddedPort> unusable;
    for (const AddedPort& port : added) {
        try {
            refuse_added_port(parts_.options, parts_.is_in_group, port);
            if (const auto other = find(port.name)) {
                throw InputError("--port gives that name to {}",
                                 quote(entries_[*other].spec.given));
            }
            // With its old number, its connections need not be saved again.
            const auto old =
                static_cast<PortIndex>(std::ranges::find(names, port.name) - names.begin());
            const bool is_free = old < kAbsentPort && !entries_[old].is_present();
            occupy(is_free ? old : choose_number(port.name), port);
        } catch (const InputError& error) {
            spdlog::warn("port {} of the saved state is left out: {}", quote(port.name),
                         without_subject(error.what()));
            unusable.push_back(port);
        }
    }
    if (unusable.size() == added.size()) return unusable;
    parts_.bind_policy();
    keep_up();
    return unusable;
}

void PortChanges::start() {
    const std::lock_guard lock(mutex_);
    is_running_ = true;
    thread_ = periodically("ports", kUpkeepInterval, [this] { keep_up(); });
}

void PortChanges::stop() {
    thread_ = {};
    const std::lock_guard lock(mutex_);
    is_running_ = false;
}

void PortChanges::require_changeable() const {
    refuse_port_changes(parts_.options, parts_.is_in_group);
    if (!is_running_) throw InputError("the gateway is starting or stopping; try again");
}

std::optional<PortIndex> PortChanges::find(const std::string& name) const {
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.is_present() && entry.name == name; });
    if (found == entries_.end()) return std::nullopt;
    return static_cast<PortIndex>(found - entries_.begin());
}

/// A port that comes back gets its number again, and so its connections can be told of their end.
/// Any other takes the number that has been free for longest.
PortIndex PortChanges::choose_number(const std::string& name) const {
    const auto best = std::min_element(
        entries_.begin(), entries_.begin() + kAbsentPort, [&](const Entry& a, const Entry& b) {
            return std::tuple(a.is_present(), a.name != name, a.removed_at) <
                   std::tuple(b.is_present(), b.name != name, b.removed_at);
        });
    if (best->is_present()) throw InputError("the gateway has its limit of {} ports", kAbsentPort);
    return static_cast<PortIndex>(best - entries_.begin());
}

std::string PortChanges::add(AddedPort port) {
    const std::lock_guard lock(mutex_);
    require_changeable();
    if (port.name.empty()) port.name = parse_port(port.device, 0, parts_.options.ports).name;
    refuse_added_port(parts_.options, parts_.is_in_group, port);
    if (find(port.name)) throw InputError("there is a port named {} already", quote(port.name));
    const PortIndex number = choose_number(port.name);
    auto device = open_added(number, port);
    occupy(number, port);
    try {
        parts_.bind_policy();
        wire(number, std::move(device));
    } catch (const InputError&) {
        vacate(number);
        throw;
    }
    return port.name;
}

bool PortChanges::remove(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const auto port = find(name);
    if (!port) return false;
    require_changeable();
    if (entries_[*port].state == State::wired) {
        if (!can_come_and_go(entries_[*port].spec)) {
            throw InputError(
                "port {} is no kernel interface, vhost-user port or representor, so it stays until "
                "the gateway stops",
                quote(name));
        }
        if (const drivers::Port* device = entries_[*port].slot.device();
            device != nullptr && parts_.options.ports.is_in_line) {
            for (const std::string& interface : device->interface_names())
                parts_.devices.quarantine().abandon(interface);
        }
        unwire(*port);
    }
    for (const std::string& interface : retries_[*port].awaited)
        parts_.devices.quarantine().abandon(interface);
    vacate(*port);
    return true;
}

void PortChanges::occupy(PortIndex port, const AddedPort& added) {
    Entry& entry = entries_[port];
    // The last port's connections must not have their DREQs sent to this one's hosts.
    if (entry.name != added.name && !entry.name.empty()) {
        conntrack::ConnectionId next = 0;
        while (!parts_.control.call(
            [&](auto& core) { return control::forget_port(core, port, next); }))
            continue;
    }
    const std::lock_guard lock(parts_.ports.mutex);
    entry.state = State::waiting;
    entry.name = added.name;
    entry.added = added;
    entry.spec = {};
    entry.capabilities = {};
    entry.earlier_losses = {};
    entry.totals_before = {};
    entry.sent_before = 0;
    for (const Worker& worker : parts_.workers) {
        entry.totals_before.add(worker.counters().ports[port]);
        entry.sent_before += worker.counters().ports[port].sent.get();
    }
    retries_[port] = {};
}

void PortChanges::vacate(PortIndex port) {
    {
        const std::lock_guard lock(parts_.ports.mutex);
        entries_[port].state = State::free;
        entries_[port].problem.clear();
        entries_[port].removed_at = steady_now();
        parts_.links.reset(port);
    }
    parts_.bind_policy();
}

std::unique_ptr<drivers::Port> PortChanges::open_added(PortIndex port, const AddedPort& added) {
    drivers::PortOptions options = parts_.options.ports;
    options.af_xdp = false;  // that needs memory which only the start can set aside
    drivers::PortSpec spec = parse_port(added.device, port, options);
    spec.name = added.name;
    if (!can_come_and_go(spec)) {
        throw InputError(
            "port {}: only a kernel interface, a vhost-user port or a representor can be added{}",
            quote(added.device), driver_suggestion(spec));
    }
    if (parts_.options.forwarding == forward::Mode::route) refuse_twin_as_port(spec);
    for (const Entry& other : entries_) {
        if (other.state == State::wired) refuse_clash(other.spec, spec);
    }
    return parts_.devices.open(spec);
}

/// Frames may be sent to the port as soon as the forwarder knows it, and come from it only after.
void PortChanges::wire(PortIndex port, std::unique_ptr<drivers::Port> device) {
    Entry& entry = entries_[port];
    datapath::NewPort about = describe_port(*device, port, nullptr);
    about.access = entry.added.value().access;
    about.vlans = entry.added.value().vlans;
    next_worker_ += deal_queues(port, *device, next_worker_, parts_.workers);
    try {
        parts_.forwarder.add_port(port, about);
    } catch (const InputError&) {
        for (Worker& worker : parts_.workers) worker.stop_receiving(port);
        for (Worker& worker : parts_.workers) worker.stop_sending(port);
        parts_.devices.close(std::move(device));
        throw;
    }
    set_served(port, true);
    attach(port, std::move(device));
}

/// Nothing of the port's may be left anywhere, since another may get its number.
void PortChanges::unwire(PortIndex port) {
    for (Worker& worker : parts_.workers) worker.stop_receiving(port);
    set_served(port, false);
    parts_.forwarder.remove_port(port);
    for (Worker& worker : parts_.workers) worker.stop_sending(port);
    if (auto device = detach(port)) parts_.devices.close(std::move(device));
}

void PortChanges::set_served(PortIndex port, bool is_served) {
    parts_.control.call(
        [&](const control::Controller&) { entries_[port].slot.is_served = is_served; });
}

void PortChanges::attach(PortIndex port, std::unique_ptr<drivers::Port> device) {
    Entry& entry = entries_[port];
    for (const auto& names :
         {device->interface_names(), std::exchange(retries_[port].awaited, {})}) {
        for (const std::string& name : names) parts_.devices.quarantine().release(name);
    }
    const std::lock_guard lock(parts_.ports.mutex);
    entry.state = State::wired;
    entry.spec = device->spec();
    entry.capabilities = device->capabilities();
    entry.problem.clear();
    entry.slot.attach(std::move(device));
    parts_.links.reset(port);
}

std::unique_ptr<drivers::Port> PortChanges::detach(PortIndex port) {
    Entry& entry = entries_[port];
    std::unique_lock lock(parts_.ports.mutex);
    auto device = entry.slot.detach();
    if (device) entry.earlier_losses = entry.earlier_losses + device->losses();
    // Its link is read no more, so that the log does not call it down.
    if (!entry.slot.is_served) entry.state = State::waiting;
    lock.unlock();
    parts_.rcu.synchronize();
    return device;
}

void PortChanges::keep_up() {
    for (PortIndex port = 0; port < static_cast<PortIndex>(entries_.size()); ++port) {
        // One at a time, so that a command need not wait for all of them.
        const std::lock_guard lock(mutex_);
        if (!entries_[port].is_present() || steady_now() < retries_[port].next_try) continue;
        try {
            keep_up(port);
        } catch (const std::runtime_error& error) {
            retries_[port].next_try = steady_now() + kRetryInterval;
            note_problem(port, without_subject(error.what()));
        }
    }
    const std::lock_guard lock(mutex_);
    parts_.forwarder.repair();
    try {
        watch_addresses();
    } catch (const std::system_error& error) {
        spdlog::debug("the machine's addresses are read next time: {}", error.what());
    }
}

void PortChanges::keep_up(PortIndex port) {
    Entry& entry = entries_[port];
    if (entry.state == State::waiting) {
        const bool has_waited = !entry.problem.empty();
        const AddedPort& added = entry.added.value();
        if (!has_waited) await_interfaces(port, absent_interface_of(added));
        wire(port, open_added(port, added));
        if (has_waited) spdlog::info("port {}: its device is there now", quote(entry.name));
        return;
    }
    drivers::Port* device = entry.slot.device();
    if (device != nullptr && device->has_lost_interface()) {
        await_interfaces(port, entry.spec.kernel_interfaces());
        note_problem(port, "its kernel interface was deleted");
        parts_.devices.close(detach(port));
        device = nullptr;
    }
    if (device == nullptr) return reopen(port);
    device->keep_up();
    if (parts_.options.forwarding == forward::Mode::route) {
        // The MTU of an interface that has just gone is unknown.
        const std::uint32_t mtu = mtu_of(*device);
        if (!device->has_lost_interface()) parts_.forwarder.note_mtu(port, mtu);
    }
    if (auto& due = retries_[port].bring_up_at; due && steady_now() >= *due) {
        const std::lock_guard lock(parts_.ports.mutex);
        device->bring_up();
        due.reset();
    }
}

void PortChanges::reopen(PortIndex port) {
    const Entry& entry = entries_[port];
    for (const std::string& interface : entry.spec.kernel_interfaces()) {
        if (if_nametoindex(interface.c_str()) == 0) return;
    }
    drivers::PortSpec spec = entry.spec;
    spec.brings_interface_up = false;
    auto device = parts_.devices.open(spec);
    if (device->rx_queues() != entry.capabilities.rx_queues ||
        device->tx_queues() != entry.capabilities.tx_queues) {
        await_interfaces(port, spec.kernel_interfaces());
        parts_.devices.close(std::move(device));
        throw InputError("its new interface has another number of queues");
    }
    attach(port, std::move(device));
    retries_[port].bring_up_at = steady_now() + kMakersTurn;
    spdlog::info("port {}: its kernel interface is back", quote(entry.name));
}

void PortChanges::await_interfaces(PortIndex port, std::vector<std::string> names) {
    if (!parts_.options.ports.is_in_line) return;
    for (const std::string& name : names) parts_.devices.quarantine().await(name);
    retries_[port].awaited = std::move(names);
}

void PortChanges::watch_addresses() {
    if (!parts_.options.ports.is_in_line || steady_now() < next_address_watch_) return;
    next_address_watch_ = steady_now() + kRetryInterval;
    const drivers::OwnAddresses machine;
    parts_.devices.quarantine().review(machine);
    for (std::size_t port = 0; port < entries_.size(); ++port) {
        const drivers::Port* device = entries_[port].slot.device();
        if (device == nullptr) continue;
        std::optional<std::string> address;
        for (const std::string& name : device->interface_names()) {
            if (!address) address = machine.behind(static_cast<int>(if_nametoindex(name.c_str())));
        }
        if (std::exchange(retries_[port].address, address) == address || !address) continue;
        spdlog::warn(
            "port {}: {}, where it gets no frames, and the next start will refuse the port; move "
            "the address to {}",
            quote(entries_[port].name), *address,
            parts_.options.forwarding == forward::Mode::route ? "the twin" : "another interface");
    }
}

void PortChanges::note_problem(PortIndex port, const std::string& problem) {
    const std::lock_guard lock(parts_.ports.mutex);
    if (std::exchange(entries_[port].problem, problem) != problem)
        spdlog::error("port {}: {}; the port waits for it", quote(entries_[port].name), problem);
}

}  // namespace rocegate::runtime
