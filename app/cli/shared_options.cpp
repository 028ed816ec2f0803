#include "app/cli/shared_options.hpp"

#include <spdlog/spdlog.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::app {

CLI::Validator between(double least, double most) {
    const auto check = [=](const std::string& text) -> std::string {
        double value = 0;
        if (CLI::detail::lexical_cast(text, value) && value >= least && value <= most) return {};
        return fmt::format("{} is not a number from {} to {}", quote(text), least, most);
    };
    return {check, ""};
}

void apply_environment(CLI::App& command) {
    CLI::Option* control = command.get_option("--control");
    const char* path = std::getenv("ROCEGATE_CONTROL");
    if (control->count() == 0 && path != nullptr && *path != '\0')
        control->add_result(std::string(path))->run_callback();
}

void apply_settings(CLI::App& command, const std::vector<Setting>& settings) {
    const auto given = command.get_options([](CLI::Option* each) { return each->count() > 0; });
    for (const Setting& setting : settings) {
        CLI::Option* option = command.get_option_no_throw("--" + setting.option);
        if (option == nullptr || setting.option == "config" || setting.option == "scenario" ||
            setting.option == "help" || setting.option == "user") {
            std::vector<std::string_view> known;
            for (const CLI::Option* each : command.get_options())
                known.emplace_back(each->get_lnames().front());
            throw InputError("{}: unknown key {}{}", setting.place, quote(setting.option),
                             suggestion(setting.option, known));
        }
        if (setting.values.empty() && option->get_items_expected_max() <= 1 &&
            option->get_multi_option_policy() != CLI::MultiOptionPolicy::TakeAll)
            throw InputError("{}: {} takes one value, not a list", setting.place,
                             quote(setting.option));
        if (std::ranges::count(given, option) > 0 || setting.values.empty()) continue;
        try {
            for (const std::string& value : setting.values) {
                // A flag's name may negate its value, as that of --no-link-propagation does.
                const bool is_flag = option->get_expected_max() == 0;
                option->add_result(is_flag ? option->get_flag_value(setting.option, value) : value);
            }
            option->run_callback();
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
    command.add_option("--port-mtu", ports.mtu, "The ports' MTU (default: the most, up to 9216)")
        ->check(between(68, drivers::kJumboMtu));
    command
        .add_option("--rx-descriptors", ports.rx_descriptors,
                    "Per receive queue (default: enough for an idle worker's sleep)")
        ->check(between(64, 32768));
    command
        .add_option("--tx-descriptors", ports.tx_descriptors, "Per transmit queue (default: 1024)")
        ->check(between(64, 32768));
    command
        .add_option("--eal", eal.arguments, "An argument for DPDK's EAL; usually given after --")
        ->type_name("ARG");
    command.add_flag_callback(
        "--verbose", [] { spdlog::set_level(spdlog::level::debug); }, "Log DPDK's messages too");
}

void add_etcd_options(CLI::App& command, fleet::Credentials& etcd) {
    const char* const heading = "Access to etcd";
    command.add_option("--etcd-user", etcd.user, "Log in as this user")
        ->type_name("NAME")
        ->group(heading);
    for (const auto& [name, file, description] :
         {std::tuple{"--etcd-password-file", &etcd.password_file, "The user's password"},
          {"--etcd-ca", &etcd.ca, "Trust only this authority"},
          {"--etcd-cert", &etcd.certificate, "The client certificate"},
          {"--etcd-key", &etcd.key, "Its private key"}}) {
        command.add_option(name, *file, description)->type_name("FILE")->group(heading);
    }
}

}  // namespace rocegate::app
