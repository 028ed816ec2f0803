#pragma once

#include "drivers/port_set.hpp"
#include "gateway/control_core.hpp"
#include "gateway/options.hpp"
#include "gateway/status.hpp"
#include "gateway/worker.hpp"

namespace rocegate::gateway {

/// Ports, workers and the control core, polling from construction on. Its methods are for
/// management threads, and may be called from several at once.
class Gateway {
public:
    /// Throws InputError.
    Gateway(const Options& options, std::shared_ptr<const policy::Policy> policy,
            control::Hooks hooks);
    ~Gateway();
    Gateway(const Gateway&) = delete;
    Gateway& operator=(const Gateway&) = delete;

    /// Lets the workers finish the frames that they have, after which the counters add up.
    void stop();

    /// Throws InputError, and then the old policy stays in force.
    void reload(std::shared_ptr<const policy::Policy> policy);

    /// Keeps up with the ports. To be called several times a second.
    void watch_ports();

    /// Whether there is a capture file among the ports, given by name, and all are at their end.
    bool has_replayed_all() const;

    Status status();
    ControlCore& control() { return *control_; }

private:
    std::vector<ControlCore::Exit> lay_lanes(bool spin);
    void read_ports(Status& status);

    datapath::Site site_;
    datapath::Shared shared_;
    std::mutex ports_mutex_;  // DPDK's control calls are not thread-safe
    std::optional<drivers::PortSet> ports_;
    std::deque<Worker> workers_;
    std::optional<ControlCore> control_;
    std::optional<drivers::Crew> crew_;
    Time started_;
    std::atomic<Time> stopped_{Time::max()};
};

}  // namespace rocegate::gateway
