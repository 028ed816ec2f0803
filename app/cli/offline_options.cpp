#include "analysis/counts.hpp"
#include "app/cli/command_line.hpp"
#include "app/cli/shared_options.hpp"
#include "base/error.hpp"

namespace rocegate::app {

namespace {

CLI::Option* add_capture_options(CLI::App& command, CaptureOptions& options) {
    command.add_flag("--decapsulate", options.decapsulates, "Take the RoCE out of tunnels");
    return command.add_option("capture", options.files,
                              "pcap or pcapng files, read as one, or - for standard input");
}

void add_source_options(CLI::App& command, FlowsOptions& options) {
    CLI::Option* files = add_capture_options(command, options.capture);
    command.add_option("--control", options.control, "Ask this gateway, which runs with --flows")
        ->type_name("SOCKET")
        ->excludes(files);
}

void require_source(CLI::App& command, const FlowsOptions& options) {
    if (!options.capture.files.empty()) return;
    apply_environment(command);
    if (!options.control) throw InputError("give a capture, or --control to ask a running gateway");
    if (options.policy || options.capture.decapsulates)
        throw InputError("--policy and --decapsulate are for a capture; a gateway has its own");
}

}  // namespace

void CommandLine::add_flows() {
    CLI::App& command = add("flows", "Show the health of each QP", [this] {
        require_source(*root_.get_subcommand("flows"), flows_);
        return flows(flows_);
    });
    add_source_options(command, flows_);
    command.add_option("--policy", flows_.policy, "Name a capture's endpoints and partitions")
        ->type_name("FILE");
    add_parsed(command, "--address", flows_.address, wire::Prefix::parse, "an address or a prefix",
               "Only from or to this address or prefix")
        ->type_name("ADDR");
    command.add_option("--qpn", flows_.qpn, "Only this QP number");
    command.add_option("--endpoint", flows_.endpoint, "Only from or to this endpoint");
    command.add_option("--partition", flows_.partition, "Only in this partition");
    command.add_flag("--unhealthy", flows_.only_unhealthy, "Only those with a conclusion");
    std::vector<std::string> keys{"pps", "bps", "messages", "ack_time_us"};
    for (const auto& kind : analysis::kCountKinds) keys.emplace_back(kind.name);
    command.add_option("--sort", flows_.sort, "Put the largest of this field first")
        ->transform(CLI::IsMember(keys, CLI::ignore_case));
    command.add_option("--by", flows_.by, "Sum by sending endpoint or by partition")
        ->transform(CLI::IsMember({"endpoint", "partition"}, CLI::ignore_case));
    command.add_flag("--all", flows_.all, "Do not shorten long lists");
    command.add_option("--html", flows_.html, "Write a report with a matrix and timelines")
        ->type_name("FILE");
    add_json_flag(command, flows_.json);
    add_etcd_options(command, flows_.etcd);
}

void CommandLine::add_suggest() {
    CLI::App& command = add("suggest", "Print a policy that fits the traffic seen", [this] {
        require_source(*root_.get_subcommand("suggest"), flows_);
        return suggest(flows_);
    });
    add_source_options(command, flows_);
}

void CommandLine::add_audit() {
    CLI::App& command =
        add("audit", "Judge the frames of a capture", [this] { return audit(audit_); });
    add_capture_options(command, audit_.capture)->required();
    command.add_flag("--assume-handshakes", audit_.assumes_handshakes,
                     "Take QPs whose handshake is not in the capture to have had one");
    command
        .add_option("--policy", audit_.policy,
                    "The policy (default: everyone shares one partition)")
        ->type_name("FILE");
    command
        .add_option("--dropped", audit_.dropped,
                    "Write the dropped frames, with their reasons, as pcapng")
        ->type_name("FILE");
    add_json_flag(command, audit_.json);
    add_etcd_options(command, audit_.etcd);
}

void CommandLine::add_check() {
    CLI::App& command =
        add("check", "Validate a policy and show what it allows", [this] { return check(check_); });
    command.add_option("policy", check_.policy, "The policy")->required();
    command.add_option("--against", check_.against, "Show what would change from this policy")
        ->type_name("OLD");
    command.add_flag("--all", check_.all, "Do not shorten long lists");
    add_json_flag(command, check_.json);
    add_etcd_options(command, check_.etcd);
}

void CommandLine::add_explain() {
    CLI::App& command = add("explain", "Say whether two addresses may talk, and why", [this] {
        if (!explain_.policy) apply_environment(*root_.get_subcommand("explain"));
        if (!explain_.policy && !explain_.control)
            throw InputError("--policy is required, or --control to ask a running gateway");
        return explain(explain_);
    });
    command.add_option("source", explain_.source, "An address or an endpoint's name")->required();
    command.add_option("destination", explain_.destination, "An address or an endpoint's name")
        ->required();
    command.add_option("--policy", explain_.policy, "The policy (default: the gateway's)")
        ->type_name("FILE");
    command
        .add_option("--control", explain_.control,
                    "Go by this gateway's ports, QPs and forwarding as well")
        ->type_name("SOCKET");
    command
        .add_option("--network", explain_.network,
                    "The addresses' network (default: that of a named endpoint)")
        ->type_name("NAME");
    command.add_option("--pkey", explain_.pkey, "The P_Key on the wire (default: 0xffff)")
        ->type_name("KEY");
    command.add_option("--service", explain_.service, "The RDMA-CM port to connect to")
        ->type_name("PORT");
    command.add_option("--qpn", explain_.qpn, "The destination QP")->type_name("NUMBER");
    command
        .add_option("--port", explain_.port, "The port that it comes by (default: the source's)")
        ->type_name("NAME");
    command
        .add_option("--vlan", explain_.vlan, "Its VLAN tag, or 0 for none (default: the source's)")
        ->type_name("VLAN");
    command.add_option("--vni", explain_.vni, "It comes in VXLAN, with this VNI")->type_name("VNI");
    command.add_option("--mac", explain_.mac, "Its source MAC (default: the source's)")
        ->type_name("MAC");
    command.add_flag("--other", explain_.is_other_ip, "Ask about IP that is not RoCE, such as TCP");
    add_json_flag(command, explain_.json);
    add_etcd_options(command, explain_.etcd);
}

}  // namespace rocegate::app
