#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "base/error.hpp"
#include "policy/access.hpp"
#include "policy/digest.hpp"
#include "policy/lint.hpp"
#include "policy/source.hpp"

namespace rocegate::test {
namespace {

using policy::NeededBinding;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;
using testing::UnorderedElementsAre;

constexpr const char* kPartsBase = R"(
    [[network]]
    name = "shared"
    vlans = [20]
    [[endpoint]]
    name = "storage"
    addresses = ["10.255.0.1"]
    port = "up"
    vlan = 199
    mac = "02:00:00:00:00:02"
    [[endpoint]]
    name = "leaf"
    addresses = ["203.0.113.1"]
    port = "up"
    guid = "0x100"
    [[exception]]
    protocols = ["dhcp"]
    addresses = ["10.254.0.53"]
    [[grant]]
    parts = ["any*"]
    addresses = ["10.0.0.0/8"]
    ports = ["*"]
    hosts = ["filer"]
    [[grant]]
    addresses = ["10.0.0.0/8", "233.252.0.0/24"]
    vlans = ["100-199", 20]
    vnis = ["5000-5999", "5500-6999", 10]
    pkeys = ["0x100-0x7000"]
    guids = ["0x100-0x1ff", "0000:00ff:fe00:0000 - 0000:00ff:fe00:00ff"]
    networks = ["default", "shared"]
    vteps = ["leaf"]
    max_qps = 100
)";

/// A gateway's source, whose files are in memory.
struct PartsInMemory : policy::Source {
    PartsInMemory() : Source({"", ".toml"}) {}

    void load(const Apply& apply, bool is_forced) override {
        put_in_force(policy::parse_base(base, "base.toml", [&](const auto&) { return conf; }),
                     parts, apply, is_forced);
    }
    /// Returns the names of the refused parts, or else the error.
    std::string reload(bool is_forced = false) try {
        load([&](auto next) { policy = std::move(next); }, is_forced);
        std::string names;
        for (const auto& each : refused_parts()) names += (names.empty() ? "" : " ") + each.part;
        return names;
    } catch (const InputError& error) {
        return error.what();
    }
    /// Returns why the part is refused.
    std::string offer(const std::string& name, const std::string& text) {
        parts[name] = {text};
        const std::string refused = reload();
        return refused == name ? refused_parts().front().reason : refused;
    }
    std::string network_of(int vlan) const {
        const auto& networks = policy->networks();
        const wire::NetworkId id = networks.of_vlan(static_cast<std::uint16_t>(vlan));
        return id == wire::NetworkId::vacant ? "vacant" : std::string(networks.name_of(id));
    }
    using Source::parts_in_force;
    using Source::restore;

    std::string base = kPartsBase;
    std::string conf;
    policy::PartInputs parts;
    std::shared_ptr<const policy::Policy> policy;
};

std::string part_endpoint(const std::string& name, int subnet, const std::string& keys = "") {
    return fmt::format("[[endpoint]]\nname = '{}'\naddresses = ['10.{}.0.0/16']\n{}\n", name,
                       subnet, keys);
}

std::string part_network(const std::string& name, int vlan) {
    return fmt::format("[[network]]\nname = '{}'\nvlans = [{}]\n", name, vlan);
}

TEST(Parts, TheModelNamesPartsAndWhatIsGranted) {
    PartsInMemory source;
    source.parts = {{"any", {part_endpoint("a", 1, "port = '*'")}}, {"b", {part_endpoint("b", 2)}}};
    ASSERT_EQ(source.reload(), "");
    const auto first = source.policy;
    const policy::Model& model = first->model();
    EXPECT_EQ(model.endpoints[0].part, policy::kInBase);
    EXPECT_EQ(model.parts.at(model.endpoints[2].part).quota.qps, policy::kUnlimited);
    EXPECT_EQ(model.parts.at(model.endpoints[3].part).name, "b");
    EXPECT_EQ(model.parts.at(1).quota.qps, 100U);
    EXPECT_THAT(model.granted_vnis, ElementsAre(Pair(10, 10), Pair(5000, 6999)));
    source.base += "max_cm_rate = 5";
    ASSERT_EQ(source.reload(), "");
    EXPECT_NE(digest_of(source.policy->model()), digest_of(model));
}

TEST(Parts, GrantedVnisCannotBeLeftToOther) {
    PartsInMemory source;
    source.base = "tunnelled_roce = 'other'\n" + source.base;
    EXPECT_THAT(source.reload(), HasSubstr("this grant has vnis"));
}

TEST(Parts, OpenSmsAllTakesInNoPart) {
    PartsInMemory source;
    source.base = "partitions_conf = 'p.conf'\n" + source.base + "join = ['all']";
    source.conf = "Default=0x7fff : ALL=full ;\nall=0x20 : ALL=full ;";
    source.parts = {{"a", {part_endpoint("a", 1)}},
                    {"b", {part_endpoint("b", 2, "[[join]]\npartition = 'all'\nlimited = ['b']")}}};
    ASSERT_EQ(source.reload(), "");
    const auto verdict = [&](policy::EndpointId from, policy::EndpointId to) {
        return choose_partition(*source.policy, from, to, wire::kDefaultPKey).verdict;
    };
    EXPECT_EQ(verdict(0, 1), Verdict::forward);
    EXPECT_EQ(verdict(2, 0), Verdict::no_partition);
    EXPECT_EQ(verdict(0, 2), Verdict::no_partition);
    EXPECT_EQ(verdict(3, 0), Verdict::forward);
    EXPECT_THAT(source.policy->pkey_table(2), IsEmpty());
    EXPECT_THAT(source.policy->pkey_table(3), ElementsAre(wire::PKey::limited(0x20)));
    EXPECT_THAT(lint(*source.policy), testing::Contains(HasSubstr("\"a\" is in no partition")));
}

TEST(Parts, NoPartTakesWhatIsAnothers) {
    const std::string mac = "mac = '02:00:00:00:00:07'\n";
    const std::vector<std::pair<std::string, std::string>> cases{
        {part_endpoint("a", 1, "mac = '02:00:00:00:00:02'"), "the base has the MAC 02:00"},
        {part_endpoint("a", 1, mac), "part \"z\" has the MAC"},
        {part_endpoint("a", 1, mac + "network = 'shared'"), ""},
        {part_endpoint("a", 1, "guid = '0x102'"), ""},
        {part_endpoint("a", 1, "guid = '0x200'"), "does not give it the GUID"},
        {part_endpoint("a", 1, "guid = '0x100'"), "the base has the GUID"},
        {part_endpoint("a", 1, "guid = '0x101'"), "part \"z\" has the GUID"},
        {part_endpoint("a", 1, "guid = '0xfffe000002'"), "the base has the GUID"},
        {part_endpoint("a", 1, "guid = '0xfffe000007'"), "part \"z\" has the GUID"},
        {part_endpoint("a", 1, "mac = '02:00:00:00:00:08'"), "part \"z\" has the GUID"},
        {part_endpoint("a", 1, "host = 'filer'"), "does not give it the host \"filer\""},
        {part_endpoint("a", 1, "port = '*'"), "does not give it port \"*\""},
        {part_endpoint("a", 1, "vlan = 101"), ""},
        {part_endpoint("a", 1, "vlan = 100"), "part \"z\" has VLAN 100"},
        {part_endpoint("a", 1, "vlan = 20"), "the base has VLAN 20"},
        {part_endpoint("a", 1, "vlan = 102\nnetwork = 'shared'"), "its VLAN 102 is not"},
        {part_network("a", 101), "part \"z\" has VLAN 101"},
        {part_network("a", 199), "the base has VLAN 199"},
        {part_endpoint("a", 254), "takes 10.254.0.53 from the exception"},
        {part_endpoint("a", 255), ""},
        {part_endpoint("a", 255) + "[[endpoint]]\nname = 'b'\naddresses = ['10.255.0.1']",
         "which the base has"},
        {part_endpoint("a", 1) + part_endpoint("b", 1), "which endpoint \"a\" has"},
        {part_endpoint("a", 1, "network = 'shared'") +
             "[[partition]]\nname = 'p'\npkey = 0x100\nfull = ['a']",
         "no partition spans two networks"}};
    PartsInMemory source;
    ASSERT_EQ(source.offer("z", part_network("z", 100) + part_endpoint("y", 8, mac + "vlan = 101") +
                                    part_endpoint("z", 9, "guid = ['0x101', '0xfffe000008']")),
              "");
    for (const auto& [text, cause] : cases) {
        const std::string reason = source.offer("a", text);
        EXPECT_THAT(reason, HasSubstr(cause)) << text;
        EXPECT_EQ(reason.empty(), cause.empty()) << text << reason;
        source.parts.erase("a");
        ASSERT_EQ(source.reload(), "");
    }
}

TEST(Parts, ARemovedTenantsVlanStaysOutOfTheDefaultNetwork) {
    PartsInMemory source;
    ASSERT_EQ(source.offer("a", part_network("a", 100) + part_endpoint("a", 1, "vlan = 101")), "");
    EXPECT_EQ(source.network_of(101), "default");
    source.parts.clear();
    ASSERT_EQ(source.reload(), "");
    for (const int vlan : {100, 101}) EXPECT_EQ(source.network_of(vlan), "vacant");
    for (const int vlan : {0, 99, 199}) EXPECT_EQ(source.network_of(vlan), "default");
}

TEST(Parts, ARefusedPartKeepsItsLastGoodFormAndHoldsUpNoOther) {
    PartsInMemory source;
    source.parts = {{"a", {part_network("a", 100)}},
                    {"b", {part_network("b", 101)}},
                    {"c", {part_network("c", 102)}}};
    ASSERT_EQ(source.reload(), "");
    source.parts.erase("b");
    source.parts["c"] = {part_network("c", 103)};
    source.parts["d"] = {part_network("d", 101)};
    for (const policy::PartInput& bad : std::vector<policy::PartInput>{{"junk"},
                                                                       {part_network("a", 5)},
                                                                       {"\xef\xbb\xbf # no\r\n"},
                                                                       {.error = "unreadable"}}) {
        source.parts["a"] = bad;
        EXPECT_EQ(source.reload(), "a");
        EXPECT_TRUE(source.refused_parts().at(0).keeps_last_good);
        EXPECT_THAT(
            (std::array{source.network_of(100), source.network_of(101), source.network_of(103)}),
            ElementsAre("a", "d", "c"));
    }
    // The last good form goes with its grant, and does not come back.
    source.base.replace(source.base.find("100-199"), 3, "101");
    EXPECT_EQ(source.reload(), "a");
    source.base = kPartsBase;
    EXPECT_EQ(source.reload(), "a");
    EXPECT_FALSE(source.refused_parts().at(0).keeps_last_good);
    EXPECT_EQ(source.network_of(100), "vacant");
}

TEST(Parts, IncumbentsWinAndMayExchangeWhatTheyHave) {
    PartsInMemory source;
    source.parts = {{"a", {part_network("a", 100)}},
                    {"b", {part_network("b", 101)}},
                    {"c", {part_network("c", 102)}}};
    ASSERT_EQ(source.reload(), "");
    source.parts["a"].text = part_network("a", 101);
    source.parts["b"].text += part_endpoint("b", 2);
    EXPECT_EQ(source.reload(), "a");
    EXPECT_EQ(source.parts_in_force().at("b"), source.parts["b"].text);
    source.parts["b"].text = part_network("b", 100);
    source.parts["c"].text = "junk";
    source.parts["0"].text = part_network("0", 102);
    EXPECT_EQ(source.reload(), "0 c");
    EXPECT_EQ(source.network_of(100) + source.network_of(101) + source.network_of(102), "bac");

    PartsInMemory restarted;
    restarted.restore(source.parts_in_force(), {});
    restarted.parts = source.parts;
    EXPECT_EQ(restarted.reload(), "0 c");
    PartsInMemory fresh;
    fresh.parts = {{"a", {part_network("a", 100), 2}}, {"b", {part_network("b", 100), 1}}};
    EXPECT_EQ(fresh.reload(), "a");
}

TEST(Parts, UnderChurnEachPartHasItsNewOrItsOldFormAndNoneIsRefusedWithoutCause) {
    std::mt19937 random(1);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    PartsInMemory source;
    for (int turn = 0; turn < 150; ++turn) {
        const policy::PartTexts before = source.parts_in_force();
        for (int changes = 1 + below(4); changes > 0; --changes) {
            const std::string name(1, static_cast<char>('a' + below(6)));
            source.parts[name] = {
                part_network(name, 99 + below(9)) +
                part_endpoint(name, below(9), fmt::format("vlan = {}", 106 + below(9)))};
            if (below(5) == 0) source.parts.erase(name);
        }
        ASSERT_THAT(source.reload(), testing::MatchesRegex("[a-f ]*"));
        const policy::PartTexts after = source.parts_in_force();
        policy::PartTexts expected;
        for (const auto& [name, input] : source.parts) expected[name] = input.text;
        for (const policy::Refusal& each : source.refused_parts()) {
            expected.erase(each.part);
            if (before.contains(each.part)) expected[each.part] = before.at(each.part);
            PartsInMemory alone;
            for (const auto& [name, text] : after) alone.parts[name].text = text;
            EXPECT_NE(alone.offer(each.part, source.parts[each.part].text), "");
        }
        ASSERT_EQ(after, expected);
    }
}

TEST(Parts, AnEmptyFileReplacesNothingUnlessForced) {
    PartsInMemory source;
    source.base = "partitions_conf = 'p.conf'\n" + source.base;
    source.conf = "all=0x20 : ALL ;";
    ASSERT_EQ(source.offer("a", part_network("a", 100)), "");
    EXPECT_THAT(source.offer("a", ""), HasSubstr("a.toml: it is empty"));
    EXPECT_EQ(source.reload(true), "");
    EXPECT_EQ(source.reload(), "");
    EXPECT_EQ(source.network_of(100), "vacant");
    source.parts.clear();
    source.conf = "# none\n";
    EXPECT_THAT(source.reload(), HasSubstr("p.conf is empty"));
    source.base = " \r\n";
    EXPECT_THAT(source.reload(), HasSubstr("base.toml is empty"));
    EXPECT_EQ(source.reload(true), "");
    EXPECT_THAT(source.policy->model().endpoints, IsEmpty());
}

TEST(NeededBindings, ABridgeNeedsAPortAndARouterAPortOrAVlan) {
    const std::string networks = part_network("tagged", 10) + R"(
        [[network]]
        name = "tunnelled"
        vnis = [5]
        vteps = ["leaf"]
    )";
    const auto complaint = [&](NeededBinding needed, const std::string& keys,
                               const std::string& leaf = "port = 'up'",
                               const std::string& top = "") {
        PartsInMemory source;
        source.set_needs({needed});
        source.base = top + networks + part_endpoint("leaf", 9, leaf) + part_endpoint("a", 1, keys);
        return source.reload();
    };
    for (const auto needed : {NeededBinding::port, NeededBinding::port_or_vlan}) {
        EXPECT_THAT(complaint(needed, "mac = '02:00:00:00:00:01'"),
                    HasSubstr("add the line port ="));
        EXPECT_THAT(complaint(needed, "network = 'tunnelled'", ""),
                    HasSubstr("\"leaf\" has no port"));
        EXPECT_EQ(complaint(needed, "", "", "mode = 'monitor'\n"), "");
        for (const char* keys : {"port = 'p'", "port = '*'", "network = 'tunnelled'"})
            EXPECT_EQ(complaint(needed, keys), "");
        for (const char* keys : {"vlan = 5", "network = 'tagged'"})
            EXPECT_EQ(complaint(needed, keys).empty(), needed == NeededBinding::port_or_vlan);
    }
    EXPECT_EQ(complaint(NeededBinding::none, "", ""), "");
}

TEST(NeededBindings, OnlyThePartThatLacksOneIsRefused) {
    PartsInMemory source;
    source.set_needs({NeededBinding::port, {"up"}});
    source.parts = {{"a", {part_endpoint("a", 1)}},
                    {"any", {part_endpoint("b", 2, "port = 'up'")}},
                    {"any-other", {part_endpoint("c", 3, "port = 'down'")}}};
    EXPECT_EQ(source.reload(), "a any-other");
    EXPECT_THAT(source.parts_in_force(), UnorderedElementsAre(testing::Key("any")));
}

}  // namespace
}  // namespace rocegate::test
