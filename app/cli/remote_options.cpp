#include "app/cli/command_line.hpp"
#include "app/cli/shared_options.hpp"
#include "base/error.hpp"

namespace rocegate::app {

namespace {
constexpr const char* kRemoteGroup = "For a running gateway";
}  // namespace

CLI::App& CommandLine::add_remote(const std::string& name, const std::string& description,
                                  int (*action)(const RemoteOptions&), CLI::App* parent) {
    CLI::App& command = *(parent != nullptr ? parent : &root_)->add_subcommand(name, description);
    command.callback([this, &command, action] {
        action_ = [this, &command, action] {
            apply_environment(command);
            if (command.count("--control") == 0)
                throw InputError("--control is required, or ROCEGATE_CONTROL in the environment");
            return action(remote_);
        };
    });
    if (parent == nullptr) command.group(kRemoteGroup);
    command
        .add_option("--control", remote_.control,
                    "The gateway's control socket (default: $ROCEGATE_CONTROL)")
        ->type_name("SOCKET");
    if (action != top && action != capture) add_json_flag(command, remote_.json);
    return command;
}

CLI::Option* CommandLine::add_field(CLI::App& command, const std::string& name,
                                    const std::string& description) {
    const std::string key = name.substr(name.find_first_not_of('-'));
    return command.add_option_function<std::string>(
        name, [this, key](const std::string& value) { remote_.fields[key] = value; }, description);
}

void CommandLine::add_port_commands() {
    CLI::App* port = root_.add_subcommand("port", "Add, remove or list ports");
    port->group(kRemoteGroup)->require_subcommand(1);
    CLI::App& adding =
        add_remote("add", "Add a port to a bridge, a router or a tap", add_port, port);
    add_field(adding, "device", "A kernel interface, a vhost-user vdev string or a representor")
        ->type_name("[NAME=]DEV")
        ->required();
    add_field(adding, "--access", "Put the port's untagged frames in this VLAN")->type_name("VLAN");
    add_field(adding, "--vlans",
              "The VLANs that it carries, as in 10,20-29,untagged (default: all)")
        ->type_name("LIST");
    add_field(add_remote("remove", "Remove a port", remove_port, port), "name", "The port's name")
        ->required();
    add_remote("list", "List the ports", list_ports, port);
}

void CommandLine::add_remote_commands() {
    add_remote("status", "Show the counters so far", status);
    add_remote("usage", "List the bytes forwarded for each endpoint, tenant and partition",
               list_usage);
    add_remote("top", "Watch ports, partitions, busy QPs and drops", top);
    add_remote("reload", "Read the policy again", reload)
        .add_flag("--force", remote_.is_forced, "Let an empty file replace a policy or a part");
    add_remote("drain", "Hand over, and stay out of the group's elections", drain);
    add_remote("resume", "Take part in them again", resume);
    add_port_commands();
    add_remote("fdb", "List the MACs that a bridge has learned", list_fdb);
    add_remote("routes", "List a router's routes", list_routes);
    add_remote("neighbours", "List a router's neighbours", list_neighbours).alias("neighbors");
    CLI::App& qps = add_remote("qps", "List the QP table", list_qps);
    add_field(qps, "--kind", "Only this kind")
        ->check(CLI::IsMember({"learned", "connection", "resolved", "way_back", "pinned"}));
    CLI::App& connections =
        add_remote("connections", "List the tracked connections", list_connections);
    add_field(connections, "--state", "Only this state")
        ->check(CLI::IsMember(
            {"resolving", "requested", "replied", "established", "closing", "timewait"}));
    for (CLI::App* command : {&qps, &connections}) {
        add_field(*command, "--partition", "Only in this partition");
        add_field(*command, "--network", "Only in this network");
        add_field(*command, "--endpoint", "Only from or to this endpoint");
        add_field(*command, "--address", "Only from or to this address");
        command->add_option("--qpn", remote_.qpn, "Only this QP number");
    }
    CLI::App& adding = add_remote("add-qp", "Open a QP to one sender, with no handshake", add_qp);
    add_field(adding, "--partition", "(default: the first that the two share)");
    for (CLI::App* command :
         {&adding, &add_remote("remove-qp", "Close a QP, or end its connection", remove_qp)}) {
        add_field(*command, "--network", "The addresses' network");
        add_field(*command, "source", "The sender's address")->required();
        add_field(*command, "destination", "The address of the QP's host")->required();
        command->add_option("qpn", remote_.qpn, "The QP number")->required();
    }
    add_stream_commands();
}

void CommandLine::add_stream_commands() {
    CLI::App& capturing =
        add_remote("capture", "Write frames, with their verdicts, as pcapng", capture);
    capturing.add_option("file", remote_.file, "The file, or - for standard output")->required();
    CLI::App& tracing =
        add_remote("trace", "Show what each stage does with the next frames", trace);
    CLI::App& following =
        add_remote("events", "Follow connections, drops and policy changes", follow_events);
    for (CLI::App* command : {&capturing, &tracing, &following}) {
        add_field(*command, "--endpoint", "Only from or to this endpoint")->type_name("NAME");
        add_field(*command, "--tenant", "Only from or to this tenant's endpoints")
            ->type_name("NAME");
        add_field(*command, "--partition", "Only in this partition")->type_name("NAME");
        add_field(*command, "--network", "Only in this network")->type_name("NAME");
        add_field(*command, "--address", "Only from or to this address or prefix")
            ->type_name("PREFIX");
        command->add_option("--qpn", remote_.qpn, "Only for this QP number")->type_name("NUMBER");
        add_field(*command, "--port", "Only what comes or leaves by this port")->type_name("NAME");
        add_field(
            *command, "--verdict",
            std::string("Only these, with commas: all, forward, drop, or reasons (default: ") +
                (command == &capturing ? "drop)" : "all)"))
            ->type_name("LIST");
        command
            ->add_option("--count", remote_.count,
                         command == &tracing
                             ? "Stop after so many (default: 10, unless --duration is given)"
                             : "Stop after so many")
            ->check(between(1, 1e18));
        command->add_option("--duration", remote_.duration, "Stop after so many seconds")
            ->check(between(0, kLongestDuration));
    }
}

}  // namespace rocegate::app
