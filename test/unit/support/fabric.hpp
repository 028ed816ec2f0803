#pragma once

#include <gtest/gtest.h>

#include "control/offline.hpp"
#include "control/table_commands.hpp"
#include "forward/pairs.hpp"
#include "test/unit/support/hosts.hpp"

namespace rocegate::test {

/// Puts the endpoints whose names begin with `prefix` into one part.
inline std::shared_ptr<const policy::Policy> with_part(const std::string& text,
                                                       const std::string& prefix,
                                                       policy::Quota quota = {}) {
    policy::Model model = policy::parse_policy(text, "test.toml")->model();
    model.parts.push_back({prefix, quota});
    for (policy::Endpoint& endpoint : model.endpoints) {
        if (endpoint.name.starts_with(prefix)) endpoint.part = 0;
    }
    return std::make_shared<policy::Policy>(std::move(model));
}

inline constexpr std::array kCrowd{"192.0.2.100", "192.0.2.101", "192.0.2.102", "192.0.2.103",
                                   "192.0.2.104", "192.0.2.105", "192.0.2.106", "192.0.2.107",
                                   "192.0.2.108", "192.0.2.109", "192.0.2.110", "192.0.2.111"};

/// A server whose clients are Bob and the endpoints crowd-0, crowd-1 and so on.
inline std::string crowd_policy(const std::string& limits = "") {
    std::string endpoints;
    std::string names;
    for (std::size_t i = 0; i < kCrowd.size(); ++i) {
        const std::string name = "'crowd-" + std::to_string(i) + "'";
        endpoints += "{name = " + name + ", addresses = ['" + kCrowd[i] + "']}, ";
        names += name + ", ";
    }
    return "limits = {" + limits + "}\nendpoint = [" + endpoints + R"(
        {name = "server", addresses = ["192.0.2.1"]}, {name = "bob", addresses = ["192.0.2.3"]}]
        partition = [{name = "star", pkey = 0x10, full = ["server"], limited = [)" +
           names + "'bob']}]";
}

/// A gateway with a fake clock.
class Fabric {
public:
    explicit Fabric(const std::string& text = star_policy(), std::size_t capacity = 4096)
        : Fabric(policy::parse_policy(text, "test.toml"), capacity) {}
    explicit Fabric(std::shared_ptr<const policy::Policy> policy, std::size_t capacity = 4096)
        : gateway(std::move(policy), {{"left", "right"}}, &pairs, capacity) {
        tables().log.set_listener([this](const conntrack::Change& change) {
            if (change.kind != conntrack::Change::Kind::moved) events.push_back(change.kind);
        });
    }

    Verdict send(const Bytes& frame, PortIndex port = 0) {
        last = gateway.process(frame, now, port);
        collect_answers();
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
        collect_answers();
    }
    void reload(const std::string& text) {
        gateway.reload(policy::parse_policy(text, "next.toml"));
    }

    conntrack::Tables& tables() { return gateway.controller().tables(); }
    const conntrack::ConnectionTable& connections() { return tables().connections; }
    /// Of the first connection.
    cm::State state() { return connections()[0].state; }
    bool is_empty() {
        const auto& quotas = tables().quotas;
        return connections().size() == 0 && gateway.table().size() == 0 &&
               quotas.half_open() == 0 && quotas.of_partition(0x10).qps == 0;
    }

    void collect_answers() {
        for (auto& frame : std::exchange(gateway.controller().outbox(), {})) {
            answers.push_back(std::move(frame.bytes));
            answer_ports.push_back(frame.port);
        }
    }

    const forward::Pairs pairs{2};
    std::vector<Bytes> answers;
    std::vector<PortIndex> answer_ports;
    std::vector<conntrack::Change::Kind> events;
    Time now{std::chrono::hours(1)};
    datapath::Result last;
    control::Offline gateway;
};

}  // namespace rocegate::test
