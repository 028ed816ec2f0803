#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>

#include "gen/engine/tally.hpp"
#include "gen/plan/load.hpp"
#include "gen/signalling/connection_manager.hpp"

namespace rocegate::gen {

inline constexpr const char* kInterrupted = "it was interrupted";

/// The rates over a stretch of a trial.
struct Sample {
    double seconds;  // at its end
    double sent_per_second;
    double received_per_second;
    std::vector<double> bits_by_qp;  // of payload, if there are few QPs
};

struct QpResult {
    wire::IpAddress source;
    wire::IpAddress destination;
    wire::Qpn qpn{};
    TrafficClass data_class;
    QpTally tally;
};

/// One run at one rate.
struct Trial {
    bool is_checked = false;
    bool is_reliable = false;
    Role role = Role::both;
    std::optional<double> target;  // frames a second
    double seconds = 0;
    double blocked_seconds = 0;  // time in which a port accepted no more frames
    std::string cut_short;       // why it ended before its load did, if so
    Tally tally;
    std::vector<Sample> timeline;
    std::vector<QpResult> qps;
    std::optional<double> fairness;
    std::optional<double> settled_fairness;  // over the second half of its duration

    /// A rate in bits is converted to frames a second by the mean size of the frames sent.
    void set_target(const Rate& rate);
    double per_second(std::uint64_t count) const {
        return seconds > 0 ? static_cast<double>(count) / seconds : 0;
    }
    double gigabits(std::uint64_t bytes) const { return 8e-9 * per_second(bytes); }
    double rate() const { return per_second(tally.frames); }
    /// In Gbit/s, of the messages that were completed, or that a server has taken.
    double goodput() const;
    /// Data frames that did not come back. It is 0 with a peer, whose counts are not known here.
    std::uint64_t lost() const;
    /// Whether the path did nothing but delay, lose or damage frames.
    bool has_no_violations() const;
    /// Whether it ran to its end, and nothing at all went wrong.
    bool is_clean() const;
    /// Whether it is clean, or in reliable mode, whether every message got through once.
    bool passed() const;
    /// A virtual port slows the sender down where a wire would lose frames, so a trial must also
    /// reach its rate.
    bool met_target() const { return !target || rate() >= 0.99 * *target; }
    /// What set the rate: "target", "device" or "generator".
    std::string_view limit() const;
};

struct PortResult {
    std::string name;
    bool has_router = false;
    std::uint32_t max_frame = 0;
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::map<std::string, std::uint64_t> pause_counters;
};

/// The search for one size of message.
struct SweepStep {
    std::uint32_t payload;
    Trial best;
    std::string cut_short;
};

struct Result {
    Trial trial;  // after a search, the fastest that lost nothing
    std::vector<Trial> search;
    std::vector<SweepStep> sweep;
    HandshakeCounts handshakes;
    std::vector<PortResult> ports;
    std::string discovery_failure;        // why no traffic could begin
    std::optional<std::uint64_t> rounds;  // of a collective
    std::string cut_short;  // why the run, the search or the sweep did not reach its end, if so
    std::vector<std::uint32_t> untried_sizes;  // of a sweep

    bool passed() const;
    /// Whether the search, or a sweep's last one, ran to its end.
    bool has_searched() const;
    /// Says how far things got, if nothing came back.
    std::string diagnosis() const;
};

inline constexpr std::array<std::pair<const char*, double>, 5> kPercentiles{
    {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"p99.9", 99.9}, {"max", 100}}};

inline double microseconds(const Latency& delays, double percent) {
    return to_seconds(delays.percentile(percent)) * 1e6;
}

nlohmann::ordered_json to_json(const Result& result);
std::string to_text(const Result& result, bool lists_qps);
/// One page that needs no other file.
std::string to_html(const Result& result);

}  // namespace rocegate::gen
