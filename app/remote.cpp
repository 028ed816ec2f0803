// The commands that talk to a running gateway.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "app/commands.hpp"
#include "app/remote.hpp"
#include "app/rows.hpp"
#include "app/summary.hpp"
#include "base/arguments.hpp"
#include "base/printable.hpp"
#include "mgmt/connection.hpp"

namespace rocegate::app {

using mgmt::Connection;

namespace {

/// Sends a command and returns its result. With --json it also prints the result.
Json ask(std::string_view command, const RemoteOptions& options) {
    Json result = Connection::to(options.control).call(request_for(command, options));
    if (options.json) fmt::print("{}\n", to_line(result));
    if (result.contains("save_error")) {
        fmt::print(stderr, "warning: saving fails, so a restart may undo this: {}\n",
                   field(result, "save_error"));
    }
    return result;
}

template <typename Line>
int list(std::string_view command, const RemoteOptions& options, Line line) {
    const Json result =
        Connection::to(options.control).call(request_for(command, options), [&](const Json& item) {
            fmt::print("{}\n", options.json ? to_line(item) : line(item));
        });
    if (!options.json && result.at("count") == 0) fmt::print(stderr, "none\n");
    return kSuccess;
}

Json change_membership(std::string_view command, const RemoteOptions& options) {
    Json group = ask(command, options);
    if (!options.json) print_group(group);
    return group;
}

}  // namespace

Json request_for(std::string_view command, const RemoteOptions& options) {
    Json request{{"command", command}};
    for (const auto& [key, value] : options.fields) request[key] = value;
    if (options.qpn) request["qpn"] = *options.qpn;
    if (options.is_forced) request["force"] = true;
    return request;
}

int status(const RemoteOptions& options) {
    const Json result = ask("status", options);
    if (!options.json) print_status(result);
    return kSuccess;
}

int reload(const RemoteOptions& options) {
    const Json result = ask("reload", options);
    const int status = result.at("refused_parts").empty() ? kSuccess : kNegative;
    if (options.json) return status;
    for (const std::string& line : refusals_in(result)) show(stderr, "{}\n", line);
    for (const Json& warning : result.at("warnings"))
        fmt::print(stderr, "warning: {}\n", printable(warning.get<std::string>()));
    fmt::print("Policy {} is in force. Endpoints: {}. Partitions: {}.\n",
               field(result, "policy_generation"), field(result, "endpoints"),
               field(result, "partitions"));
    return status;
}

int list_qps(const RemoteOptions& options) {
    return list("qps", options, [](const Json& row) {
        return fmt::format("{:<16} {:<11} {}", field(row, "partition"), field(row, "kind"),
                           ends_of(row));
    });
}

int list_connections(const RemoteOptions& options) {
    return list("connections", options, [](const Json& row) {
        return fmt::format("{:<16} {:<11} {}, port {}", field(row, "partition"),
                           field(row, "state"), ends_of(row), field(row, "service"));
    });
}

int list_usage(const RemoteOptions& options) {
    return list("usage", options, [is_first = true](const Json& row) mutable {
        constexpr std::string_view kLine = "{:<16} {:<24} {:<16} {:>16} {:>16}{}";
        const std::string heading = fmt::format(kLine, "TENANT", "ENDPOINT", "PARTITION",
                                                "BYTES SENT", "BYTES RECEIVED", "\n");
        return (std::exchange(is_first, false) ? heading : "") +
               fmt::format(kLine, field(row, "tenant"), field(row, "endpoint"),
                           field(row, "partition"), field(row, "sent_bytes"),
                           field(row, "received_bytes"), row.at("current") ? "" : "  ended");
    });
}

int add_port(const RemoteOptions& options) {
    RemoteOptions request = options;
    std::string& device = request.fields.at("device");
    const NamedValue given(device);
    if (given.name) request.fields["name"] = *given.name;
    device = given.value;
    // The gateway has another working directory.
    constexpr std::string_view kSocket = ",iface=";
    if (const std::size_t at = device.find(kSocket);
        (device.starts_with("net_vhost") || device.starts_with("eth_vhost")) &&
        at != std::string::npos && device[at + kSocket.size()] != '/')
        device.insert(at + kSocket.size(), std::filesystem::current_path() / "");
    const Json result = ask("port-add", request);
    if (!options.json) fmt::print("added port {}\n", field(result, "port"));
    return kSuccess;
}

int remove_port(const RemoteOptions& options) {
    const Json result = ask("port-remove", options);
    const bool removed = result.at("removed");
    const std::string hint = result.contains("device_of")
                                 ? "; that is the device of port " + field(result, "device_of")
                                 : "";
    if (!options.json)
        fmt::print("{} {}{}\n", removed ? "removed port" : "there is no port",
                   field(result, "port"), hint);
    return removed ? kSuccess : kNegative;
}

int list_ports(const RemoteOptions& options) {
    return list("port-list", options, [](const Json& row) {
        std::string notes = row.at("added") ? ", added" : "";
        for (const auto& [key, words] :
             {std::pair{"access", "access VLAN"}, {"vlans", "VLANs"}, {"waiting", "waiting:"}}) {
            if (!row.at(key).is_null()) notes += fmt::format(", {} {}", words, field(row, key));
        }
        return fmt::format("{:<20} {:<4} {}{}", field(row, "name"),
                           row.at("link_up") ? "up" : "down", field(row, "device"), notes);
    });
}

int list_fdb(const RemoteOptions& options) {
    return list("fdb", options, [](const Json& row) {
        return fmt::format("{}, idle for {} s", hop_line(row), field(row, "idle_seconds"));
    });
}

int list_routes(const RemoteOptions& options) {
    return list("routes", options, [](const Json& row) {
        std::string ways = row.at("next_hops").empty() ? field(row, "type") : "";
        for (const Json& hop : row.at("next_hops"))
            ways += (ways.empty() ? "" : "; ") + hop_line(hop);
        return fmt::format("{:<24} {}{}", field(row, "prefix"),
                           row.contains("vrf") ? fmt::format("in VRF {}: ", field(row, "vrf")) : "",
                           ways);
    });
}

int list_neighbours(const RemoteOptions& options) {
    return list("neighbours", options, [](const Json& row) {
        return fmt::format("{:<24} {:<10} {}", field(row, "address"), field(row, "state"),
                           hop_line(row));
    });
}

int add_qp(const RemoteOptions& options) {
    const Json result = ask("add-qp", options);
    const bool added = result.at("added");
    if (!options.json) {
        fmt::print("{}\n", added ? fmt::format("added {} in {}", ends_of(result["qp"]),
                                               field(result["qp"], "partition"))
                                 : "refused: " + field(result, "reason"));
    }
    return added ? kSuccess : kNegative;
}

int remove_qp(const RemoteOptions& options) {
    const Json result = ask("remove-qp", options);
    const bool removed = result.at("removed");
    if (!options.json)
        fmt::print("{}\n", removed ? "removed " + ends_of(result["qp"]) : "there is no such QP");
    return removed ? kSuccess : kNegative;
}

int drain(const RemoteOptions& options) {
    const Json peers = change_membership("drain", options).at("peers");
    const auto is_out = [](const Json& member) { return member.at("state") == "NOTACTIVE"; };
    if (std::all_of(peers.begin(), peers.end(), is_out)) {
        fmt::print(stderr,
                   "warning: this member hears no other that can forward; if traffic has stopped, "
                   "run `rocegate resume`\n");
    }
    return kSuccess;
}

int resume(const RemoteOptions& options) {
    change_membership("resume", options);
    return kSuccess;
}

}  // namespace rocegate::app
