#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "app/probe/stanza_text.hpp"
#include "test/unit/support/hosts.hpp"

namespace rocegate::test {
namespace {

probe::Interface nic(const char* name, const char* address, const char* mac, std::uint64_t guid,
                     std::uint16_t vlan = 0) {
    return {{"mlx5_0", 1, name, {guid}, wire::Mac::parse(mac), {ip(address)}, {PKey(0xffff)}},
            vlan};
}

TEST(Probe, PrintsLoneValuesForOneInterface) {
    EXPECT_EQ(probe::stanza_text("h", std::vector{nic("eth0", kAlice, "02:00:00:00:00:01", 0xa)}),
              R"(# mlx5_0 port 1 on eth0. Its P_Key table: 0xffff
[[endpoint]]
name = "h"
addresses = ["192.0.2.2"]
mac = "02:00:00:00:00:01"
guid = "0x000000000000000a"

)");
}

TEST(Probe, PrintsListsThatAPolicyTakesForADualHomedHost) {
    std::vector interfaces{nic("eth0", kAlice, "02:00:00:00:00:01", 0xa),
                           nic("eth0.7", kBob, "02:00:00:00:00:01", 0xa, 7),
                           nic("bond0", kServer, "02:00:00:00:00:02", 0xb)};
    interfaces[2].bond = {{wire::Mac::parse("02:00:00:00:00:03").value()}, {{0xb}, {0xc}}};
    const std::string text = probe::stanza_text("h", interfaces);
    EXPECT_THAT(text,
                testing::HasSubstr(
                    R"(mac = ["02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:03"])"));
    EXPECT_THAT(text, testing::HasSubstr("# vlan = [0, 7]\n"));
    const auto policy = policy::parse_policy(text, "p.toml");
    EXPECT_EQ(policy->endpoint(0).addresses.size(), 3U);
    EXPECT_THAT(policy->endpoint(0).guids,
                testing::ElementsAre(wire::Guid{0xa}, wire::Guid{0xb}, wire::Guid{0xc}));
}

TEST(Probe, FindsTheMembersOfABondUnderAVlanButNotUnderAMacvlan) {
    std::string name = testing::TempDir() + "net-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    const std::filesystem::path net = name;
    for (const auto& [file, word] :
         {std::pair{"eth0/address", "02:00:00:00:00:01"},
          {"eth0/bonding_slave/perm_hwaddr", "02:00:00:00:00:01"},
          {"eth1/address", "02:00:00:00:00:01"},
          {"eth1/bonding_slave/perm_hwaddr", "02:00:00:00:00:02"},
          {"eth1/device/infiniband/mlx5_1/node_guid", "0002:c903:0000:1234"},
          {"bond0/address", "02:00:00:00:00:01"},
          {"vlan7/address", "02:00:00:00:00:01"},
          {"macvlan0/address", "02:00:00:00:00:09"}}) {
        create_directories((net / file).parent_path());
        std::ofstream(net / file) << word << '\n';
    }
    for (const auto& [upper, lower] :
         {std::pair{"bond0", "eth0"}, {"bond0", "eth1"}, {"vlan7", "bond0"}, {"macvlan0", "bond0"}})
        create_directory_symlink(net / lower, net / upper / (std::string("lower_") + lower));

    for (const char* interface : {"bond0", "vlan7"}) {
        const auto members = probe::bond_members_of(net / interface);
        EXPECT_THAT(members.macs, testing::Contains(wire::Mac::parse("02:00:00:00:00:02").value()));
        EXPECT_THAT(members.guids, testing::ElementsAre(wire::Guid{0x0002c90300001234}));
    }
    for (const char* interface : {"macvlan0", "eth0", "absent"})
        EXPECT_THAT(probe::bond_members_of(net / interface).macs, testing::IsEmpty()) << interface;
    EXPECT_EQ(probe::vlan_of("lo"), 0);
    remove_all(net);
}

}  // namespace
}  // namespace rocegate::test
