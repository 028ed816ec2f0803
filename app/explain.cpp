#include <fmt/core.h>

#include "admin/store.hpp"
#include "app/commands.hpp"
#include "app/rows.hpp"
#include "base/printable.hpp"
#include "mgmt/connection.hpp"
#include "mgmt/explanation.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::app {

namespace {

void print_way_out(const Json& way) {
    fmt::print("  {:<12} {}{}\n", "way out", way.at("hops").empty() ? "none: " : "",
               field(way, "why"));
    for (const Json& hop : way.at("hops")) fmt::print("  {:<12} {}\n", "", hop_line(hop));
}

}  // namespace

int explain(const ExplainOptions& options) {
    Json request{
        {"command", "explain"}, {"source", options.source}, {"destination", options.destination}};
    if (options.network) request["network"] = *options.network;
    if (options.pkey) request["pkey"] = *options.pkey;
    if (options.service) request["service"] = *options.service;
    Json answer;
    if (options.policy) {
        mgmt::Explanation own =
            mgmt::explain(admin::load_policy(*options.policy, options.etcd), request);
        answer = std::move(own.answer);
        // The gateway's policy may not know the names.
        request["source"] = own.flow.source.to_string();
        request["destination"] = own.flow.destination.to_string();
        if (answer.contains("network")) request["network"] = answer["network"];
    }
    if (options.control) {
        const Json live = mgmt::Connection::to(*options.control).call(request);
        if (!options.policy) answer = live;
        answer["way_out"] = live.at("way_out");
    }

    const Json lines = answer.at("lines");
    answer.erase("lines");
    if (options.json) {
        fmt::print("{}\n", to_line(answer));
    } else {
        for (const Json& line : lines) fmt::print("{}\n", printable(line.get<std::string>()));
        if (answer.contains("way_out")) print_way_out(answer["way_out"]);
    }
    return answer.at("verdict") == "forward" ? kSuccess : kNegative;
}

}  // namespace rocegate::app
