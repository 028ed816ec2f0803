// Measures the conclusions of `rocegate flows` on captures whose truth is known.

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "drivers/capture/writer.hpp"
#include "test/corpus/score.hpp"

namespace rocegate::corpus {
namespace {

std::string share(unsigned part, unsigned whole) {
    return whole == 0 ? "-" : fmt::format("{:.1f}%", 100.0 * part / whole);
}

/// Returns whether every kind meets its targets.
bool report(const Score& score) {
    bool is_good = score.false_in_healthy == 0 && score.false_pairs == 0;
    fmt::print(
        "| Kind | Conclusions | True | True as named first | Faults shown | Found |\n"
        "|---|---|---|---|---|---|\n");
    for (const auto& [name, kind] : score.kinds) {
        fmt::print("| `{}` | {} | {} | {} | {} | {} |\n", name, kind.conclusions,
                   share(kind.true_ones, kind.conclusions),
                   share(kind.true_as_first, kind.conclusions), kind.shown,
                   share(kind.found, kind.shown));
        is_good = is_good && 100 * kind.true_ones >= 99 * kind.conclusions &&
                  10 * kind.found >= 9 * kind.shown;
    }
    fmt::print(
        "\n{} captures. The {} healthy ones have {} false conclusions. {} of {} directions "
        "are paired wrongly.\n",
        score.captures, score.healthy_captures, score.false_in_healthy, score.false_pairs,
        score.pairs);
    return is_good;
}

void write_captures(const Scenario& scenario, const std::string& prefix) {
    std::vector<Transit> transits = simulate(scenario);
    const std::vector<Record> records = capture(scenario, transits);
    for (const Side point : {kClient, kServer}) {
        if (!scenario.is_seen_at(point)) continue;
        drivers::CaptureWriter file(prefix + (point == kClient ? "-client.pcap" : "-server.pcap"),
                                    drivers::CaptureWriter::Format::pcap);
        for (const Record& record : records) {
            if (record.point == point) file.write(record.bytes, record.wire_size, record.time);
        }
        file.flush();
    }
    fmt::print("{}\n", scenario.describe());
}

int run(int argc, char** argv) {
    CLI::App app("Measures the conclusions of rocegate flows on simulated captures");
    std::uint64_t seed = 0;
    unsigned scale = 10;
    bool lists_mistakes = false;
    std::string prefix;
    std::vector<std::string> names;
    app.add_option("--seed", seed, "The first seed, or with --write that of the scenario");
    app.add_option("--scale", scale, "Hundreds of healthy captures; the others grow likewise");
    app.add_flag("--mistakes", lists_mistakes, "List each false conclusion and each missed fault");
    app.add_option("--write", prefix,
                   "Only write one scenario to PREFIX-client.pcap or PREFIX-server.pcap");
    app.add_option("--fault", names, "A fault of that scenario")
        ->check(CLI::IsMember(std::vector<std::string>(kFaultNames.begin(), kFaultNames.end())));
    CLI11_PARSE(app, argc, argv);
    if (!prefix.empty()) {
        std::set<Fault> faults;
        for (const std::string& name : names)
            faults.insert(
                static_cast<Fault>(std::ranges::find(kFaultNames, name) - kFaultNames.begin()));
        write_captures({seed, faults}, prefix);
        return 0;
    }
    Score score;
    score.add_corpus(seed, 100 * scale, 20 * scale, 2 * scale);
    if (lists_mistakes) {
        for (const std::string& line : score.mistakes) fmt::print("{}\n", line);
    }
    return report(score) ? 0 : 1;
}

}  // namespace
}  // namespace rocegate::corpus

int main(int argc, char** argv) {
    try {
        return rocegate::corpus::run(argc, argv);
    } catch (const std::exception& error) {
        static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
        return 2;
    }
}
