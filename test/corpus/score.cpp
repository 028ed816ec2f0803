#include "test/corpus/score.hpp"

#include <fmt/core.h>

#include "analysis/rows.hpp"
#include "test/corpus/truth.hpp"
#include "wire/cut_frame.hpp"
#include "wire/icrc.hpp"

namespace rocegate::corpus {

using wire::Digest;

namespace {

constexpr std::array kPointNames{"the client", "the server"};

std::vector<Json> analyse(std::vector<Record> records) {
    analysis::Points points(1024);
    for (Record& record : records) {
        const std::size_t kept = record.bytes.size();
        record.bytes.resize(record.wire_size);
        const bool is_whole =
            kept == record.wire_size || wire::restore(record.bytes, kept) == wire::Kept::all;
        if (const auto pause = Digest::of_pause(record.bytes, record.time)) {
            points.add(*pause, nullptr, record.point);
            continue;
        }
        wire::Frame frame;
        wire::parse(record.bytes, frame);
        Digest digest;
        digest.take(frame, record.wire_size, record.time);
        if (!is_whole) digest.flags |= Digest::kLacksPayload;
        if (!has_good_icrc(frame)) digest.flags |= Digest::kHasBadIcrc;
        points.add(digest, nullptr, record.point);
        digest.flags |= Digest::kDroppedByRate;
        if (record.is_policed) points.add(digest, nullptr, record.point);
    }
    std::vector<Json> rows;
    analysis::Snapshot(points, {kPointNames.begin(), kPointNames.end()})
        .visit_rows(nullptr, [&](Json row) { rows.push_back(std::move(row)); });
    return rows;
}

/// The flow and the sender of each QP number.
std::map<std::uint32_t, std::pair<std::uint32_t, Side>> owners_of(
    std::span<const Transit> transits) {
    std::map<std::uint32_t, std::pair<std::uint32_t, Side>> owners;
    for (const Transit& transit : transits) {
        wire::Frame frame;
        wire::parse(transit.bytes, frame);
        if (frame.is_roce()) owners[number(frame.qpn())] = {transit.flow, transit.sender};
    }
    return owners;
}

/// The kinds that a finding names, its own first, with "" in place of those that are not true.
std::vector<std::string> true_causes(const Scenario& scenario, const Truth& truth,
                                     const Json& finding, std::uint32_t flow, Side sender) {
    const std::string kind = finding.at("kind");
    const std::string evidence = finding.at("evidence");
    const Side point = evidence.starts_with("At the client")   ? kClient
                       : evidence.starts_with("At the server") ? kServer
                                                               : scenario.point;
    std::vector<std::string> causes{truth.holds(kind, sender, point, flow) ? kind : ""};
    if (evidence.find("lost between") != std::string::npos) {
        const std::string way =
            fmt::format("between {} and {}", kPointNames[sender], kPointNames[other(sender)]);
        if (!truth.holds("loss_before", sender, other(sender), flow) ||
            evidence.find(way) == std::string::npos)
            causes.front().clear();
    }
    for (const Json& each : finding.at("alternatives")) {
        // What may have been lost before, instead of the requests after, are their answers.
        const Side whose = kind == "loss_after" && each == "loss_before" ? other(sender) : sender;
        causes.push_back(truth.holds(each.get<std::string>(), whose, point, flow)
                             ? each.get<std::string>()
                             : "");
    }
    return causes;
}

}  // namespace

void Score::add(const Scenario& scenario) {
    std::vector<Transit> transits = simulate(scenario);
    const std::vector<Json> rows = analyse(capture(scenario, transits));
    const Truth truth(scenario, transits);
    const auto owners = owners_of(transits);
    ++captures;
    healthy_captures += scenario.faults.empty() ? 1 : 0;
    std::set<std::string> named;
    for (const Json& row : rows) {
        if (row.at("frames") == 0) continue;
        const auto [flow, sender] = owners.at(row.at("qpn"));
        if (!row.at("peer_qpn").is_null()) {
            ++pairs;
            if (owners.at(row.at("peer_qpn")).first != flow) {
                ++false_pairs;
                mistakes.push_back("false pair: " + scenario.describe());
            }
        }
        for (const Json& finding : row.at("findings")) {
            const auto causes = true_causes(scenario, truth, finding, flow, sender);
            const bool is_true = std::ranges::any_of(causes, &std::string::size);
            Kind& kind = kinds[finding.at("kind")];
            ++kind.conclusions;
            kind.true_ones += is_true ? 1 : 0;
            kind.true_as_first += causes.front().empty() ? 0 : 1;
            // Reordering that the capture shows must be concluded, and not just mentioned.
            for (const std::string& cause : causes) {
                if (cause != "reordering" || cause == finding.at("kind").get<std::string>())
                    named.insert(cause);
            }
            if (is_true) continue;
            false_in_healthy += scenario.faults.empty() ? 1 : 0;
            mistakes.push_back(fmt::format("false {}: {}: QP {}: {}",
                                           finding.at("kind").get<std::string>(),
                                           scenario.describe(), to_line(row.at("qpn")),
                                           finding.at("evidence").get<std::string>()));
        }
    }
    for (const std::string& kind : truth.shown()) {
        // A loss is found only if its place is, unless no answers show that.
        const bool is_found =
            named.contains(kind) || (kind.starts_with("loss") && named.contains("loss") &&
                                     (scenario.is_one_way || scenario.begins_at_psn_0));
        ++kinds[kind].shown;
        kinds[kind].found += is_found ? 1 : 0;
        if (!is_found) mistakes.push_back(fmt::format("missed {}: {}", kind, scenario.describe()));
    }
}

void Score::add_corpus(std::uint64_t first_seed, unsigned healthy, unsigned of_each_fault,
                       unsigned of_each_pair) {
    // A scenario draws from several generators, with the seeds that follow its own.
    std::uint64_t seed = first_seed;
    const auto add_some = [&](unsigned count, const std::set<Fault>& faults) {
        for (unsigned i = 0; i < count; ++i) add({seed += 10, faults});
    };
    add_some(healthy, {});
    for (std::size_t one = 0; one < kFaultNames.size(); ++one) {
        add_some(of_each_fault, {static_cast<Fault>(one)});
        for (std::size_t two = 0; two < one; ++two)
            add_some(of_each_pair, {static_cast<Fault>(one), static_cast<Fault>(two)});
    }
}

}  // namespace rocegate::corpus
