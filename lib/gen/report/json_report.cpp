#include "base/json.hpp"
#include "gen/report/result.hpp"

namespace rocegate::gen {

namespace {

Json or_null(const std::optional<double>& value) {
    return value ? Json(*value) : Json();
}

Json or_null(std::string_view text) {
    return text.empty() ? Json() : Json(text);
}

Json percentiles_of(const Latency& delays) {
    Json json = Json::object();
    for (const auto& [name, percent] : kPercentiles) {
        if (delays.samples() > 0) json[name] = microseconds(delays, percent);
    }
    return json;
}

Json json_of(const Trial& trial) {
    const Tally& tally = trial.tally;
    Json json{{"seconds", trial.seconds},       {"sent", tally.frames},
              {"sent_data", tally.data_frames}, {"checked", trial.is_checked},
              {"lost", trial.lost()},           {"cut_short", or_null(trial.cut_short)}};
    for (const ArrivalKind& kind : kArrivalKinds) json[kind.name] = tally.arrivals.*kind.count;
    json.update({{"target_pps", or_null(trial.target)},
                 {"pps", trial.rate()},
                 {"gbps", trial.gigabits(tally.bytes)},
                 {"limit", trial.limit()},
                 {"latency_us", percentiles_of(tally.latency)},
                 {"fairness", or_null(trial.fairness)},
                 {"settled_fairness", or_null(trial.settled_fairness)}});
    if (!trial.is_reliable) return json;
    Json& reliable = json["reliable"];
    for (const auto& [name, count] : kTransportCounts) reliable[name] = tally.transport.*count;
    reliable.update({{"goodput_gbps", trial.goodput()},
                     {"completion_us", percentiles_of(tally.completion_times)},
                     {"failure", or_null(tally.failure)}});
    return json;
}

Json json_of(const QpResult& qp, const Trial& trial) {
    Json json{{"source", qp.source.to_string()}, {"destination", qp.destination.to_string()},
              {"qpn", number(qp.qpn)},           {"frames", qp.tally.frames},
              {"bytes", qp.tally.bytes},         {"gbps", trial.gigabits(qp.tally.bytes)},
              {"dscp", qp.data_class.dscp},      {"pcp", qp.data_class.pcp}};
    if (!trial.is_reliable) return json;
    json.update({{"messages", qp.tally.messages},
                 {"retransmitted", qp.tally.retransmitted},
                 {"cnps", qp.tally.cnps},
                 {"failure", or_null(qp.tally.failure)}});
    return json;
}

/// The rate is null if the search did not reach its end.
Json zero_loss_rate(const Trial& best, bool is_complete) {
    if (!is_complete) return {};
    return best.is_clean() ? best.rate() : 0;
}

}  // namespace

Json to_json(const Result& result) {
    Json json = json_of(result.trial);
    json["passed"] = result.passed();
    json["cut_short"] = or_null(result.cut_short);
    json["handshakes"] = {{"completed", result.handshakes.completed},
                          {"refused", result.handshakes.refused},
                          {"timed_out", result.handshakes.timed_out},
                          {"repeated_messages", result.handshakes.repeated}};
    for (std::size_t kind = 0; kind < kFaultNames.size(); ++kind) {
        std::uint64_t made = result.search.empty() ? result.trial.tally.faults.at(kind) : 0;
        for (const Trial& trial : result.search) made += trial.tally.faults.at(kind);
        json["faults"][std::string(kFaultNames.at(kind))] = made;
    }
    json["diagnosis"] = or_null(result.diagnosis());
    if (result.rounds && result.passed())
        json["collective"] = {{"rounds", *result.rounds}, {"seconds", result.trial.seconds}};
    for (const PortResult& port : result.ports) {
        json["ports"].push_back({{"name", port.name},
                                 {"sent", port.sent},
                                 {"received", port.received},
                                 {"pause_counters", port.pause_counters}});
    }
    for (const QpResult& qp : result.trial.qps) json["qps"].push_back(json_of(qp, result.trial));
    if (!result.search.empty())
        json["zero_loss_pps"] = zero_loss_rate(result.trial, result.has_searched());
    for (const Trial& trial : result.search) json["search"].push_back(json_of(trial));
    for (const SweepStep& step : result.sweep) {
        json["sweep"].push_back(
            {{"payload", step.payload},
             {"zero_loss_pps", zero_loss_rate(step.best, step.cut_short.empty())}});
        json["sweep"].back().update(json_of(step.best));
        json["sweep"].back()["cut_short"] = or_null(step.cut_short);
    }
    if (!result.sweep.empty()) json["untried_payloads"] = result.untried_sizes;
    return json;
}

}  // namespace rocegate::gen
