// Whole workers with a flow cache against the same without one, in every mode of forwarding.

#include <gtest/gtest.h>

#include <random>

#include "datapath/totals.hpp"
#include "forward/bridge/bridge.hpp"
#include "forward/route/stage.hpp"
#include "forward/tap.hpp"
#include "test/unit/support/fake_gateway.hpp"
#include "wire/checksum.hpp"

namespace rocegate::test::cached_worker {
namespace {

using datapath::FlowCacheMode;
using forward::Mode;

constexpr PortIndex kPorts = 4;
constexpr unsigned kHosts = 8;
constexpr wire::Mac kRouterMac{{2, 0, 0, 0, 0, 0xf0}};

wire::Mac mac_of(unsigned host) {
    return {{2, 0, 0, 0, 0, static_cast<std::uint8_t>(1 + host)}};
}
wire::IpAddress address_of(unsigned host, bool ipv6) {
    return ip(ipv6 ? "2001:db8::1" : "192.0.2.1") + host;
}

/// Host n is at port n % 4. The first four are bound to that, and `variant` changes the rest.
std::string policy_of(unsigned variant) {
    std::string text = variant == 3 ? "mode = 'monitor'\n" : "";
    text += R"(network = [{name = "red", vnis = 5000, vteps = ["h0", "h1", "h4", "h5"]}]
        partition = [{name = "red", network = "red", pkey = 3, full = ["red"]},)";
    text += fmt::format(R"(
        {{name = "a", pkey = 1, full = ["h0", "h1", "h2", "h4"], limited = ["h3", "h5"{}]}},
        {{name = "b", pkey = 2, full = ["h6", "h7"], qps = "{}"}}]
        endpoint = [{{name = "red", network = "red", addresses = ["192.0.2.0/24"]}})",
                        variant == 1 ? "" : ", 'h6'", variant == 2 ? "cm" : "learn");
    for (unsigned host = 0; host < kHosts; ++host) {
        const unsigned port = (host + unsigned{variant == 2 && host == 1}) % kPorts;
        text += fmt::format(", {{name = 'h{}', addresses = ['{}', '{}'], port = '{}'}}", host,
                            address_of(host, false).to_string(), address_of(host, true).to_string(),
                            host < kPorts ? std::to_string(port) : "*");
    }
    return text + "]";
}

/// A router whose tables the test sets. Each port has an interface without a tag and one in VLAN 7.
class FakeRouter final : public datapath::Forwarder, forward::ControlPlane {
public:
    /// The choice moves some routes, MTUs and neighbours.
    void change(unsigned choice) {
        std::vector<drivers::netlink::Link> links;
        std::vector<forward::PortLink> ports;
        for (int twin = 1; twin <= kPorts; ++twin) {
            links.push_back({twin, "", kRouterMac, choice % 3 == 0 ? 300U : 1500U, true, true});
            links.push_back({10 + twin, "", kRouterMac, 1500, true, true, 0, 0, twin, 7});
            ports.push_back({twin});
        }
        std::vector<forward::Route> routes;
        for (unsigned host = 0; host < 2 * kHosts; ++host) {
            const bool has_moved = (choice >> host & 7U) == 0;
            const int twin = 1 + static_cast<int>((host + unsigned{has_moved}) % kPorts);
            forward::Route route{.prefix = {address_of(host % kHosts, host >= kHosts)},
                                 .hops = {{host % 3 == 0 ? 10 + twin : twin}}};
            if (host % kHosts == 4) route.hops.push_back({2});
            if (choice % 32 != host) routes.push_back(route);
        }
        auto next =
            std::make_unique<forward::RouteTables>(std::make_shared<forward::Fib>(routes), links,
                                                   std::vector<drivers::netlink::Address>(), ports);
        for (const forward::Route& route : routes) {
            for (const forward::NextHop& hop : route.hops)
                next->neighbours[{route.prefix.address, hop.interface}].mac =
                    mac_of(choice % 4 + hop.interface);
        }
        next->version = tables_ ? tables_->version + 1 : 1;
        tables_ = std::move(next);
    }

    std::unique_ptr<datapath::ForwardStage> make_stage(datapath::RoundClock& clock) const override {
        const ControlPlane& self = *this;
        return std::make_unique<forward::RouteStage>(self, clock, KeyedHash(std::mt19937(kPorts)));
    }
    std::size_t port_count() const override { return kPorts; }

private:
    const forward::RouteTables& tables() const override { return *tables_; }
    void resolve(const forward::NeighbourKey&, forward::SenderId, forward::SenderId,
                 std::optional<wire::Mac>) const override {
        ADD_FAILURE() << "every neighbour is known";
    }
    bool admit_neighbour(const forward::NeighbourKey&, forward::SenderId, Time) const override {
        return true;
    }
    bool deliver(PortIndex, forward::KernelPath::Class, forward::SenderId,
                 const rte_mbuf*) const override {
        return true;
    }
    void send_icmp_error(PortIndex, forward::SenderId,
                         std::span<const std::uint8_t>) const override {}

    std::unique_ptr<forward::RouteTables> tables_;
};

class Subject {
public:
    Subject(Mode mode, FlowCacheMode cache)
        : site_{.port_names = {"0", "1", "2", "3"},
                .trunks = mode == Mode::tap ? 0U : 0b1000U,
                .chooses_egress = mode == Mode::bridge || mode == Mode::route},
          forwarder_(make_forwarder(mode)),
          gateway(policy_of(0), *forwarder_, site_, nullptr, false, cache) {}

    /// Returns the data frames that have left each port.
    std::vector<std::vector<Bytes>> run(PortIndex port, const std::vector<Bytes>& frames) {
        for (const Bytes& frame : frames) gateway.ports[port].arrive(frame);
        datapath::PuntQueue& punts = gateway.workers.front().punt_queue();
        do {
            gateway.run_round();
            // The control core must not change the tables while the worker reads them.
            for (bool has_work = !punts.is_empty(); has_work;)
                has_work = gateway.control->call([&](const auto&) { return punts.has_work(); });
        } while (!punts.is_empty() || gateway.ports[port].has_arrivals());
        std::vector<std::vector<Bytes>> sent;
        for (PortIndex each = 0; each < kPorts; ++each) {
            // The gateway's refusals leave whenever the control core comes to them.
            std::erase_if(sent.emplace_back(gateway.ports[each].take_sent()),
                          [](const Bytes& bytes) {
                              wire::Frame frame;
                              wire::parse(bytes, frame);
                              return frame.is_roce() && frame.qpn() == Qpn::cm;
                          });
        }
        return sent;
    }

    std::vector<std::uint64_t> counts() {
        const datapath::Counters& counters = gateway.workers.front().counters();
        datapath::Totals totals;
        for (PortIndex port = 0; port < kPorts; ++port) totals.add(counters.ports[port]);
        std::vector<std::uint64_t> all(totals.verdicts.begin(), totals.verdicts.end());
        all.insert(all.end(), totals.tolerated.begin(), totals.tolerated.end());
        for (unsigned number = 0; number < 4; ++number) {
            const auto& each = counters.partitions[number];
            all.insert(all.end(), {each.frames.get(), each.bytes.get(), each.refused.get(),
                                   each.naks.get(), each.cnps.get()});
        }
        for (const runtime::UsageRow& row : gateway.ledger->rows({}))
            all.insert(all.end(), {row.traffic.sent, row.traffic.received});
        return all;
    }

    void change(unsigned choice) {
        if (auto* router = dynamic_cast<FakeRouter*>(forwarder_.get())) router->change(choice / 8);
        gateway.control->call([&](control::Controller& controller) {
            const flow::Table& table = controller.tables().flows;
            const auto slot = static_cast<flow::Slot>(choice / 8 % 64);
            if (choice % 8 < 2) {
                auto rules = std::make_unique<datapath::Ruleset>(
                    policy::parse_policy(policy_of(choice / 8 % 4), "p"), site_,
                    &controller.rules().identities());
                gateway.ledger->open_accounts(*rules, {});
                controller.begin_reload(std::move(rules));
                while (!controller.continue_reload()) continue;
            } else if (choice % 8 == 2) {
                forwarder_->note_link(choice / 8 % kPorts, false);
            } else if (slot < table.end_slot() && table.is_live(slot)) {
                remove_qp(controller, slot);
            }
            forwarder_->maintain(controller.rules(), steady_now());
        });
    }

private:
    std::unique_ptr<datapath::Forwarder> make_forwarder(Mode mode) {
        mbuf_pool();  // for the EAL
        if (mode == Mode::pairs) return std::make_unique<forward::Pairs>(kPorts);
        if (mode == Mode::tap) return std::make_unique<forward::Tap>(false);
        if (mode == Mode::bridge) {
            const forward::BridgeOptions options{.access = {"2=7"}};
            return std::make_unique<forward::Bridge>(
                kPorts, forward::VlanMap(site_.port_names, options), options, rcu_);
        }
        auto router = std::make_unique<FakeRouter>();
        router->change(UINT16_MAX - 1);
        return router;
    }

    flow::Rcu rcu_;
    datapath::Site site_;
    std::unique_ptr<datapath::Forwarder> forwarder_;

public:
    FakeGateway gateway;
};

/// Mostly frames of a few flows from the port's own hosts, all in one layout.
Bytes any_frame(std::mt19937& random, Mode mode, PortIndex port, unsigned layout) {
    const auto pick = [&](unsigned count) { return static_cast<unsigned>(random() % count); };
    const unsigned from = pick(200) == 0 ? pick(kHosts) : port + kPorts * pick(2);
    const unsigned to = pick(2) == 0 ? from ^ 1U : pick(kHosts);
    if (pick(30) == 0) layout = pick(6);
    const bool ipv6 = layout / 2 == 1;
    wire::Path way{{mac_of(from), mode == Mode::route ? kRouterMac : mac_of(to)},
                   address_of(from, ipv6),
                   address_of(to, ipv6)};
    if (layout % 2 == 1) way.link.add_tag(7);
    if (pick(150) == 0) return build_cm(way, message(CmKind::mra, kClient, kListener));
    const Bytes payload(std::array{4, 4, 4, 200, 900}[pick(5)], 0x60);
    constexpr std::array<std::uint8_t, 4> kOpcodes{0x04, 0x04, 0x11, wire::kOpcodeCnp};
    const wire::Packet transport{
        .opcode = kOpcodes[pick(4)], .qpn = Qpn{2 + from}, .payload = payload};
    Bytes frame = layout < 4 ? build(way, transport)
                             : wire::wrap({way, 5000}, build(path(kAlice, kBob), transport));
    std::uint8_t* header = &frame[layout % 2 == 1 ? 18 : 14];
    if (pick(40) == 0 && ipv6) wire::edit<wire::Ipv6>(header).hop_limit = 1;
    if (pick(40) == 0 && !ipv6) {
        auto& ipv4 = wire::edit<wire::Ipv4>(header);
        ipv4.ttl = 1;
        ipv4.checksum.set(0);
        ipv4.checksum.set(static_cast<std::uint16_t>(~wire::ones_sum(wire::bytes_of(ipv4))));
    }
    if (pick(100) == 0) frame.back() ^= 1U;
    return frame;
}

class CachedWorker : public testing::TestWithParam<Mode> {};

TEST_P(CachedWorker, SendsAndCountsJustWhatOneWithoutACacheDoes) {
    Subject cached(GetParam(), FlowCacheMode::on);
    Subject plain(GetParam(), FlowCacheMode::off);
    std::mt19937 random(1);  // NOLINT(cert-msc*): the story must repeat
    for (unsigned turn = 0; turn < 1800; ++turn) {
        const auto port = static_cast<PortIndex>(random() % kPorts);
        std::vector<Bytes> frames(1 + random() % datapath::kBurst);
        for (Bytes& frame : frames) frame = any_frame(random, GetParam(), port, turn / 150 % 6);
        ASSERT_EQ(cached.run(port, frames), plain.run(port, frames)) << turn;
        ASSERT_EQ(cached.counts(), plain.counts()) << turn;
        if (random() % 25 != 0) continue;
        const auto choice = static_cast<unsigned>(random());
        cached.change(choice);
        plain.change(choice);
    }
    EXPECT_GT(cached.gateway.count(Verdict::forward), 3000U);
    EXPECT_GT(cached.gateway.workers.front().counters().flow_cache.hits.get(), 8000U);
    EXPECT_EQ(plain.gateway.workers.front().counters().flow_cache.hits.get(), 0U);
}

INSTANTIATE_TEST_SUITE_P(EveryMode, CachedWorker,
                         testing::Values(Mode::pairs, Mode::bridge, Mode::route, Mode::tap),
                         [](const auto& each) { return std::string(name_of(each.param)); });

}  // namespace
}  // namespace rocegate::test::cached_worker
