#include "app/cli/command_line.hpp"

#include <algorithm>

#include "base/printable.hpp"
#include "version/version.hpp"

namespace rocegate::app {

namespace {

/// CLI11 takes a leading zero for octal, so port 04420 would silently be 2320.
void read_numbers_as_decimal(CLI::App& command) {
    const auto without_zeros = [](std::string text) {
        if (!text.empty() && text.find_first_not_of("0123456789") == std::string::npos)
            text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
        return text;
    };
    for (CLI::Option* option : command.get_options()) {
        const std::string type = option->get_type_name();
        if (type.starts_with("UINT") || type.starts_with("INT") || type == "NUMBER" ||
            type == "VLAN" || type == "VNI" || type == "PORT")
            option->transform(without_zeros);
    }
    for (CLI::App* each : command.get_subcommands(nullptr)) read_numbers_as_decimal(*each);
}

}  // namespace

CommandLine::CommandLine() {
    root_.set_version_flag("--version", version_line("rocegate"));
    root_.require_subcommand(0, 1);
    // Errors repeat what was typed, so they are escaped. The subcommands inherit this handler.
    root_.failure_message([](const CLI::App* command, const CLI::Error& error) {
        return printable_lines(CLI::FailureMessage::simple(command, error));
    });
    add_run();
    add_doctor();
    add_audit();
    add_flows();
    add_suggest();
    add_check();
    add_explain();
    add_gen();
    add_fleet_commands();
    add_tenant_commands();
    add_member_commands();
    add_history_commands();
    add_remote_commands();
    read_numbers_as_decimal(root_);
}

int CommandLine::execute(std::vector<std::string> arguments) {
    const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
    if (dashes != arguments.end() && (arguments.front() == "run" || arguments.front() == "gen" ||
                                      arguments.front() == "doctor")) {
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

CLI::App& CommandLine::add(const std::string& name, const std::string& description,
                           std::function<int()> action) {
    return *root_.add_subcommand(name, description)->callback([this, action = std::move(action)] {
        action_ = action;
    });
}

int dispatch(std::vector<std::string> arguments) {
    return CommandLine().execute(std::move(arguments));
}

}  // namespace rocegate::app
