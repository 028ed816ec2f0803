// Endpoints that are bound to lists of ports, VLANs and MACs.

#include <gmock/gmock.h>

#include "base/error.hpp"
#include "datapath/ruleset.hpp"
#include "test/unit/support/fabric.hpp"

namespace rocegate::test {
namespace {

using datapath::Ingress;

constexpr const char* kBondedPolicy = R"(
    partition = [{name = "p", pkey = 1, full = ["server", "bonded"]}]
    [[endpoint]]
    name = "server"
    addresses = ["192.0.2.1"]
    [[endpoint]]
    name = "bonded"
    addresses = ["192.0.2.2"]
    mac = ["02:00:00:00:00:01", "02:00:00:00:00:02"]
    vlan = [7, 0]
    port = )";

wire::Mac mac_ending(std::uint8_t last) {
    return {{2, 0, 0, 0, 0, last}};
}

datapath::Ruleset bonded_rules(const std::string& ports, const datapath::Site& site) {
    return {policy::parse_policy(kBondedPolicy + ports, "p.toml"), site};
}

TEST(Bindings, AdmitEveryCombinationOfTheListsAndNothingElse) {
    for (const bool has_both_ports : {false, true}) {
        Fabric fabric(std::string(kBondedPolicy) +
                      (has_both_ports ? "['right', 'left']" : "'left'"));
        // All go to one QP, so that each meets the cached verdict of an earlier one.
        for (unsigned n = 0; n < 18; ++n) {
            const auto mac = static_cast<std::uint8_t>(1 + n % 3);
            const auto vlan = std::to_array<std::uint16_t>({7, 0, 8})[n / 3 % 3];
            const auto port = static_cast<PortIndex>(n / 9);
            wire::Path route = path(kAlice, kServer);
            route.link.source = mac_ending(mac);
            if (vlan != 0) route.link.add_tag(vlan);
            const bool is_listed = mac != 3 && vlan != 8 && (port == 0 || has_both_ports);
            EXPECT_EQ(fabric.send(build(route, {.qpn = Qpn{9}}), port),
                      is_listed ? Verdict::forward : Verdict::spoofed_source)
                << n;
        }
    }
}

TEST(Bindings, TheCachedVerdictHoldsTheSeenIngressOnlyIfItIsListed) {
    const auto rules = bonded_rules("['right', 'left']", {{"left", "right", "third"}});
    const auto cached = [&](std::optional<Ingress> seen) {
        return datapath::ingress_of(rules
                                        .verdict_for({ip(kAlice), ip(kServer), Qpn{9}},
                                                     flow::Kind::learned, 1, wire::kDefaultPKey,
                                                     seen)
                                        .value());
    };
    const Ingress first(mac_ending(1), 7, 1);
    const Ingress other(mac_ending(2), 0, 0);
    EXPECT_EQ(cached(std::nullopt), first);
    EXPECT_EQ(cached(other), other);
    EXPECT_EQ(cached(Ingress(mac_ending(2), 0, 2)), first);
}

TEST(Bindings, ACaptureHasNoPortsToCheck) {
    const auto rules = bonded_rules("['right', 'left']", {});
    EXPECT_TRUE(rules.may_send_from(1, Ingress(mac_ending(2), 0, 5)));
    EXPECT_FALSE(rules.may_send_from(1, Ingress(mac_ending(3), 0, 0)));
}

TEST(Bindings, EveryListedPortMustExist) {
    EXPECT_THAT(
        [] {
            bonded_rules("['left', 'rihgt']", {{"left", "right"}});
        },
        testing::ThrowsMessage<InputError>(testing::HasSubstr(R"(bound to port "rihgt")")));
}

}  // namespace
}  // namespace rocegate::test
