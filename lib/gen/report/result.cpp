#include "gen/report/result.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace rocegate::gen {

void Trial::set_target(const Rate& rate) {
    target = rate.amount;
    if (rate.unit == Rate::Unit::frames) return;
    const auto frames = static_cast<double>(std::max<std::uint64_t>(tally.frames, 1));
    *target /= 8 * (static_cast<double>(tally.bytes) / frames + kWireOverhead);
}

double Trial::goodput() const {
    return gigabits(role == Role::server ? tally.transport.delivered_bytes
                                         : tally.transport.completed_bytes);
}

std::uint64_t Trial::lost() const {
    if (!is_checked || role != Role::both) return 0;
    return tally.data_frames - std::min(tally.data_frames, tally.arrivals.good);
}

bool Trial::has_no_violations() const {
    return tally.arrivals.leaked == 0 &&
           std::ranges::none_of(kArrivalKinds, [&](const ArrivalKind& kind) {
               return kind.fault != nullptr && tally.arrivals.*kind.count > 0;
           });
}

bool Trial::is_clean() const {
    return cut_short.empty() && has_no_violations() &&
           lost() + tally.arrivals.reordered + tally.arrivals.damaged +
                   tally.transport.retransmitted + tally.transport.failed ==
               0;
}

bool Trial::passed() const {
    if (!is_reliable) return is_clean();
    const Transport& counts = tally.transport;
    return cut_short.empty() && has_no_violations() && counts.failed == 0 &&
           (role != Role::both || (counts.delivered == counts.completed &&
                                   counts.delivered_bytes == counts.completed_bytes));
}

std::string_view Trial::limit() const {
    if (target && met_target()) return "target";
    const bool was_slowed =
        lost() + tally.transport.retransmitted + tally.transport.cnps_received > 0;
    return was_slowed || blocked_seconds > 0.02 * seconds ? "device" : "generator";
}

bool Result::passed() const {
    const bool has_served = trial.role != Role::server || handshakes.completed > 0;
    return cut_short.empty() && discovery_failure.empty() && has_served &&
           (search.empty() ? trial.passed() : trial.is_clean()) &&
           handshakes.refused + handshakes.timed_out == 0 &&
           std::ranges::all_of(search, &Trial::has_no_violations);
}

bool Result::has_searched() const {
    return !search.empty() && (sweep.empty() ? cut_short : sweep.back().cut_short).empty();
}

std::string Result::diagnosis() const {
    if (!discovery_failure.empty())
        return fmt::format("The links are up, but {}.", discovery_failure);
    if (!trial.is_checked || trial.tally.arrivals.good > 0 || handshakes.refused > 0 || passed())
        return {};
    // Nothing can be said of a path that was not tried.
    if (!cut_short.empty() && trial.role != Role::server && trial.tally.data_frames == 0 &&
        handshakes.timed_out == 0)
        return {};
    std::string text = "The links are up";
    const bool is_routed = std::ranges::any_of(ports, &PortResult::has_router);
    if (is_routed || trial.role == Role::client) text += " and the next hops are known";
    if (trial.role == Role::server) {
        text += ", but no client has connected.";
    } else if (handshakes.completed == 0 && handshakes.timed_out > 0) {
        text += fmt::format(trial.role == Role::both ? fmt::runtime(", but no {} came back.")
                                                     : fmt::runtime(", but no {} was answered."),
                            handshakes.unanswered);
    } else {
        text += handshakes.completed > 0 ? ", and handshakes pass, but no good data came back. "
                                           "Does the path carry frames of this size? If not, "
                                           "lower --mtu."
                                         : ", but no good data came back.";
    }
    for (const PortResult& port : ports) {
        text += fmt::format(" Port {} sent {} frames and received {}.", quote(port.name), port.sent,
                            port.received);
        if (handshakes.completed > 0 && port.max_frame < wire::kMaxFrameBytes)
            text += fmt::format(" Its MTU allows frames of up to {} bytes.", port.max_frame);
    }
    if (!is_routed && trial.role == Role::both && handshakes.completed == 0) {
        text +=
            " The frames went straight to the generator's own MACs. If a router is in the "
            "path, give each port an --address and a --next-hop. If a gateway is, give its "
            "--policy.";
    }
    return text;
}

}  // namespace rocegate::gen
