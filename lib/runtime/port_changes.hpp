#pragma once

#include <functional>
#include <thread>

#include "control/control_thread.hpp"
#include "runtime/link_watch.hpp"
#include "runtime/options.hpp"
#include "runtime/worker.hpp"

namespace rocegate::runtime {

/// Adds and removes the ports of a running gateway, and opens those again whose devices have come
/// back. Any management thread may call it.
class PortChanges {
public:
    struct Parts {
        const Options& options;
        drivers::PortSet& devices;
        PortTable& ports;
        LinkWatch& links;
        datapath::Forwarder& forwarder;
        std::deque<Worker>& workers;
        control::ControlThread& control;
        flow::Rcu& rcu;
        /// Makes the policy's bindings follow the table's names. Throws InputError.
        std::function<void()> bind_policy;
        bool is_in_group;
    };

    explicit PortChanges(Parts parts);

    /// Takes in the ports of the last run, before the workers start. `names` has that run's ports
    /// by number. Returns those that this gateway can never have.
    std::vector<AddedPort> restore(const std::vector<AddedPort>& added,
                                   const std::vector<std::string>& names);
    /// Between these two the workers must run.
    void start();
    void stop();

    /// `port.name` may be empty. Returns the name. Throws InputError.
    std::string add(AddedPort port);
    /// Returns whether there was such a port. Throws InputError.
    bool remove(const std::string& name);

private:
    using Entry = PortTable::Entry;

    struct PortRetry {
        Time next_try;
        std::optional<Time> bring_up_at;
        std::vector<std::string> awaited;    // the interfaces that are in quarantine for it
        std::optional<std::string> address;  // of the machine's, which has been warned of
    };

    void require_changeable() const;
    std::optional<PortIndex> find(const std::string& name) const;
    PortIndex choose_number(const std::string& name) const;
    void occupy(PortIndex port, const AddedPort& added);
    void vacate(PortIndex port);
    std::unique_ptr<drivers::Port> open_added(PortIndex port, const AddedPort& added);
    void wire(PortIndex port, std::unique_ptr<drivers::Port> device);
    void unwire(PortIndex port);
    void set_served(PortIndex port, bool is_served);
    void attach(PortIndex port, std::unique_ptr<drivers::Port> device);
    std::unique_ptr<drivers::Port> detach(PortIndex port);
    void keep_up();
    void keep_up(PortIndex port);
    void reopen(PortIndex port);
    /// Keeps the frames of the port's interfaces from the machine while the port has no device.
    void await_interfaces(PortIndex port, std::vector<std::string> names);
    void watch_addresses();
    void note_problem(PortIndex port, const std::string& problem);

    Parts parts_;
    std::deque<Entry>& entries_;
    std::mutex mutex_;  // one change at a time
    bool is_running_ = false;
    unsigned next_worker_;
    std::vector<PortRetry> retries_;  // by port
    Time next_address_watch_;
    std::jthread thread_;
};

}  // namespace rocegate::runtime
