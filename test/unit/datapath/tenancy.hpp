#pragma once

// Tenants with rates, behind whole workers on a simulated clock.

#include <gmock/gmock.h>

#include "base/bit_rate.hpp"
#include "test/unit/support/fake_gateway.hpp"
#include "test/unit/support/plain_frames.hpp"

namespace rocegate::test::rates {

using namespace std::chrono_literals;
using datapath::Shaper;
using runtime::Ledger;
using runtime::PastUsage;

inline constexpr const char* kAliceTwin = "192.0.2.22";
inline constexpr std::size_t kFrameBytes = 500;
/// In bits a second, and so two frames a millisecond.
inline constexpr double kRate = 8e6;

/// From Alice to Bob, who may not talk.
inline Bytes solicitation() {
    constexpr std::uint8_t kNeighbourSolicitation = 135;
    return ip_frame("2001:db8::2", "2001:db8::3", IPPROTO_ICMPV6,
                    Bytes{kNeighbourSolicitation} + Bytes(23));
}

/// A server and its clients, any of which can be lent to a part.
struct Tenancy {
    Tenancy& rate(const std::string& name, std::optional<double> bits = kRate) {
        endpoint(name).rate = bits;
        return *this;
    }
    Tenancy& lend(const std::vector<std::string>& names, const std::string& part,
                  std::optional<double> bits = std::nullopt) {
        for (const std::string& name : names)
            endpoint(name).borrower = static_cast<policy::PartId>(model.parts.size());
        model.parts.push_back({.name = part, .rate = bits});
        return *this;
    }
    /// Adds full members of the star, and returns their addresses.
    std::vector<std::string> add_peers(unsigned count, std::optional<double> bits = std::nullopt) {
        std::vector<std::string> addresses;
        for (unsigned n = 0; n < count; ++n) {
            const std::string& address = addresses.emplace_back(fmt::format("192.0.2.{}", 100 + n));
            model.partitions[0].members.push_back(
                {static_cast<policy::EndpointId>(model.endpoints.size()), policy::kFull});
            model.endpoints.push_back({.name = address,
                                       .addresses = {wire::Prefix::parse(address).value()},
                                       .rate = bits});
        }
        return addresses;
    }
    policy::Endpoint& endpoint(const std::string& name) {
        return *std::ranges::find(model.endpoints, name, &policy::Endpoint::name);
    }

    static constexpr const char* kText = R"(
        endpoint = [{name = "server", addresses = ["192.0.2.1"]},
                    {name = "alice", addresses = ["192.0.2.2", "2001:db8::2"]},
                    {name = "twin", addresses = ["192.0.2.22"]},
                    {name = "bob", addresses = ["192.0.2.3", "2001:db8::3"]}]
        partition = [{name = "star", pkey = 0x10, full = ["server"], limited = [
                      "alice", "twin", "bob"]}])";
    policy::Model model = policy::parse_policy(kText, "test.toml")->model();
};

class RateThreads : public testing::Test {
protected:
    struct Departure {
        wire::IpAddress source;
        wire::IpAddress destination;
        std::uint8_t opcode;
        std::uint32_t number;  // in the order of arrival
        Duration delay;
        bool is_marked;
    };

    RateThreads() : gateway(Tenancy::kText, pairs, {}, nullptr, true) {}
    ~RateThreads() override {
        wait(2s, 50ms);
        EXPECT_EQ(mbuf_pool().in_use(), 0U);
        std::uint64_t counted = 0;
        for (const VerdictInfo& info : kVerdicts) counted += gateway.count(info.verdict);
        EXPECT_EQ(counted, arrivals.size());
    }

    void apply(const Tenancy& tenancy) {
        gateway.reload(std::make_shared<const policy::Policy>(tenancy.model), {}, now);
    }

    /// The server and Bob are on port 1, which has a worker of its own.
    void send(const char* from, const char* to, unsigned count = 1, std::uint32_t qpn = 9,
              std::uint8_t opcode = IBV_OPCODE_RC_SEND_ONLY) {
        const Bytes payload(opcode == IBV_OPCODE_RC_ACKNOWLEDGE ? 0 : kFrameBytes - 60);
        const wire::Aeth aeth{};
        const auto extension = wire::bytes_of(aeth).first(payload.empty() ? sizeof aeth : 0);
        for (; count > 0; --count) {
            wire::Path way = path(from, to);
            way.traffic_class = 2;  // it uses ECN
            Bytes frame = build(way, {.opcode = opcode,
                                      .qpn = Qpn{qpn},
                                      .psn = static_cast<std::uint32_t>(arrivals.size()),
                                      .extension = extension,
                                      .payload = payload});
            frame.resize(payload.empty() ? frame.size() : kFrameBytes);
            arrivals.push_back(now);
            gateway.ports[ip(from) == ip(kServer) || ip(from) == ip(kBob) ? 1 : 0].arrive(frame);
        }
    }

    /// Sends more copies of a frame than kLeastRate lets pass at once, and returns whether all do.
    bool is_free(const Bytes& frame) {
        constexpr unsigned kCopies = 40;
        const std::uint64_t before = gateway.count(Verdict::forward);
        for (unsigned n = 0; n < kCopies; ++n) {
            arrivals.push_back(now);
            gateway.ports[0].arrive(frame);
        }
        wait(1ms);
        const bool have_all_left = gateway.count(Verdict::forward) == before + kCopies;
        wait(1s, 20ms);
        EXPECT_GT(gateway.count(Verdict::forward), before);
        return have_all_left;
    }

    void wait(Duration time, Duration step = 1ms) {
        for (const Time end = now + time; now < end; now += step) {
            do {
                gateway.run_round(now);
            } while (gateway.ports[0].has_arrivals() || gateway.ports[1].has_arrivals());
            for (FakePort& port : gateway.ports) {
                for (const Bytes& bytes : port.take_sent()) note_departure(bytes);
            }
        }
    }
    template <typename Send>
    void each_millisecond(Duration time, Send some) {
        for (const Time end = now + time; now < end; wait(1ms)) some();
    }
    /// Uses up the burst and the time of marks, and leaves some 80 frames waiting.
    void fill_queue(const char* from, const char* to) {
        send(from, to, 300);
        wait(1ms);
        ASSERT_THAT(left.size(), testing::AllOf(testing::Gt(210U), testing::Lt(230U)));
    }

    std::vector<Departure> left_between(const char* from, const char* to) const {
        std::vector<Departure> some;
        std::ranges::copy_if(left, std::back_inserter(some), [&](const Departure& each) {
            return each.source == ip(from) && each.destination == ip(to);
        });
        return some;
    }
    double count(const char* from, const char* to) const {
        return static_cast<double>(left_between(from, to).size());
    }
    Duration longest_delay(const char* from, const char* to) const {
        return std::ranges::max(left_between(from, to), {}, &Departure::delay).delay;
    }

    /// "tenant/endpoint/partition sent received", in frames, for each row with traffic.
    std::vector<std::string> usage() {
        std::vector<std::string> lines;
        for (const runtime::UsageRow& row : gateway.ledger->rows(now)) {
            if (!row.traffic.any()) continue;
            lines.push_back(fmt::format("{}/{}/{} {} {}", row.tenant.name, row.endpoint,
                                        row.partition, double(row.traffic.sent) / kFrameBytes,
                                        double(row.traffic.received) / kFrameBytes));
        }
        return lines;
    }
    std::optional<std::uint64_t> metric_of(const std::string& part) {
        for (const auto& [tenant, traffic] : gateway.ledger->by_tenant(now).shown) {
            if (tenant.is_part && tenant.name == part) return traffic.sent / kFrameBytes;
        }
        return std::nullopt;
    }

    forward::Pairs pairs{2};
    FakeGateway gateway;
    Time now{1h};
    std::vector<Time> arrivals;
    std::vector<Departure> left;

private:
    void note_departure(const Bytes& bytes) {
        wire::Frame frame;
        wire::parse(bytes, frame);
        if (!frame.is_roce()) return;
        const std::uint32_t number = frame.bth().psn.get();
        left.push_back({frame.source(), frame.destination(), frame.bth().opcode, number,
                        now - arrivals[number], frame.ecn() == 3});
    }
};

}  // namespace rocegate::test::rates
