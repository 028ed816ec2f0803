#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "gen/report/result.hpp"

namespace rocegate::gen {

namespace {

std::string describe_search(const Result& result) {
    std::string text = "Target Mpps   Sent Mpps        Lost\n";
    for (const Trial& trial : result.search) {
        text += fmt::format("{:>11} {:>11.3f} {:>11}{}\n",
                            trial.target ? fmt::format("{:.3f}", *trial.target / 1e6) : "flat out",
                            trial.rate() / 1e6, trial.lost(),
                            trial.cut_short.empty() ? "" : "   cut short");
    }
    if (!result.has_searched()) return text + "The search did not reach its end.\n\n";
    if (!result.trial.is_clean()) return text + "Frames went wrong at every rate tried.\n\n";
    return text + fmt::format("The zero-loss rate is {:.3f} Mpps.\n\n", result.trial.rate() / 1e6);
}

std::string describe_sweep(const Result& result) {
    std::string text = " Payload   Zero-loss Mpps     Gbit/s\n";
    for (const auto& [payload, best, cut_short] : result.sweep) {
        if (!cut_short.empty()) {
            text += fmt::format("{:>8} {:>16}\n", payload, "cut short");
            continue;
        }
        const double share = best.is_clean() ? 1 : 0;
        text += fmt::format("{:>8} {:>16.3f} {:>10.2f}\n", payload, share * best.rate() / 1e6,
                            share * best.gigabits(best.tally.bytes));
    }
    for (const std::uint32_t payload : result.untried_sizes)
        text += fmt::format("{:>8} {:>16}\n", payload, "not tried");
    return text + fmt::format("\nThe rest is for {} bytes.\n", result.sweep.back().payload);
}

std::string describe_delays(std::string_view label, const Latency& delays) {
    if (delays.samples() == 0) return {};
    std::string text(label);
    for (const auto& [name, percent] : kPercentiles)
        text += fmt::format("{} {:.1f}{}", name, microseconds(delays, percent),
                            percent < 100 ? ", " : "\n");
    return text;
}

std::string describe_faults(const Tally& tally) {
    std::vector<std::string> parts;
    for (std::size_t kind = 0; kind < tally.faults.size(); ++kind) {
        if (tally.faults.at(kind) > 0)
            parts.push_back(fmt::format("{} {}", tally.faults.at(kind), kFaultNames.at(kind)));
    }
    return parts.empty() ? "" : fmt::format("Faults      {}\n", fmt::join(parts, ", "));
}

std::string describe_arrivals(const Trial& trial) {
    const Arrivals& arrivals = trial.tally.arrivals;
    std::string text =
        trial.role == Role::both
            ? fmt::format("Came back   {} of {} good frames: {} lost, {} reordered, ",
                          arrivals.good, trial.tally.data_frames, trial.lost(), arrivals.reordered)
            : fmt::format("Received    {} good frames: ", arrivals.good);
    text += fmt::format("{} damaged, {} ECN-marked\n", arrivals.damaged, arrivals.marked);
    if (!trial.is_reliable) text += fmt::format("Leaked      {} faults\n", arrivals.leaked);
    for (const ArrivalKind& kind : kArrivalKinds) {
        if (kind.fault != nullptr && arrivals.*kind.count > 0)
            text += fmt::format("Wrong       {} frames {}\n", arrivals.*kind.count, kind.fault);
    }
    if (arrivals.remarked > 0)
        text += fmt::format("Remarked    {} frames came with another DSCP\n", arrivals.remarked);
    if (arrivals.pauses > 0) text += fmt::format("Paused      by {} frames\n", arrivals.pauses);
    return text;
}

std::string describe_transport(const Trial& trial) {
    const Transport& counts = trial.tally.transport;
    std::string text = fmt::format(
        "Messages    {} completed, {} delivered here: {:.3f} Gbit/s of goodput\n"
        "Recovery    {} frames retransmitted, after {} NAKs, {} RNR NAKs and {} timeouts\n"
        "Congestion  {} CNPs sent, {} received\n",
        counts.completed, counts.delivered, trial.goodput(), counts.retransmitted, counts.naks,
        counts.rnr_naks, counts.timeouts, counts.cnps_sent, counts.cnps_received);
    if (counts.failed > 0)
        text += fmt::format("Failed      {} QPs. The latest failure: {}\n", counts.failed,
                            trial.tally.failure);
    return text + describe_delays("Message µs  ", trial.tally.completion_times);
}

std::string describe_qps(const Trial& trial) {
    std::string text =
        fmt::format("\n{:<22} {:<22} {:>8} {:>4} {:>11} {:>9}{}\n", "Client", "Server", "QP",
                    "DSCP", "Frames", "Gbit/s", trial.is_reliable ? "    Resent      CNPs" : "");
    for (const auto& [source, destination, qpn, data_class, tally] : trial.qps) {
        text += fmt::format("{:<22} {:<22} {:#08x} {:>4} {:>11} {:>9.3f}", source.to_string(),
                            destination.to_string(), number(qpn), data_class.dscp, tally.frames,
                            trial.gigabits(tally.bytes));
        if (trial.is_reliable) text += fmt::format(" {:>9} {:>9}", tally.retransmitted, tally.cnps);
        text += tally.failure.empty() ? "\n" : fmt::format("  {}\n", tally.failure);
    }
    return text;
}

}  // namespace

std::string to_text(const Result& result, bool lists_qps) {
    const Trial& trial = result.trial;
    std::string text = result.sweep.empty() ? "" : describe_sweep(result);
    if (!result.search.empty()) text += describe_search(result);
    text += fmt::format("Sent        {} frames", trial.tally.frames);
    if (trial.seconds > 0)
        text += fmt::format(" in {:.2f} s: {:.3f} Mpps, {:.2f} Gbit/s", trial.seconds,
                            trial.rate() / 1e6, trial.gigabits(trial.tally.bytes));
    const HandshakeCounts& handshakes = result.handshakes;
    text += fmt::format("\nHandshakes  {} completed, {} refused, {} timed out\n",
                        handshakes.completed, handshakes.refused, handshakes.timed_out);
    if (handshakes.refused > 0)
        text += fmt::format("            the last refusal said {}\n", quote(handshakes.refusal));
    text += describe_faults(trial.tally);
    if (trial.is_checked) text += describe_arrivals(trial);
    for (const PortResult& port : result.ports) {
        for (const auto& [name, count] : port.pause_counters) {
            if (count > 0)
                text += fmt::format("Paused      {}: {} {}\n", quote(port.name), name, count);
        }
    }
    text += describe_delays("Latency µs  ", trial.tally.latency);
    if (trial.is_reliable) text += describe_transport(trial);
    if (trial.fairness && (trial.is_reliable || lists_qps)) {
        text += fmt::format("Fairness    {:.3f} by Jain's index{}\n", *trial.fairness,
                            trial.settled_fairness ? fmt::format(", and {:.3f} in the second half",
                                                                 *trial.settled_fairness)
                                                   : "");
    }
    if (result.rounds && result.passed()) {
        text += fmt::format("Collective  {} rounds in {:.3f} ms, or {:.3f} ms each\n",
                            *result.rounds, 1e3 * trial.seconds,
                            1e3 * trial.seconds / static_cast<double>(*result.rounds));
    }
    if (lists_qps && !trial.qps.empty()) text += describe_qps(trial);
    if (!result.cut_short.empty())
        text += fmt::format("The run was cut short, and has not passed: {}.\n", result.cut_short);
    if (const std::string diagnosis = result.diagnosis(); !diagnosis.empty())
        return text + diagnosis + "\n";
    // In reliable mode the window or the peer may be the limit, too.
    if (!trial.is_reliable && result.cut_short.empty() && trial.rate() > 0 &&
        trial.limit() == "generator")
        text += "The generator itself was the limit, so the device may be faster.\n";
    return text;
}

}  // namespace rocegate::gen
