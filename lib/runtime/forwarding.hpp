#pragma once

// What each mode of `--forwarding` means for the rest of the gateway.

#include "datapath/forwarder.hpp"
#include "datapath/port.hpp"
#include "datapath/shared.hpp"
#include "drivers/port/port_set.hpp"
#include "ha/key.hpp"
#include "policy/site_needs.hpp"
#include "runtime/options.hpp"
#include "runtime/port_table.hpp"

namespace rocegate::runtime {

/// Refuses a bad mix of options, and adds what the mode needs of the ports and the EAL. It opens
/// nothing. Throws InputError.
Options complete(Options options, const std::vector<drivers::PortSpec>& ports, bool is_in_group);

datapath::Site site_of(const std::vector<drivers::PortSpec>& ports, const Options& options);

// These throw InputError.
void refuse_port_changes(const Options& options, bool is_in_group);
void refuse_twin_as_port(const drivers::PortSpec& port);
/// Checks all that can be known without the device.
void refuse_added_port(const Options& options, bool is_in_group, const AddedPort& port);

/// `group_key` is null outside a group.
datapath::NewPort describe_port(const drivers::Port& device, PortIndex index,
                                const ha::Key* group_key);
/// Throws InputError.
std::unique_ptr<datapath::Forwarder> make_forwarder(const Options& options, PortTable& ports,
                                                    rte_mempool* shared_pool, flow::Rcu& rcu,
                                                    const ha::Key* group_key);

policy::SiteNeeds needs_of(const datapath::Site& site, forward::Mode mode);

/// What makes a policy unsafe in this mode.
std::vector<std::string> warnings_about(const policy::Policy& policy, forward::Mode mode,
                                        const std::vector<std::string>& port_names);

/// The MTU for the port's twin.
std::uint32_t mtu_of(const drivers::Port& device);

}  // namespace rocegate::runtime
