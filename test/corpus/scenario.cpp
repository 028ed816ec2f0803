#include "test/corpus/scenario.hpp"

#include <fmt/core.h>

#include "wire/icrc.hpp"
#include "wire/parser.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::corpus {

using namespace std::chrono_literals;

namespace {

constexpr std::size_t kSnapLength = 128;

/// Soft-RoCE gives each direction of a connection a port of its own.
void change_udp_port(std::uint8_t* bytes, const wire::Frame& frame) {
    const auto* udp = reinterpret_cast<const std::uint8_t*>(&frame.udp());
    bytes[udp - frame.data] ^= 0x20U;
    const std::uint32_t icrc = htole32(expected_icrc(frame));
    std::memcpy(bytes + (frame.icrc() - frame.data), &icrc, sizeof icrc);
}

/// The frame as a point sees it. Marks and damage happen between the points.
Record record_of(const Scenario& scenario, const Transit& transit, Side point) {
    Record record{transit.bytes, transit.bytes.size(), transit.passes[point], point,
                  transit.is_policed && point == transit.sender};
    if (point == kServer) record.time += scenario.clock_offset;
    wire::Frame frame;
    wire::parse(record.bytes, frame);
    if (scenario.has_two_udp_ports && transit.sender == kServer && frame.is_roce())
        change_udp_port(record.bytes.data(), frame);
    if (point != transit.sender && transit.is_marked) mark_congestion(record.bytes.data(), frame);
    if (point != transit.sender && transit.is_damaged)
        record.bytes[frame.icrc() - frame.data] ^= 1U;
    return record;
}

/// Adds the record, and its copies behind a queue whose length wanders.
void add_copies(const Scenario& scenario, Record record, Duration queue, std::vector<Record>& all) {
    wire::Frame frame;
    wire::parse(record.bytes, frame);
    for (unsigned copy = 0; copy < (frame.is_roce() ? scenario.copies : 1); ++copy) {
        all.push_back(record);
        if (scenario.is_cut) all.back().bytes.resize(std::min(kSnapLength, record.wire_size));
        record.time += queue;
        if (scenario.is_routed && frame.is_roce()) count_hop(record.bytes.data(), frame);
    }
}

}  // namespace

Scenario::Scenario(std::uint64_t number, std::set<Fault> chosen)
    : seed(number), faults(std::move(chosen)) {
    Random random(seed);
    qps = has(Fault::wrong_class) ? 4 : 1 + random.below(4);
    ipv6 = random.chance(0.4);
    has_ip_ids = !ipv6 && random.chance(0.7);
    begins_at_psn_0 = random.chance(0.3);
    acknowledges_every_duplicate = random.chance(0.3);
    const std::array<Duration, 4> delays{1us, 2us, 5us, 20us};
    to_point = {random.pick(delays), random.pick(delays)};
    between = has(Fault::short_timer) ? random.pick(std::array<Duration, 3>{2ms, 5ms, 20ms})
                                      : random.pick(std::array<Duration, 4>{1us, 5us, 30us, 1ms});
    point = random.chance(0.5) ? kClient : kServer;
    // Only a gateway knows of its rates, and it sees each frame once, in both directions.
    if (has(Fault::rate_limit)) {
        point = kClient;
        return;
    }
    has_two_points = random.chance(0.15);
    if (has_two_points) clock_offset = random.pick(std::array<Duration, 4>{0s, 100us, -3ms, 2s});
    if (random.chance(0.2)) copies = random.chance(0.7) ? 2 : 3;
    longest_queue = random.pick(std::array<Duration, 3>{2us, 20us, 300us});
    is_routed = random.chance(0.3);
    is_cut = random.chance(0.25);
    is_one_way = random.chance(0.15);
    begins_midway = random.chance(0.3);
    ends_early = random.chance(0.3);
    has_two_udp_ports = random.chance(0.5);
}

std::string Scenario::describe() const {
    std::string text = fmt::format("seed {}, {} QPs, {} us between, at the {}", seed, qps,
                                   between / 1us, point == kClient ? "client" : "server");
    for (const Fault fault : faults)
        text += fmt::format(", {}", kFaultNames.at(std::size_t(fault)));
    if (copies > 1) text += fmt::format(", {} copies within {} us", copies, longest_queue / 1us);
    for (const auto& [applies, words] : {std::pair(has_ip_ids, "IP IDs"),
                                         {begins_at_psn_0, "PSN 0"},
                                         {has_two_points, "two points"},
                                         {is_routed && copies > 1, "routed"},
                                         {is_cut, "cut"},
                                         {is_one_way, "one way"},
                                         {begins_midway, "begun midway"},
                                         {ends_early, "ended early"},
                                         {has_two_udp_ports, "two UDP ports"}}) {
        if (applies) text += fmt::format(", {}", words);
    }
    return text;
}

std::vector<Record> capture(const Scenario& scenario, std::vector<Transit>& transits) {
    Random random(scenario.seed + 1);
    const auto time_within = [&](double from, double to) {
        const double share = from + (to - from) * random.below(1000) / 1000;
        const auto index = static_cast<std::size_t>(share * static_cast<double>(transits.size()));
        return transits[index].passes[scenario.point];
    };
    const Time begin = scenario.begins_midway ? time_within(0.05, 0.3) : Time::min();
    const Time end = scenario.ends_early ? time_within(0.7, 0.99) : Time::max();
    std::vector<Record> records;
    std::array<Duration, 2> queues{scenario.longest_queue / 2, 1us};
    for (Transit& transit : transits) {
        Duration& queue = queues[transit.sender];
        // Without copies the longest queue is 0, which std::clamp would not allow as a bound.
        queue = std::min(std::max<Duration>(queue + 1ns * random.below(800) - 400ns, 500ns),
                         scenario.longest_queue);
        for (const Side point : {kClient, kServer}) {
            transit.is_in_window[point] = scenario.is_seen_at(point) &&
                                          transit.passes[point] >= begin &&
                                          transit.passes[point] <= end;
            if (!scenario.is_seen_at(point) || (transit.is_lost && point != transit.sender) ||
                (scenario.is_one_way && transit.sender == kServer) ||
                (scenario.has(Fault::lossy_capture) && random.chance(0.03)))
                continue;
            transit.is_captured[point] = transit.is_in_window[point];
            add_copies(scenario, record_of(scenario, transit, point), queue, records);
        }
    }
    std::erase_if(records, [&](const Record& each) {
        const Time time = each.time - (each.point == kServer ? scenario.clock_offset : 0s);
        return time < begin || time > end;
    });
    std::ranges::stable_sort(records, {}, &Record::time);
    return records;
}

}  // namespace rocegate::corpus
