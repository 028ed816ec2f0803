#pragma once

#include <deque>
#include <mutex>

#include "drivers/port/port_set.hpp"
#include "runtime/added_port.hpp"
#include "runtime/port_slot.hpp"
#include "runtime/status.hpp"

namespace rocegate::runtime {

/// The gateway's ports by their numbers.
struct PortTable {
    struct Entry {
        enum class State : std::uint8_t {
            free,     // a removed port keeps its name until its number is needed
            waiting,  // its device has yet to appear, and neither workers nor forwarder know of it
            wired,
        };

        explicit Entry(datapath::Port::Budgets& budgets) : slot(budgets) {}
        bool is_present() const { return state != State::free; }

        PortSlot slot;
        State state = State::free;
        std::string name;
        drivers::PortSpec spec;
        std::optional<AddedPort> added;
        std::string problem;  // why it has no device
        Time removed_at = Time::min();
        /// Its status as of its latest device, without the workers' counters.
        drivers::PortCapabilities capabilities;
        drivers::PortLosses earlier_losses{};
        /// What the workers had counted under its number before it came.
        datapath::Totals totals_before;
        std::uint64_t sent_before = 0;
    };

    /// Takes the set's ports, and has room for `size` in all.
    PortTable(drivers::PortSet& devices, std::size_t size);
    ~PortTable();

    std::vector<datapath::Port*> slots();
    // These take the lock.
    std::string name_of(PortIndex port) const;
    /// By number, and empty for the free ones.
    std::vector<std::string> names() const;
    std::vector<std::string> wired_names() const;
    std::vector<AddedPort> added_ports() const;
    /// `count` adds the workers' counters for a port.
    std::vector<Status::Port> status(absl::FunctionRef<void(PortIndex, Status::Port&)> count);

    /// For the entries and the devices' control calls, which DPDK does not make thread-safe. It is
    /// never held for long, since the links must be watched. Only PortChanges writes the entries,
    /// so that may read them without.
    mutable std::mutex mutex;
    datapath::Port::Budgets budgets;
    std::deque<Entry> entries;
};

}  // namespace rocegate::runtime
