#include "mgmt/flow_analysis.hpp"

#include "analysis/rows.hpp"
#include "analysis/suggest.hpp"
#include "base/error.hpp"

namespace rocegate::mgmt {

namespace {

runtime::FlowWatch& watch_of(runtime::Gateway& gateway) {
    if (gateway.flow_watch() == nullptr)
        throw InputError("this gateway does not analyse flows; start it with --flows");
    return *gateway.flow_watch();
}

std::uint64_t unread_by(const runtime::FlowWatch& watch) {
    std::uint64_t frames = 0;
    for (const auto& entry : watch.other_transports()) frames += entry.second;
    return frames;
}

}  // namespace

Json list_flows(runtime::Gateway& gateway, Connection& client) {
    runtime::FlowWatch& watch = watch_of(gateway);
    auto snapshot = watch.read([](const auto& analyser) { return analysis::Snapshot(analyser); });
    snapshot.visit_rows(gateway.policy().get(), [&](Json row) {
        client.write({{"item", std::move(row)}});
    });
    Json summary = snapshot.summary();
    summary["missed"] = watch.status().missed;
    summary["unread"] = unread_by(watch);
    for (const auto& [transport, frames] : watch.other_transports())
        summary["notes"].push_back(wire::note_on_unanalysed(why_not_analysed(transport), frames));
    return summary;
}

Json suggest(runtime::Gateway& gateway) {
    runtime::FlowWatch& watch = watch_of(gateway);
    const auto [conversations, unrecorded] = watch.read([](const auto& analyser) {
        return std::pair(analyser.conversations(), analyser.unrecorded());
    });
    const analysis::Coverage coverage{.unread_frames =
                                          watch.status().missed + unread_by(watch) + unrecorded};
    return {{"policy", analysis::suggest_policy(conversations, watch.other_traffic(), coverage)}};
}

}  // namespace rocegate::mgmt
