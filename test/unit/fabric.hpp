#pragma once

#include <gtest/gtest.h>

#include "control/offline.hpp"
#include "hosts.hpp"

namespace rocegate::test {

/// A gateway with a fake clock.
class Fabric {
public:
    explicit Fabric(const std::string& text = star_policy(), std::size_t capacity = 4096)
        : gateway(policy::parse_policy(text, "test.toml"), {{"left", "right"}},
                  {.send =
                       [this](datapath::PortIndex, control::Heading,
                              std::span<const std::uint8_t> frame) {
                           answers.emplace_back(frame.begin(), frame.end());
                       }},
                  capacity) {}

    Verdict send(const Bytes& frame, datapath::PortIndex port = 0) {
        last = gateway.process(frame, now, port);
        return last.verdict;
    }
    Verdict send(CmKind kind, const Host& from, const Host& to) {
        return send(cm_frame(kind, from, to));
    }
    Verdict send_data(const Host& from, const Host& to) {
        return send(data(from.address, to.address, to.qpn));
    }

    void connect(const Host& client, const Host& server) {
        EXPECT_EQ(send(CmKind::req, client, server), Verdict::forward);
        EXPECT_EQ(send(CmKind::rep, server, client), Verdict::forward);
        EXPECT_EQ(send(CmKind::rtu, client, server), Verdict::forward);
    }

    void wait(double seconds) {
        now += from_seconds(seconds);
        gateway.controller().advance(now);
    }
    void reload(const std::string& text) {
        gateway.reload(policy::parse_policy(text, "next.toml"));
    }

    const cm::Tracker& tracker() { return gateway.controller().ledger().tracker(); }
    /// Of the first connection.
    cm::State state() { return tracker()[0].state; }
    bool is_empty() {
        const auto& accounts = gateway.controller().ledger().accounts();
        return tracker().size() == 0 && gateway.table().size() == 0 && accounts.half_open() == 0 &&
               accounts.of_partition(0x10).qps == 0;
    }

    std::vector<Bytes> answers;
    Time now{std::chrono::hours(1)};
    datapath::Ruling last;
    control::Offline gateway;
};

}  // namespace rocegate::test
