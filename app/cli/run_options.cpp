#include <spdlog/spdlog.h>

#include "app/cli/command_line.hpp"
#include "app/cli/shared_options.hpp"
#include "app/config_file.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/eal/eal_arguments.hpp"
#include "ha/rank.hpp"

namespace rocegate::app {

namespace {

void add_group_options(CLI::App& command, ha::Options& options) {
    const char* const heading = "One of a redundant group";
    command.add_option("--ha-guid", options.guid, "This member's name; the lowest wins a tie")
        ->type_name("GUID")
        ->group(heading);
    command.add_option("--ha-priority", options.priority, "0 to 15; the highest wins (default: 0)")
        ->check(between(0, ha::kHighestPriority))
        ->group(heading);
    command.add_option("--ha-key", options.key_file, "The group's secret")
        ->type_name("FILE")
        ->group(heading);
    command.add_option("--ha-listen", options.listen, "Where the standbys fetch the connections")
        ->type_name("ADDR:PORT")
        ->group(heading);
    command
        .add_option("--ha-peer", options.peers,
                    "Another member's --ha-listen; all members then forward. Repeat it")
        ->type_name("ADDR:PORT")
        ->group(heading);
    command
        .add_option("--ha-etcd", options.etcd,
                    "Where members with --ha-peer agree on their master (default: the policy's)")
        ->type_name("etcd://HOST:PORT/KEY")
        ->group(heading);
    command.add_option("--ha-vlan", options.vlan, "Tag the announcements with this VLAN")
        ->check(between(1, 4094))
        ->group(heading);
}

/// An option whose values are the names of an enumeration's, in its order.
template <typename Choice>
CLI::Option* add_choice(CLI::App& command, const std::string& option, Choice& target,
                        std::span<const std::string_view> its_names,
                        const std::string& description) {
    const std::vector<std::string> names(its_names.begin(), its_names.end());
    const auto choose = [&target, names](const std::string& name) {
        target = static_cast<Choice>(std::ranges::find(names, name) - names.begin());
    };
    return command.add_option_function<std::string>(option, choose, description)
        ->transform(CLI::IsMember(names, CLI::ignore_case));
}

void add_inspection_options(CLI::App& command, runtime::Options& options) {
    add_parsed(command, "--icrc", options.icrc, datapath::IcrcMode::parse,
               "all, first, or 1/N such as 1/64",
               "Verify the ICRC of all frames (the default), of the first of each QP, or of those "
               "and one in N")
        ->type_name("all|first|1/N");
    add_choice(command, "--flow-cache", options.flow_cache, datapath::kFlowCacheModeNames,
               "Whether workers remember flows; auto, the default, stops while most frames miss");
    add_parsed(command, "--impair", options.impairments, datapath::Impairment::parse,
               "drop, mark or corrupt with one of nth=N, every=N and share=S, and any of seed=N, "
               "qpn=N, source=PREFIX and destination=PREFIX",
               "For tests: drop, mark or corrupt good frames, as in drop,share=0.01; repeat it")
        ->type_name("RULE");
    command.add_flag("--flows", options.analyses_flows,
                     "Follow the health of each QP, for the commands flows and suggest");
    command.add_option("--max-flows", options.max_flows, "Directions that --flows follows")
        ->check(between(16, 1U << 24U))
        ->capture_default_str();
}

void add_forwarding_options(CLI::App& command, runtime::Options& options) {
    const char* const heading = "Forwarding";
    add_choice(command, "--forwarding", options.forwarding, forward::kModeNames,
               "How a frame finds its way out (default: pairs)")
        ->group(heading);
    forward::BridgeOptions& bridge = options.bridge;
    command
        .add_option("--access", bridge.access,
                    "Put a bridge port's untagged frames in this VLAN; repeat it")
        ->type_name("PORT=VLAN")
        ->group(heading);
    command
        .add_option("--vlans", bridge.vlans,
                    "The VLANs that a bridge port carries, as in 10,20-29,untagged (default: all)")
        ->type_name("PORT=LIST")
        ->group(heading);
    command.add_option("--max-macs", bridge.max_macs, "For each bridge port (default: 16384)")
        ->check(between(1, 262'144))
        ->group(heading);
    command
        .add_option("--mac-ageing", bridge.ageing,
                    "Seconds until a bridge forgets a silent MAC (default: 300)")
        ->check(between(1, 1'000'000))
        ->group(heading);
    command
        .add_flag("--require-handshakes", options.requires_handshakes,
                  "A tap counts QPs whose handshake it has not seen as unknown_qp")
        ->group(heading);
    command.add_flag("--decapsulate", options.decapsulates, "A tap judges the RoCE inside tunnels")
        ->group(heading);
}

void add_state_options(CLI::App& command, RunOptions& options) {
    command
        .add_option("--state", options.state,
                    "Keep connections here across restarts (default: $STATE_DIRECTORY, or a folder "
                    "for these ports in $XDG_STATE_HOME/rocegate)")
        ->type_name("DIR");
    command.add_flag("--no-state", options.no_state, "Keep nothing across restarts");
}

}  // namespace

void CommandLine::complete_run_options(CLI::App& command) {
    apply_environment(command);
    const bool has_state_flag = run_.state.has_value();
    const bool has_no_state_flag = run_.no_state;
    if (config_) apply_settings(command, read_config(*config_));
    if (run_.state && run_.no_state) {
        if (has_state_flag == has_no_state_flag)
            throw InputError("--state and --no-state contradict each other; give only one");
        run_.no_state = has_no_state_flag;
        if (run_.no_state) run_.state.reset();
    }
    drivers::EalOptions& eal = run_.gateway.eal;
    if (!eal_arguments_.empty()) eal.arguments = eal_arguments_;
    eal.spins = run_.gateway.spin;
    run_.gateway.has_control_socket = run_.control.has_value();
    if (command.count("--workers") > 0 && drivers::EalArguments(eal.arguments).choose_cores())
        spdlog::warn("--workers has no effect, since the EAL arguments choose the cores");
}

void CommandLine::add_run() {
    CLI::App& command = add("run", "Run the gateway", [this] {
        complete_run_options(*root_.get_subcommand("run"));
        if (run_.policy.empty()) throw InputError("run needs --policy FILE");
        const bool may_get_ports = run_.control && !run_.group.are_given() &&
                                   run_.gateway.forwarding != forward::Mode::pairs;
        if (run_.gateway.ports.ports.empty() && !may_get_ports)
            throw InputError("run needs at least one --port");
        return run(run_);
    });
    command.footer(
        "Unless --forwarding says otherwise, ports pair up in order, and a lone port sends back to "
        "itself.\nArguments after -- go to DPDK's EAL.");
    add_run_options(command);
}

void CommandLine::add_doctor() {
    CLI::App& command =
        add("doctor", "Check that this machine is ready to run the gateway", [this] {
            complete_run_options(*root_.get_subcommand("doctor"));
            return doctor({run_, config_, user_});
        });
    command.footer(
        "It takes the options of run, changes nothing, and exits with 1 if a check fails.");
    command
        .add_option("--user", user_,
                    "Check the rights to files for this user, such as the service's")
        ->type_name("NAME");
    add_run_options(command);
}

void CommandLine::add_run_options(CLI::App& command) {
    command.add_option("--config", config_, "Read options from a TOML file")->type_name("FILE");
    command
        .add_option("--policy", run_.policy,
                    "The policy: a file, a directory of parts, or etcd://HOST:PORT/KEY to follow")
        ->type_name("FILE");
    command.add_option("--name", run_.name,
                       "This gateway's name in the fleet (default: the host's)");
    add_etcd_options(command, run_.etcd);
    add_port_options(command, run_.gateway.ports, run_.gateway.eal);
    command
        .add_option("--workers", run_.gateway.eal.workers,
                    "Worker cores, unless EAL arguments choose them (default: 1)")
        ->check(between(1, 127));
    command
        .add_option("--trunk", run_.gateway.trunks,
                    "Carry the partitions' real keys on this port; repeat it")
        ->type_name("NAME");
    command
        .add_option("--pfc", run_.gateway.ports.pfc_priorities, "Enable PFC for these priorities")
        ->delimiter(',')
        ->check(between(0, 7));
    command.add_flag("--link-propagation,!--no-link-propagation", run_.gateway.propagates_links,
                     "Take a port down while its pair's link is down (the default)");
    command.add_flag("--monitor", run_.gateway.monitor,
                     "Count what the policy would drop, and forward it");
    add_state_options(command, run_);
    add_forwarding_options(command, run_.gateway);
    add_group_options(command, run_.group);
    command
        .add_option("--control", run_.control,
                    "Listen for commands on this socket (default: $ROCEGATE_CONTROL)")
        ->type_name("SOCKET");
    command
        .add_option("--metrics", run_.metrics,
                    "Serve /metrics, /healthz and /readyz; on loopback if no address is given")
        ->type_name("[ADDR:]PORT");
    command.add_option("--audit-log", run_.audit_log, "Append events to this file as JSON")
        ->type_name("FILE");
    add_inspection_options(command, run_.gateway);
    command.add_flag("--spin", run_.gateway.spin, "Never let idle workers sleep");
    command.add_option("--max-qps", run_.gateway.table_capacity, "Entries in the QP table")
        ->check(between(2, flow::kMaxCapacity))
        ->capture_default_str();
    command.add_option("--duration", run_.duration, "Stop after so many seconds")
        ->check(between(0, kLongestDuration));
    add_json_flag(command, run_.json);
}

}  // namespace rocegate::app
