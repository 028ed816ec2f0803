#pragma once

#include "mgmt/appliance.hpp"
#include "mgmt/connection.hpp"
#include "mgmt/event_log.hpp"
#include "policy/source.hpp"

namespace rocegate::mgmt {

/// What an operator can ask of a running gateway. Several threads may ask at once.
class Commands {
public:
    Commands(Appliance& appliance, EventLog& event_log, policy::Source& source);

    /// A Server's handler.
    Json operator()(const Json& request, Connection& client);

    /// Logs the outcome. Throws InputError, and then the old policy stays in force.
    Json reload(bool is_forced);
    /// Like reload(), but only logs an error. It is for callers that have no client to answer.
    void try_reload();
    /// Takes out the members whose time has come, if there are any.
    void expire_members();

private:
    /// `load` gets the function that puts a policy in force.
    Json change_policy(absl::FunctionRef<void(const policy::Source::Apply&)> load);
    Json list_qps(const Json& request, Connection& client);
    Json list_connections(const Json& request, Connection& client);
    Json add_qp(const Json& request);
    Json remove_qp(const Json& request);
    Json add_port(const Json& request);
    Json remove_port(const Json& request);
    Json list_ports(Connection& client);
    /// Returns the error, or an empty string.
    std::string save_ports(std::unique_lock<std::mutex> lock);
    Json set_drained(bool is_drained);

    Json busiest();

    Appliance& appliance_;
    runtime::Gateway& gateway_;
    EventLog& event_log_;
    policy::Source& source_;
    std::mutex ports_mutex_;   // so that the newest list of ports is the one that is saved
    std::mutex reload_mutex_;  // serialises reloads, or an older file could win
    std::mutex policy_mutex_;  // holds off a change of policy; never held while waiting for a disk
};

}  // namespace rocegate::mgmt
