#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "app/commands.hpp"
#include "app/config_file.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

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

class CommandLine {
public:
    CommandLine() {
        root_.set_version_flag("--version", "rocegate " ROCEGATE_VERSION);
        root_.require_subcommand(0, 1);
        add_run();
        add_audit();
        add_check();
        add_explain();
    }

    int execute(std::vector<std::string> arguments) {
        const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
        if (dashes != arguments.end() && arguments.front() == "run") {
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

    CLI::App root_{"A RoCEv2 gateway that keeps tenants in their partitions.", "rocegate"};
    std::function<int()> action_;
    std::vector<std::string> eal_arguments_;
    std::optional<std::string> config_;
    RunOptions run_;
    AuditOptions audit_;
    CheckOptions check_;
    ExplainOptions explain_;
};

}  // namespace

int dispatch(std::vector<std::string> arguments) {
    return CommandLine().execute(std::move(arguments));
}

}  // namespace rocegate::app
