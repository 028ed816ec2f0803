#pragma once

#include "control/control_thread.hpp"
#include "drivers/port/port_set.hpp"
#include "ha/group.hpp"
#include "policy/source.hpp"
#include "runtime/flow_watch.hpp"
#include "runtime/ledger.hpp"
#include "runtime/link_watch.hpp"
#include "runtime/options.hpp"
#include "runtime/port_changes.hpp"
#include "runtime/status.hpp"
#include "runtime/worker.hpp"

namespace rocegate::runtime {

/// Ports, workers and the control core. start() and stop() are for the thread that made it; the
/// rest is for any management thread.
class Gateway {
public:
    /// In a group it forwards only while it has the lease. Throws InputError.
    Gateway(const Options& given, policy::Source& source, conntrack::ChangeLog::Listener listener,
            const ha::Credentials* group);
    ~Gateway();
    Gateway(const Gateway&) = delete;
    Gateway& operator=(const Gateway&) = delete;

    void start();
    /// Lets the workers finish the frames that they have, after which the counters add up.
    void stop();

    /// Returns the policy's number, which counts from 1. Throws InputError, and then the old policy
    /// stays in force.
    std::uint32_t reload(std::shared_ptr<const policy::Policy> policy);
    void count_failed_reload() { ++failed_reloads_; }
    std::shared_ptr<const policy::Policy> policy() const;
    /// By their rulesets' serial numbers. During a reload, the workers may have either of two.
    std::map<std::uint32_t, std::shared_ptr<const policy::Policy>> policies_of_workers() const;
    /// The policy's own warnings, and those that this gateway's mode adds.
    std::vector<std::string> warnings_about(const policy::Policy& policy) const;

    /// Returns once each worker and the control core have shown that they do not hang.
    void await_progress();

    /// Keeps up with the ports. To be called several times a second.
    void watch_ports();
    /// Brings up the links that are held down, in case the process has to end by force.
    void release_links() {
        const std::lock_guard lock(ports_->mutex);
        links_->release();
    }

    /// Whether there is a capture file among the ports, given by name, and all are at their end.
    bool has_replayed_all() const;

    Status status();
    forward::Mode forwarding() const { return options_.forwarding; }
    const datapath::Forwarder& forwarder() const { return *forwarder_; }
    control::ControlThread& control() { return *control_; }
    std::deque<Worker>& workers() { return workers_; }
    Ledger& ledger() { return *ledger_; }
    /// Null unless flows are analysed.
    FlowWatch* flow_watch() { return flow_watch_ ? &*flow_watch_ : nullptr; }
    bool is_standby() const { return lease_ && !lease_->is_master(); }
    /// Only for a gateway that is in a group.
    ha::Attachment attachment();
    const PortTable& ports() const { return *ports_; }
    PortChanges& port_changes() { return *port_changes_; }
    /// The workers feed the trace while the result exists. Throws InputError.
    datapath::TraceList::Membership start_trace(datapath::Trace& trace) {
        return {shared_.traces, shared_.rcu, trace};
    }
    datapath::Site site() {
        const std::lock_guard lock(rules_mutex_);
        return site_;
    }
    /// To be read only on the control core.
    const flow::Table& table() const { return shared_.table; }

private:
    void read_ports(Status& status);
    /// The caller holds `rules_mutex_`.
    void put_in_force(std::shared_ptr<const policy::Policy> policy);
    void bind_policy_to_ports();

    Options options_;
    std::mutex rules_mutex_;  // one change of the rules at a time
    datapath::Site site_;
    datapath::Shared shared_;
    std::optional<drivers::PortSet> devices_;
    std::optional<PortTable> ports_;
    std::unique_ptr<datapath::Forwarder> forwarder_;
    bool has_warned_of_tunnel_ = false;
    std::optional<LinkWatch> links_;
    std::unique_ptr<ha::ForwardingLease> lease_;
    std::deque<Worker> workers_;
    std::optional<Ledger> ledger_;
    mutable std::mutex policy_mutex_;  // GCC 12's atomic shared_ptr unlocks with too weak an order
    std::shared_ptr<const policy::Policy> policy_;
    std::optional<FlowWatch> flow_watch_;  // whose thread reads the policy
    std::optional<control::ControlThread> control_;
    std::optional<drivers::WorkerThreads> threads_;
    std::optional<PortChanges> port_changes_;
    std::shared_ptr<const policy::Policy> next_policy_;
    std::uint32_t serial_ = 0;  // of the ruleset of `policy_`
    std::shared_ptr<const datapath::Identities> identities_;
    std::atomic<std::uint32_t> policy_generation_{1};
    std::atomic<std::uint64_t> failed_reloads_{0};
    std::atomic<Time> started_{steady_now()};
    std::atomic<Time> stopped_{Time::max()};
};

}  // namespace rocegate::runtime
