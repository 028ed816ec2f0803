#pragma once

// The generator's reliable mode on a simulated network and clock.

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <numeric>

#include "gen/engine/receiver.hpp"
#include "gen/rc/reliable.hpp"
#include "wire/parser.hpp"

namespace rocegate::reliable_test {

using namespace std::chrono_literals;
using gen::Verb;
using Frame = std::vector<std::uint8_t>;

inline constexpr Duration kDelay = 10us;

inline gen::Plan plan_of(gen::Profile profile) {
    profile.is_reliable = true;
    profile.handshakes = false;
    return make_plan(nullptr, profile, {"wire"});
}

/// All hosts on one port, whose frames come back after a delay.
template <typename Engine>
class SimulationOf {
public:
    explicit SimulationOf(const gen::Profile& profile) : plan_(plan_of(profile)) {}

    /// Gives the frame its times of arrival.
    std::function<std::vector<Time>(Frame&, const wire::Frame&)> path = [this](auto&, auto&) {
        return std::vector{now + kDelay};
    };

    /// Runs before each step, for a path that keeps frames and later gives them to `deliver`.
    std::function<void()> before_step = [] {};
    void deliver(Frame frame) { flight_.emplace(now, std::move(frame)); }

    void run(const gen::Quota& quota, Duration longest = 10s) {
        engine.begin(quota, now);
        resume(longest);
    }

    void resume(Duration longest) {
        for (const Time end = now + longest; now < end && !engine.is_spent();) {
            before_step();
            for (auto first = flight_.begin(); first != flight_.end() && first->first <= now;
                 first = flight_.erase(first))
                receiver_.receive(0, first->second, now);
            const bool has_sent = send();
            now += has_sent || !flight_.empty() ? 1us : 50us;
        }
    }

    /// Resumes, and returns the bits per second that each flow delivered meanwhile.
    std::vector<double> rates_over(Duration span) {
        std::vector<double> rates;
        for (std::uint32_t flow = 0; flow < flows.size(); ++flow)
            rates.push_back(static_cast<double>(engine.bytes_of(flow)));
        resume(span);
        for (std::uint32_t flow = 0; flow < flows.size(); ++flow)
            rates[flow] =
                8 * (static_cast<double>(engine.bytes_of(flow)) - rates[flow]) / to_seconds(span);
        return rates;
    }

    /// Makes the first flow's server say something.
    void answer(std::uint32_t psn_offset, std::uint8_t syndrome) {
        const wire::Aeth aeth{syndrome};
        flight_.emplace(now + kDelay, build(flows.path_of(flows[0], gen::kServer, gen::kAck),
                                            {.opcode = IBV_OPCODE_RC_ACKNOWLEDGE,
                                             .qpn = flows[0].qp_fields[gen::kServer].qpn,
                                             .psn = flows[0].first_psns[0] + psn_offset,
                                             .extension = bytes_of(aeth)}));
    }

private:
    bool send() {
        const std::array buffers{gen::Buffer{bytes_.data(), template_id_}};
        gen::FrameDescriptor descriptor;
        if (engine.write(buffers, 1, &descriptor, now) == 0) return false;
        template_id_ = descriptor.template_id;
        Frame frame(bytes_.begin(), bytes_.begin() + descriptor.size);
        wire::Frame parsed;
        EXPECT_EQ(wire::parse(frame, parsed), Verdict::forward);
        for (const Time arrival : path(frame, parsed)) flight_.emplace(arrival, frame);
        return true;
    }

    gen::Plan plan_;
    std::array<std::uint8_t, gen::kMostRoom> bytes_{};  // used again, as an mbuf is
    gen::TemplateId template_id_ = 0;

public:
    Time now{1s};
    gen::Tally tally;
    gen::Flows flows{plan_};
    gen::rc::Ends ends{flows};
    Engine engine{flows, ends, {2e9}, tally};

private:
    gen::Signalling signalling_{flows, true};
    gen::Receiver receiver_{flows, signalling_, engine, tally.arrivals};
    std::multimap<Time, Frame> flight_;
};

using Simulation = SimulationOf<gen::rc::Reliable>;

inline double sum_of(const std::vector<double>& rates) {
    return std::reduce(rates.begin(), rates.end());
}

}  // namespace rocegate::reliable_test
