#include "analysis/rows.hpp"

#include <absl/hash/hash.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/bit_rate.hpp"
#include "policy/access.hpp"

namespace rocegate::analysis {

namespace {

/// An ordered object copies all its members each time that it grows.
Json object_with_room(std::size_t members) {
    Json json = Json::object();
    json.get_ref<Json::object_t&>().reserve(members);
    return json;
}

Json counts_of(const Counts& counts) {
    Json json;
    for (const CountKind& kind : kCountKinds) json[kind.name] = counts.*kind.count;
    return json;
}

Json spread_of(const Spread& spread, double unit) {
    if (spread.count == 0) return {};
    const auto scaled = [&](std::uint64_t value) { return static_cast<double>(value) / unit; };
    Json json = object_with_room(4);
    json["samples"] = spread.count;
    json["min"] = scaled(spread.least);
    json["mean"] = scaled(spread.sum) / static_cast<double>(spread.count);
    json["max"] = scaled(spread.most);
    return json;
}

const char* transport_of(const Direction& direction) {
    if (direction.counts.frames == 0) return "none";
    if (direction.qpn == wire::Qpn::cm) return "cm";
    switch (direction.transport) {
    case IBV_OPCODE_RC: return "rc";
    case IBV_OPCODE_UC: return "uc";
    case IBV_OPCODE_UD: return "ud";
    case wire::kOpcodeClassXrc: return "xrc";
    default: return "vendor";
    }
}

wire::NetworkId network_of(const policy::Policy& policy, std::uint32_t scope) {
    const bool has_vni = (scope & wire::Digest::kVni) != 0;
    const policy::Network* listed =
        has_vni ? policy.networks().of_vni(scope & wire::kMaxVni) : nullptr;
    return listed != nullptr
               ? listed->id
               : policy.networks().of_vlan(has_vni ? 0 : static_cast<std::uint16_t>(scope));
}

/// Adds to a conclusion `policed` the limits that the row's frames have to pass.
void name_rates(const policy::Policy& policy, std::array<policy::EndpointId, 2> ends,
                const policy::Partition* partition, Json& findings) {
    std::vector<std::string> limits;
    const auto add = [&](const char* kind, const auto& limited) {
        if (!limited.rate) return;
        std::string text =
            fmt::format("{} \"{}\" has {}", kind, limited.name, rate_text(*limited.rate));
        if (std::ranges::count(limits, text) == 0) limits.push_back(std::move(text));
    };
    for (const policy::EndpointId id : ends) {
        if (id == policy::kNoEndpoint) continue;
        add("endpoint", policy.endpoint(id));
        if (!policy.tenant_of(id).empty())
            add("part", policy.model().parts[policy.endpoint(id).tenant()]);
    }
    if (partition != nullptr) add("partition", *partition);
    for (Json& finding : findings) {
        if (finding.at("kind") != "policed" || limits.empty()) continue;
        finding["evidence"].get_ref<std::string&>() +=
            fmt::format(" In the policy, {}.", fmt::join(limits, ", and "));
    }
}

void add_names(const policy::Policy& policy, const Direction& direction, Json& json) {
    const auto& [source, destination, scope] = direction.hosts;
    const wire::NetworkId network = network_of(policy, scope);
    const policy::EndpointId from = policy.endpoint_at(source, network);
    const policy::EndpointId to = policy.endpoint_at(destination, network);
    const auto name_of = [&](policy::EndpointId id) {
        return id == policy::kNoEndpoint ? Json() : Json(policy.endpoint(id).name);
    };
    // As the gateway chooses, but for the service, which data does not show.
    const auto admits = [&](const policy::Partition& each) {
        return each.learns || direction.has_handshake;
    };
    policy::Access access{Verdict::no_partition};
    if (from != policy::kNoEndpoint && destination.is_multicast()) {
        access = access_to_group(policy, from, destination, direction.pkey);
    } else if (from != policy::kNoEndpoint && to != policy::kNoEndpoint) {
        access = choose_partition(policy, from, to,
                                  direction.pkey.is_valid() ? direction.pkey : wire::kDefaultPKey,
                                  admits, Verdict::forward);
    }
    if (!policy.networks().empty()) json["network"] = policy.networks().name_of(network);
    json["source_endpoint"] = name_of(from);
    json["destination_endpoint"] = name_of(to);
    json["partition"] = access ? Json(access.partition->name) : Json();
    if (direction.is_limited())
        name_rates(policy, {from, to}, access ? access.partition : nullptr, json["findings"]);
}

}  // namespace

Owner owner_in(const policy::Policy& policy, const Hosts& hosts) {
    const wire::NetworkId network = network_of(policy, hosts.scope);
    const policy::EndpointId from = policy.endpoint_at(hosts.source, network);
    const policy::EndpointId to = policy.endpoint_at(hosts.destination, network);
    for (const policy::EndpointId id : {from, to}) {
        if (!policy.tenant_of(id).empty()) return absl::HashOf(policy.tenant_of(id));
    }
    // Unlike their numbers, the names of endpoints outlast a reload.
    const auto hash_of = [&](policy::EndpointId id) -> Owner {
        return id == policy::kNoEndpoint ? 0 : absl::HashOf(policy.endpoint(id).name, network);
    };
    return hash_of(from) + hash_of(to);
}

Snapshot::Snapshot(Points& points, std::vector<std::string> names) : names_(std::move(names)) {
    for (const Analyser& analyser : points.finish()) add(analyser);
    overlaps_ = points.take_overlaps();
}

void Snapshot::add(const Analyser& analyser) {
    if (points_.empty()) {
        timeline_ = analyser.timeline();
        timeline_end_ = totals_ = analyser.totals();
    }
    missed_ += analyser.untracked();
    forgotten_ += analyser.forgotten();
    Point& point = points_.emplace_back(
        Point{{}, analyser.pauses(), analyser.latest(), analyser.latest_miss()});
    point.directions.reserve(analyser.directions().size() + 1);
    // The two of a pair are copied together, so that each can point to the other's copy.
    for (const auto& [key, direction] : analyser.directions()) {
        if (direction.partner != nullptr && std::less()(direction.partner, &direction)) continue;
        Direction& copy = point.directions.emplace_back(direction);
        if (direction.partner == nullptr) continue;
        copy.partner = &point.directions.emplace_back(*direction.partner);
        copy.partner->partner = &copy;
    }
}

std::vector<Snapshot::Row> Snapshot::conclude() {
    std::vector<Row> rows;
    absl::flat_hash_map<Analyser::Key, std::vector<View>> views;
    for (Point& point : points_) {
        for (Direction& direction : point.directions) direction.settle(totals_);
        const Findings findings(point.directions, points_.front().pauses, point.latest,
                                point.latest_miss);
        for (const Direction& direction : point.directions) {
            if (direction.counts.frames == 0) continue;
            View view{&direction, findings.of(direction)};
            if (points_.size() == 1) {
                rows.push_back({std::move(view)});
            } else {
                views[{direction.hosts, direction.qpn}].push_back(std::move(view));
            }
        }
        // Pauses that belong to no flow get a row of no frames, for which there is room.
        if (auto pauses = findings.of_links(); !pauses.empty() && &point == &points_.front())
            rows.push_back({{&point.directions.emplace_back(), std::move(pauses)}});
    }
    if (points_.size() > 1) totals_ = {};
    for (const auto& [key, each] : views) {
        const Counts& counts = rows.emplace_back(row_of(key, each)).view.direction->counts;
        for (const CountKind& kind : kCountKinds) totals_.*kind.count += counts.*kind.count;
    }
    return rows;
}

Snapshot::Row Snapshot::row_of(const Analyser::Key& key, const std::vector<View>& views) {
    if (views.size() == 1) return {views.front()};
    Row row{merge(views, names_)};
    row.view.direction = &merged_.emplace_back(
        merge_counts(views, row.view, overlaps_ ? &(*overlaps_)[key] : nullptr));
    return row;
}

Json Snapshot::summary() const {
    Json summary = counts_of(totals_);
    summary.update({{"missed", missed_},
                    {"forgotten_directions", forgotten_},
                    {"step_seconds", to_seconds(timeline_.step())}});
    Json& timeline = summary["timeline"] = Json::array();
    for (const Counts& point : timeline_.points()) timeline.push_back(counts_of(point));
    timeline.push_back(counts_of(timeline_end_));
    return summary;
}

Json Snapshot::json_of(const Row& row) {
    const Direction& direction = *row.view.direction;
    const Hosts& hosts = direction.hosts;
    Json json = object_with_room(48);
    json["source"] = hosts.source.to_string();
    json["destination"] = hosts.destination.to_string();
    json["qpn"] = number(direction.qpn);
    for (const CountKind& kind : kCountKinds) json[kind.name] = direction.counts.*kind.count;

    if (hosts.scope != 0)
        json[(hosts.scope & wire::Digest::kVni) != 0 ? "vni" : "vlan"] =
            hosts.scope & wire::kMaxVni;
    const double seconds = to_seconds(direction.last_seen - direction.first_seen);
    const auto rate = [&](std::uint64_t count) {
        return seconds > 0 ? static_cast<double>(count) / seconds : 0;
    };
    json["transport"] = transport_of(direction);
    json["peer_qpn"] = direction.partner != nullptr ? Json(number(direction.partner->qpn)) : Json();
    json["connections"] = direction.connections;
    json["seconds"] = seconds;
    json["pps"] = rate(row.timed->delivered().frames);
    json["bps"] = 8 * rate(row.timed->delivered().bytes);
    json["messages"] = direction.messages;
    json["message_bytes"] = direction.message_bytes;
    json["message_size"] = spread_of(direction.message_sizes, 1);
    json["ack_time_us"] = spread_of(direction.answer_times, 1e3);
    json["mtu"] = direction.mtu() == 0 ? Json() : Json(direction.mtu());
    const auto& naks = direction.nak_kinds;
    Json& kinds = json["nak_kinds"] = object_with_room(4);
    kinds["sequence"] = naks[Direction::kSequence];
    kinds["invalid_request"] = naks[Direction::kInvalidRequest];
    kinds["access"] = naks[Direction::kAccess];
    kinds["operation"] = naks[Direction::kOperation];
    Json classes = Json::array();
    for (std::uint64_t left = direction.classes; left != 0; left &= left - 1)
        classes.push_back(std::countr_zero(left));
    json["dscp"] = std::move(classes);
    Json findings = Json::array();
    for (const Finding& finding : row.view.findings) {
        findings.push_back({{"kind", finding.kind},
                            {"evidence", finding.evidence},
                            {"weight", finding.weight},
                            {"alternatives", finding.alternatives}});
    }
    json["findings"] = std::move(findings);
    return json;
}

void Snapshot::visit_rows(const policy::Policy* policy, absl::FunctionRef<void(Json)> visit) {
    std::vector<Row> rows = conclude();
    std::ranges::sort(rows, {}, [](const Row& row) {
        const Direction& own = *row.view.direction;
        return std::tie(own.first_seen, own.hosts.source, own.hosts.destination, own.hosts.scope,
                        own.qpn);
    });
    for (const Row& row : rows) {
        Json json = json_of(row);
        if (policy != nullptr) add_names(*policy, *row.view.direction, json);
        visit(std::move(json));
    }
}

}  // namespace rocegate::analysis
