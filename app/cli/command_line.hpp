#pragma once

#include <CLI/CLI.hpp>

#include "app/commands.hpp"

namespace rocegate::app {

/// The commands and their options.
class CommandLine {
public:
    CommandLine();
    int execute(std::vector<std::string> arguments);

private:
    CLI::App& add(const std::string& name, const std::string& description,
                  std::function<int()> action);
    void add_run();
    void add_doctor();
    void add_run_options(CLI::App& command);
    /// Takes in the environment, the configuration file and the EAL arguments.
    void complete_run_options(CLI::App& command);
    void add_audit();
    void add_flows();
    void add_suggest();
    void add_check();
    void add_explain();
    void add_gen();
    void add_fleet_commands();
    void add_tenant_commands();
    void add_member_commands();
    void add_history_commands();
    void add_remote_commands();
    CLI::App& add_remote(const std::string& name, const std::string& description,
                         int (*action)(const RemoteOptions&), CLI::App* parent = nullptr);
    void add_port_commands();
    void add_stream_commands();
    /// Adds an option whose value becomes the control request's field of the same name.
    CLI::Option* add_field(CLI::App& command, const std::string& name,
                           const std::string& description);

    CLI::App root_{"A RoCEv2 gateway that keeps tenants in their partitions.", "rocegate"};
    std::function<int()> action_;
    std::vector<std::string> eal_arguments_;
    std::optional<std::string> config_;
    std::optional<std::string> user_;
    RunOptions run_;
    AuditOptions audit_;
    FlowsOptions flows_;
    CheckOptions check_;
    ExplainOptions explain_;
    GenOptions gen_;
    FleetOptions fleet_;
    TenantOptions tenant_;
    MemberOptions member_;
    HistoryOptions history_;
    RemoteOptions remote_;
};

}  // namespace rocegate::app
