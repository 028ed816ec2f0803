#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "app/commands.hpp"
#include "app/config_file.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "ha/rank.hpp"

namespace rocegate::app {

namespace {

constexpr double kLongestDuration = 1e9;

/// CLI11's own range check lets "nan" through, and shows its bounds with six decimals.
CLI::Validator between(double least, double most) {
    const auto check = [=](const std::string& text) -> std::string {
        double value = 0;
        if (CLI::detail::lexical_cast(text, value) && value >= least && value <= most) return {};
        return fmt::format("{} is not a number from {} to {}", quote(text), least, most);
    };
    return {check, ""};
}

/// Fills in what the command line has left unset.
void apply_config(CLI::App& command, const std::string& path) {
    for (const Setting& setting : read_config(path)) {
        CLI::Option* option = command.get_option_no_throw("--" + setting.option);
        if (option == nullptr || setting.option == "config" || setting.option == "help") {
            std::vector<std::string_view> known;
            for (const CLI::Option* each : command.get_options())
                known.emplace_back(each->get_lnames().front());
            throw InputError("{}: unknown key {}{}", setting.place, quote(setting.option),
                             suggestion(setting.option, known));
        }
        if (option->count() > 0 || setting.values.empty()) continue;
        try {
            option->add_result(setting.values)->run_callback();
        } catch (const CLI::Error& error) {
            throw InputError("{}: {}", setting.place, error.what());
        }
    }
}

void add_json_flag(CLI::App& command, bool& json) {
    command.add_flag("--json", json, "Write JSON");
}

void add_port_options(CLI::App& command, drivers::PortOptions& ports, drivers::EalOptions& eal) {
    command
        .add_option("--port", ports.ports,
                    "A PCI address, DPDK vdev string, kernel interface or capture file; repeat it")
        ->type_name("[NAME=]DEV");
    command.add_flag("--af-xdp", ports.af_xdp, "Open kernel interfaces with AF_XDP, not AF_PACKET");
    command
        .add_option("--queues", ports.queues,
                    "Queues per port (default: one per worker with RSS, else 1)")
        ->check(between(1, 128));
    command
        .add_option("--mbuf-size", ports.mbuf_size,
                    "Bytes per mbuf (default: enough for any frame)")
        ->check(between(256, 65535));
    command
        .add_option("--eal", eal.arguments, "An argument for DPDK's EAL; usually given after --")
        ->type_name("ARG");
    command.add_flag_callback(
        "--verbose", [] { spdlog::set_level(spdlog::level::debug); }, "Log DPDK's messages too");
}

void add_group_options(CLI::App& command, group::Options& options) {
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
    command.add_option("--ha-vlan", options.vlan, "Tag the announcements with this VLAN")
        ->check(between(1, 4094))
        ->group(heading);
}

/// A list of words that stand for an enumeration's values, in its order.
template <typename Enum, std::size_t Count>
CLI::Option* add_words(CLI::App& command, const std::string& name, std::vector<Enum>& values,
                       const std::array<std::string_view, Count>& words,
                       const std::string& description) {
    const auto take = [&values, &words](const std::vector<std::string>& given) {
        values.clear();
        for (const std::string& word : given) {
            values.push_back(
                static_cast<Enum>(std::find(words.begin(), words.end(), word) - words.begin()));
        }
    };
    return command.add_option_function<std::vector<std::string>>(name, take, description)
        ->delimiter(',')
        ->transform(
            CLI::IsMember(std::vector<std::string>(words.begin(), words.end()), CLI::ignore_case));
}

void add_profile_options(CLI::App& command, traffic::Profile& profile) {
    constexpr int kMostSizes = 256;
    command.add_option("--qps", profile.connections, "Connections")
        ->check(between(1, traffic::kMaxConnections))
        ->capture_default_str();
    command
        .add_option("--pairs", profile.pairs, "Pairs of hosts (default: 100, or one per endpoint)")
        ->check(between(1, traffic::kMaxConnections));
    command
        .add_option("--payload", profile.sizes,
                    "Bytes per message; several make a mix (default: 1024)")
        ->delimiter(',')
        ->expected(1, kMostSizes)
        ->check(between(0, traffic::kMaxMessageBytes));
    add_words(command, "--op", profile.verbs, traffic::kVerbNames, "Operations (default: send)");
    command.add_option("--mtu", profile.mtu, "The path MTU")
        ->check(CLI::IsMember({256, 512, 1024, 2048, 4096}))
        ->capture_default_str();
    command.add_flag("--ack", profile.acks, "Acknowledge each SEND and WRITE");
    CLI::Option* no_cm = command.add_flag_callback(
        "--no-cm", [&profile] { profile.handshakes = false; }, "Use no handshakes");
    command.add_flag("--shuffle", profile.random_order, "Take the connections in random order");
    command.add_flag("--ipv6", profile.ipv6, "Use only IPv6");
    command
        .add_option("--vlan", profile.vlan, "Tag the frames of endpoints that are bound to no VLAN")
        ->check(between(1, 4094));
    command
        .add_option("--churn", profile.churn, "Replace a connection after every so many messages")
        ->check(between(0, 1e18))
        ->excludes(no_cm);
    CLI::Option* share = command
                             .add_option("--faults", profile.fault_share,
                                         "The share of messages that must be stopped")
                             ->check(between(0, 1));
    add_words(command, "--fault-kinds", profile.faults, traffic::kFaultNames,
              "(default: all that the policy would stop)")
        ->needs(share);
    command
        .add_option("--flood", profile.flooder,
                    "Let half the messages be this endpoint's REQs and new QPs")
        ->type_name("ENDPOINT");
    command.add_option("--seed", profile.seed, "The same seed gives the same traffic")
        ->capture_default_str();
}

class CommandLine {
public:
    CommandLine() {
        root_.set_version_flag("--version", "rocegate " ROCEGATE_VERSION);
        root_.require_subcommand(0, 1);
        add_run();
        add_audit();
        add_check();
        add_explain();
        add_gen();
        add_remote_commands();
    }

    int execute(std::vector<std::string> arguments) {
        const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
        if (dashes != arguments.end() &&
            (arguments.front() == "run" || arguments.front() == "gen")) {
            eal_arguments_.assign(dashes + 1, arguments.end());
            arguments.erase(dashes, arguments.end());
        }
        std::reverse(arguments.begin(), arguments.end());  // as CLI11 wants them
        try {
            root_.parse(arguments);
        } catch (const CLI::ParseError& error) {
            return root_.exit(error) == 0 ? kSuccess : kBadInput;
        }
        if (action_) return action_();
        std::cerr << root_.help();
        return kBadInput;
    }

private:
    CLI::App& add(const std::string& name, const std::string& description,
                  std::function<int()> action) {
        return *root_.add_subcommand(name, description)
                    ->callback([this, action = std::move(action)] { action_ = action; });
    }

    void add_run() {
        CLI::App& command = add("run", "Run the gateway", [this] {
            if (config_) apply_config(*root_.get_subcommand("run"), *config_);
            if (!eal_arguments_.empty()) run_.gateway.eal.arguments = eal_arguments_;
            if (run_.policy.empty()) throw InputError("run needs --policy FILE");
            if (run_.gateway.ports.ports.empty()) throw InputError("run needs at least one --port");
            return run(run_);
        });
        command.footer(
            "Ports pair up in order, and a lone port sends back to itself.\nArguments after -- go "
            "to DPDK's EAL.");
        command.add_option("--config", config_, "Read options from a TOML file")->type_name("FILE");
        command.add_option("--policy", run_.policy, "The policy")->type_name("FILE");
        add_port_options(command, run_.gateway.ports, run_.gateway.eal);
        command
            .add_option("--workers", run_.gateway.eal.workers,
                        "Worker cores, without EAL arguments (default: 1)")
            ->check(between(1, 127));
        command
            .add_option("--trunk", run_.gateway.trunks,
                        "Carry the partitions' real keys on this port; repeat it")
            ->type_name("NAME");
        command
            .add_option("--pfc", run_.gateway.ports.pfc_priorities,
                        "Enable PFC for these priorities")
            ->delimiter(',')
            ->check(between(0, 7));
        command.add_flag("--link-propagation,!--no-link-propagation", run_.gateway.propagates_links,
                         "Take a port down while its pair's link is down (the default)");
        command.add_flag("--monitor", run_.gateway.monitor,
                         "Count what the policy would drop, and forward it");
        command.add_option("--state", run_.state, "Keep connections here across restarts")
            ->type_name("DIR");
        add_group_options(command, run_.group);
        command.add_option("--control", run_.control, "Listen for commands on this socket")
            ->type_name("SOCKET");
        command
            .add_option("--metrics", run_.metrics,
                        "Serve /metrics; on loopback if no address is given")
            ->type_name("[ADDR:]PORT");
        command.add_option("--audit-log", run_.audit_log, "Append events to this file as JSON")
            ->type_name("FILE");
        command.add_flag("--spin", run_.gateway.spin, "Never let idle workers sleep");
        command.add_option("--max-qps", run_.gateway.table_capacity, "Entries in the QP table")
            ->check(between(2, qp::kMaxCapacity))
            ->capture_default_str();
        command.add_option("--duration", run_.duration, "Stop after so many seconds")
            ->check(between(0, kLongestDuration));
        add_json_flag(command, run_.json);
    }

    void add_audit() {
        CLI::App& command =
            add("audit", "Judge the frames of a capture", [this] { return audit(audit_); });
        command
            .add_option("capture", audit_.capture, "A pcap or pcapng file, or - for standard input")
            ->required();
        command
            .add_option("--policy", audit_.policy,
                        "The policy (default: everyone shares one partition)")
            ->type_name("FILE");
        command
            .add_option("--dropped", audit_.dropped,
                        "Write the dropped frames, with their reasons, as pcapng")
            ->type_name("FILE");
        add_json_flag(command, audit_.json);
    }

    void add_check() {
        CLI::App& command = add("check", "Validate a policy and show what it allows",
                                [this] { return check(check_); });
        command.add_option("policy", check_.policy, "The policy")->required();
        command.add_option("--against", check_.against, "Show what would change from this policy")
            ->type_name("OLD");
        command.add_flag("--all", check_.all, "Do not shorten long lists");
        add_json_flag(command, check_.json);
    }

    void add_explain() {
        CLI::App& command = add("explain", "Say whether two addresses may talk, and why",
                                [this] { return explain(explain_); });
        command.add_option("source", explain_.source, "An address or an endpoint's name")
            ->required();
        command.add_option("destination", explain_.destination, "An address or an endpoint's name")
            ->required();
        command.add_option("--policy", explain_.policy, "The policy")
            ->type_name("FILE")
            ->required();
        command.add_option("--pkey", explain_.pkey, "The P_Key on the wire (default: 0xffff)")
            ->type_name("KEY");
        command.add_option("--service", explain_.service, "The RDMA-CM port to connect to")
            ->type_name("PORT");
        add_json_flag(command, explain_.json);
    }

    void add_gen() {
        CLI::App& command = add("gen", "Generate RoCEv2 traffic and check what comes back", [this] {
            if (!eal_arguments_.empty()) gen_.eal.arguments = eal_arguments_;
            return gen(gen_);
        });
        command.add_option("--policy", gen_.policy, "The policy, whose endpoints talk")
            ->type_name("FILE")
            ->required();
        CLI::Option* write =
            command.add_option("--write", gen_.write, "Write a capture in place of sending")
                ->type_name("FILE");
        add_port_options(command, gen_.ports, gen_.eal);
        command.add_option("--count", gen_.count, "Messages in all (default for a file: 1000)")
            ->check(between(0, 1e18));
        command
            .add_option("--duration", gen_.duration,
                        "Seconds (default without --count: 5, or 2 a trial)")
            ->check(between(0, kLongestDuration))
            ->excludes(write);
        command.add_option("--rate", gen_.rate, "Frames a second (default: flat out)")
            ->check(between(1, 1e10));
        add_profile_options(command, gen_.profile);
        command.add_flag("--send-only", gen_.send_only, "Expect nothing back");
        command.add_flag("--search", gen_.search, "Find the zero-loss rate, as in RFC 2544")
            ->excludes(write);
        command.add_option("--html", gen_.html, "Write a report with plots")->type_name("FILE");
        add_json_flag(command, gen_.json);
    }

    CLI::App& add_remote(const std::string& name, const std::string& description,
                         int (*action)(const RemoteOptions&)) {
        CLI::App& command = add(name, description, [this, action] { return action(remote_); });
        command.group("For a running gateway");
        command.add_option("--control", remote_.control, "The gateway's control socket")
            ->type_name("SOCKET")
            ->envname("ROCEGATE_CONTROL")
            ->required();
        if (action != top && action != capture) add_json_flag(command, remote_.json);
        return command;
    }

    /// An option that goes into the request under its own name.
    CLI::Option* add_field(CLI::App& command, const std::string& name,
                           const std::string& description) {
        const std::string key = name.substr(name.find_first_not_of('-'));
        return command.add_option_function<std::string>(
            name, [this, key](const std::string& value) { remote_.fields[key] = value; },
            description);
    }

    void add_remote_commands() {
        add_remote("status", "Show the counters so far", status);
        add_remote("top", "Watch ports, partitions, busy QPs and drops", top);
        add_remote("reload", "Read the policy again", reload);
        add_remote("drain", "Hand over, and stay out of the group's elections", drain);
        add_remote("resume", "Take part in them again", resume);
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
            add_field(*command, "--endpoint", "Only from or to this endpoint");
            add_field(*command, "--address", "Only from or to this address");
            command->add_option("--qpn", remote_.qpn, "Only this QP number");
        }
        CLI::App& adding =
            add_remote("add-qp", "Open a QP to one sender, with no handshake", add_qp);
        add_field(adding, "--partition", "(default: the first that the two share)");
        for (CLI::App* command :
             {&adding, &add_remote("remove-qp", "Close a QP, or end its connection", remove_qp)}) {
            add_field(*command, "source", "The sender's address")->required();
            add_field(*command, "destination", "The address of the QP's host")->required();
            command->add_option("qpn", remote_.qpn, "The QP number")->required();
        }
        CLI::App& capturing =
            add_remote("capture", "Write dropped frames, with their reasons, as pcapng", capture);
        capturing.add_option("file", remote_.file, "The file, or - for standard output")
            ->required();
        for (CLI::App* command :
             {&capturing, &add_remote("events", "Follow connections, drops and policy changes",
                                      follow_events)}) {
            command->add_option("--count", remote_.count, "Stop after so many")
                ->check(between(1, 1e18));
            command->add_option("--duration", remote_.duration, "Stop after so many seconds")
                ->check(between(0, kLongestDuration));
        }
    }

    CLI::App root_{"A RoCEv2 gateway that keeps tenants in their partitions.", "rocegate"};
    std::function<int()> action_;
    std::vector<std::string> eal_arguments_;
    std::optional<std::string> config_;
    RunOptions run_;
    AuditOptions audit_;
    CheckOptions check_;
    ExplainOptions explain_;
    GenOptions gen_;
    RemoteOptions remote_;
};

}  // namespace

int dispatch(std::vector<std::string> arguments) {
    return CommandLine().execute(std::move(arguments));
}

}  // namespace rocegate::app
