#include <CLI/CLI.hpp>
#include <cstdio>

#include "app/probe/probe.hpp"
#include "base/printable.hpp"
#include "version/version.hpp"

namespace {

using namespace rocegate::probe;

constexpr int kBadInput = 2;

int dispatch(int argc, char** argv) {
    Options options;
    CLI::App root("Describes this RDMA host to rocegate, and tries its way through.",
                  "rocegate-probe");
    root.set_version_flag("--version", rocegate::version_line("rocegate-probe"));
    root.failure_message([](const CLI::App* command, const CLI::Error& error) {
        return rocegate::printable_lines(CLI::FailureMessage::simple(command, error));
    });
    root.require_subcommand(0, 1);
    CLI::App* endpoint =
        root.add_subcommand("endpoint", "Print this host's [[endpoint]] stanza (the default)");
    endpoint->add_option("--name", options.name, "The endpoint's name (default: the host's)");
    endpoint->add_flag("--per-interface", options.per_interface,
                       "Print an endpoint for each interface, and not one with lists");
    CLI::App* server = root.add_subcommand("server", "Wait for clients");
    server->add_option("--bind", options.address, "The address to listen on (default: all)");
    server->add_flag("--once", options.once, "End after one client");
    CLI::App* client = root.add_subcommand("client", "Connect to a server, then WRITE and READ");
    client->add_option("address", options.address, "The server")->required();
    client->add_option("--timeout", options.timeout, "Seconds")
        ->check(CLI::Range(0.1, 3600.0))
        ->capture_default_str();
    for (CLI::App* command : {server, client}) {
        command->add_option("--port", options.port, "The RDMA-CM port")->capture_default_str();
    }
    try {
        root.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return root.exit(error) == 0 ? 0 : kBadInput;
    }
    if (server->parsed()) return serve(options);
    return client->parsed() ? reach(options) : print_stanza(options);
}

}  // namespace

int main(int argc, char** argv) {
    try {
        return dispatch(argc, argv);
    } catch (const std::exception& error) {
        static_cast<void>(std::fprintf(stderr, "rocegate-probe: %s\n",
                                       rocegate::printable(error.what()).c_str()));
        return kBadInput;
    }
}
