#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "base/error.hpp"
#include "policy/difference.hpp"
#include "policy/digest.hpp"
#include "policy/lint.hpp"
#include "test/unit/support/hosts.hpp"

namespace rocegate::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;

auto parse(const std::string& text) {
    return policy::parse_policy(text, "p.toml");
}

std::string complaint_about(const std::string& text) {
    try {
        parse(text);
    } catch (const InputError& error) {
        return error.what();
    }
    return "accepted";
}

constexpr const char* kOneHost = "[[endpoint]]\nname = 'a'\naddresses = ['192.0.2.1']\n";

TEST(PKeyTable, TheIndexTellsWhichKeyWasOnTheWire) {
    const auto policy = parse(std::string(kOneHost) + R"(
        [[partition]]
        name = "default"
        pkey = 0xffff
        full = ["a"]
        [[partition]]
        name = "one"
        pkey = 1
        limited = ["a"]
        full = ["a"])");
    const auto table = policy->pkey_table(0);
    EXPECT_THAT(table, ElementsAre(PKey(0xffff), PKey(0x8001), PKey(0x0001)));
    EXPECT_EQ(wire::pkey_index(table, PKey(0x8001)), 1U);
    EXPECT_EQ(wire::pkey_index(table, PKey(0x0001)), 2U);
    EXPECT_EQ(wire::pkey_index(table, PKey(0x7fff)), 0U);
    EXPECT_EQ(wire::pkey_index(table, PKey(0x8002)), std::nullopt);
    EXPECT_EQ(wire::pkey_index(std::vector{PKey(1)}, PKey(1)), std::nullopt);
}

TEST(PKeyTable, AnIndx0PartitionComesFirst) {
    const auto policy = parse(R"(
        endpoint = [{name = "a", addresses = ["192.0.2.1"]}]
        partition = [{name = "x", pkey = 1, full = ["a"]}, {name = "y", pkey = 2, limited = ["a"], indx0 = true}])");
    EXPECT_THAT(policy->pkey_table(0), ElementsAre(PKey(0x0002), PKey(0x8001)));
}

TEST(Addresses, TheLongestPrefixWinsWithinItsFamily) {
    const auto policy = parse(R"(endpoint = [
        {name = "net", addresses = ["192.0.2.0/24"]}, {name = "host", addresses = ["192.0.2.70"]},
        {name = "quarter", addresses = ["192.0.2.64/26"]}, {name = "six", addresses = ["::/0"]}])");
    EXPECT_EQ(policy->endpoint_at(ip("192.0.2.70"), {}), 1U);
    EXPECT_EQ(policy->endpoint_at(ip("192.0.2.127"), {}), 2U);
    EXPECT_EQ(policy->endpoint_at(ip("192.0.2.128"), {}), 0U);
    EXPECT_EQ(policy->endpoint_at(ip("2001:db8::1"), {}), 3U);
    EXPECT_EQ(policy->endpoint_at(ip("198.51.100.1"), {}), policy::kNoEndpoint);
    EXPECT_EQ(policy->endpoint_at(ip("ff0e::1"), {}), policy::kNoEndpoint);
}

TEST(BadPolicy, GetsItsLineAndCause) {
    const std::string host = kOneHost;
    const std::string partition = host + "[[partition]]\nname = 'p'\n";
    std::string deep;
    for (int i = 0; i < 100000; ++i) deep += "a.";
    const std::vector<std::pair<std::string, std::string>> cases{
        {"other = forward", "p.toml:1: "},
        {"other = 'some'", R"(p.toml:1: other: "some" is not one of "forward", "members", "drop")"},
        {"\nothre = 'drop'",
         R"(p.toml:2: unknown key "othre" in the policy; did you mean "other"?)"},
        {"[endpoint]\nname = 'a'", "p.toml:1: write [[endpoint]], not [endpoint]"},
        {"[[endpoint]]\nname = 'a'", "p.toml:1: endpoint has no addresses"},
        {"[[endpoint]]\nname = 'a'\naddresses = ['192.0.2.256']",
         "p.toml:3: addresses: \"192.0.2.256\" is not"},
        {"[[endpoint]]\nname = 'a'\naddresses = ['192.0.2.5/24']",
         "p.toml:3: \"192.0.2.5/24\" has host bits set"},
        {"[[endpoint]]\nname = \"a\\n\"",
         "p.toml:2: a name has 1 to 128 bytes and no control characters"},
        {host + "vlan = 4095", "p.toml:4: vlan must be a whole number from 0 to 4094"},
        {host + "mac = '02:00'", "p.toml:4: mac: \"02:00\" is not a MAC address"},
        {host + host, "p.toml:5: there is already an endpoint named \"a\""},
        {host + "[[endpoint]]\nname = 'b'\naddresses = ['192.0.2.1']",
         R"(p.toml:4: endpoint "b" lists 192.0.2.1, which endpoint "a" has at p.toml:1)"},
        {partition + "pkey = 0x8000", "p.toml:6: pkey 0x0000 and 0x8000 are invalid"},
        {partition + "pkey = 0x10000", "p.toml:6: pkey must be a whole number"},
        {partition + "pkey = 1\nfull = ['b']",
         R"(p.toml:7: partition "p" lists unknown endpoint "b")"},
        {partition + "pkey = 1\nallow = ['all']", "p.toml:7: allow: \"all\" is not one of"},
        {partition + "pkey = 1\ngroups = ['192.0.2.9']",
         "p.toml:7: groups: \"192.0.2.9\" is not a multicast"},
        {partition + "pkey = 1\n[[partition]]\nname = 'q'\npkey = 0x8001",
         "p.toml:7: partition \"q\" has P_Key 0x0001"},
        {deep + "a = 1", "p.toml:1: more than the limit of 8 nested keys"},
        {"a = {b = '''\n#'''', " + deep + "a = 1}", "p.toml:2: more than the limit of 8 nested"},
    };
    for (const auto& [text, expected] : cases)
        EXPECT_THAT(complaint_about(text), HasSubstr(expected));
}

/// A TOML list of `count` values, made by putting 1, 2, 3 and so on into a pattern.
std::string list_of(const std::string& pattern, int count) {
    std::string list = "[";
    for (int i = 1; i <= count; ++i) list += fmt::format(fmt::runtime(pattern), i) + ",";
    return list + "]\n";
}

TEST(BadPolicy, GetsTheCauseForListsHostsAndExceptions) {
    const std::string host = kOneHost;
    const std::string bgp = "[[exception]]\nprotocols = ['bgp']\n";
    const std::string big_host =
        "[[endpoint]]\nname = 'b'\nhost = 'h'\naddresses = " + list_of("'::{}'", 1024);
    const std::vector<std::pair<std::string, std::string>> cases{
        {host + "port = []", "p.toml:4: port is an empty list"},
        {host + "vlan = [1,\n4095]", "p.toml:5: vlan must be a whole number from 0 to 4094"},
        {host + "mac = ['02:00']", "p.toml:4: mac: \"02:00\" is not a MAC address"},
        {host + "guid = [['0x1']]", "p.toml:4: guid must be text"},
        {host + "vlan = " + list_of("{}", 64), "accepted"},
        {host + "vlan = " + list_of("{}", 65), "p.toml:4: vlan has more than the limit of 64"},
        {host + "host = ''", "p.toml:4: a name has 1 to 128 bytes"},
        {big_host, "accepted"},
        {big_host + host + "host = 'h'",
         "p.toml:5: host \"h\" has more than the limit of 1024 single"},
        {"limits = {guid_guard_seconds = 0}",
         "p.toml:1: guid_guard_seconds must be a number from 1"},
        {bgp, "p.toml:1: exception has no addresses"},
        {bgp + "addresses = ['::1']\npeers = []", "p.toml:4: peers is an empty list"},
        {bgp + "addresses = ['192.0.2.1/24']", "p.toml:3: \"192.0.2.1/24\" has host bits set"},
        {"[[exception]]\nprotocols = ['vxlan']",
         R"(p.toml:2: protocols: "vxlan" is not one of "bgp")"},
        {bgp + "addresses = " + list_of("'::{}'", 256) + "peers = '::1'",
         "p.toml:4: exceptions list more than the limit of 256"},
    };
    for (const auto& [text, expected] : cases)
        EXPECT_THAT(complaint_about(text), HasSubstr(expected));
}

TEST(BadPolicy, InUtf16IsToldToUseUtf8) {
    using namespace std::string_literals;
    for (const std::string& text :
         {"\xff\xfe#\0\n\0"s, "\xfe\xff\0#\0\n"s, "o\0t\0"s, "\0o\0t"s, "# caf\xe9\n"s})
        EXPECT_THAT(complaint_about(text), HasSubstr("; save it as UTF-8"));
    EXPECT_THAT(complaint_about("other = forward"), Not(HasSubstr("UTF-8")));
}

constexpr const char* kMachines = R"(endpoint = [
    {name = "lone", addresses = ["192.0.2.1", "192.0.2.2"], guid = ["0x1", "0x2"], mac = "02:00:00:00:00:09"},
    {name = "a0", addresses = ["192.0.2.10", "2001:db8::10"], host = "a", guid = "0xa"},
    {name = "b0", addresses = ["192.0.2.20"], host = "b"},
    {name = "a1", addresses = ["192.0.2.11", "192.0.2.11", "192.0.2.64/26"], host = "a", mac = ["02:00:00:00:00:01", "02:00:00:00:00:02"]},
    {name = "a", addresses = ["192.0.2.30"]}])";

TEST(Hosts, AreNumberedByTheirFirstEndpoint) {
    const auto policy = parse(kMachines);
    std::vector<policy::HostId> hosts;
    for (policy::EndpointId id = 0; id < 5; ++id) hosts.push_back(policy->host_of(id));
    EXPECT_THAT(hosts, ElementsAre(0, 1, 2, 1, 4));
    EXPECT_TRUE(policy->has_hosts());
    EXPECT_FALSE(parse(star_policy())->has_hosts());
    EXPECT_EQ(parse(star_policy())->host_of(2), 2U);
}

TEST(Hosts, OwnTheGuidsOfAllTheirEndpoints) {
    const auto policy = parse(kMachines);
    const auto owners = [&](std::uint64_t guid) {
        std::vector<policy::EndpointId> found;
        for (policy::EndpointId id = 0; id < 5; ++id) {
            if (policy->owns_guid(id, {guid})) found.push_back(id);
        }
        return found;
    };
    EXPECT_THAT(owners(0x2), ElementsAre(0));
    EXPECT_THAT(owners(0xa), ElementsAre(1, 3));
    EXPECT_THAT(owners(0x000000fffe000002), ElementsAre(1, 3));
    EXPECT_THAT(owners(0x000000fffe000009), IsEmpty()) << "a given GUID replaces the derived one";
    EXPECT_THAT(owners(0), IsEmpty());
}

TEST(Hosts, KnowTheirOtherSingleAddresses) {
    const auto policy = parse(kMachines);
    const auto aliases = [&](const char* address) {
        std::vector<std::string> found;
        for (const auto& alias : policy->aliases_of({ip(address)}))
            found.push_back(alias.address.to_string());
        return found;
    };
    EXPECT_THAT(aliases("192.0.2.10"), UnorderedElementsAre("2001:db8::10", "192.0.2.11"));
    EXPECT_THAT(aliases("2001:db8::10"), UnorderedElementsAre("192.0.2.10", "192.0.2.11"));
    EXPECT_THAT(aliases("192.0.2.11"), UnorderedElementsAre("192.0.2.10", "2001:db8::10"));
    for (const char* address : {"192.0.2.1", "192.0.2.20", "192.0.2.64", "198.51.100.1"})
        EXPECT_THAT(aliases(address), IsEmpty()) << address;
    EXPECT_THAT(
        lint(*policy),
        Contains(HasSubstr(R"(p.toml:5: endpoint "a1" of host "a" has the prefix 192.0.2.64/26)")));
}

TEST(Policy, GuardsAGuidForTwelveHoursByDefault) {
    EXPECT_EQ(parse("")->model().guid_guard_time, std::chrono::hours(12));
    EXPECT_EQ(parse("limits = {guid_guard_seconds = 90}")->model().guid_guard_time,
              std::chrono::seconds(90));
}

constexpr std::string_view kEveryKey = R"(
    other = "members"
    mode = "enforce"
    limits = {idle_seconds = 30, guid_guard_seconds = 40, max_qps = 51, max_half_open = 52, max_cm_rate = 53}
    exception = [{protocols = ["bgp"], addresses = ["::1"], peers = ["::2"]}]
    network = [{name = "red", vlans = [20], vnis = [5000], vteps = ["a"]}, {name = "blue", vlans = [30]}]
    grant = [{addresses = ["10.0.0.0/8"], vlans = [100], ports = ["up"], networks = ["default"]}]
    [[endpoint]]
    name = "a"
    addresses = ["192.0.2.1"]
    port = "left"
    vlan = 7
    mac = "02:00:00:00:00:01"
    guid = "0x10"
    host = "h"
    max_qps = 11
    max_half_open = 12
    max_cm_rate = 13
    [[endpoint]]
    name = "b"
    addresses = ["192.0.2.2"]
    port = "*"
    [[endpoint]]
    name = "c"
    network = "red" # of c
    addresses = ["192.0.2.4/31"]
    [[partition]]
    name = "p"
    pkey = 0x20
    full = ["a"]
    limited = ["b"]
    qps = "cm"
    services = [4420]
    allow = ["read"]
    groups = ["233.252.0.1"]
    rate = "1Gbit"
    max_qps = 21
    [[partition]]
    name = "q"
    network = "red" # of q
    pkey = 0x30)";

TEST(Digest, ChangesWithEveryKeyAndNotWithTheLayout) {
    const std::vector<std::pair<std::string, std::string>> edits{
        {R"("members")", "'drop'"},
        {"enforce", "monitor"},
        {"idle_seconds = 30", "idle_seconds = 31"},
        {"= 40", "= 41"},
        {"= 51", "= 61"},
        {"= 52", "= 62"},
        {"= 53", "= 63"},
        {"bgp", "bfd"},
        {"::1", "::3"},
        {"::2", "::3"},
        {"blue", "green"},
        {"[20]", "[21]"},
        {"[5000]", "[5001]"},
        {R"(vteps = ["a"])", "vteps = ['b']"},
        {"10.0.0.0/8", "10.0.0.0/9"},
        {"[100]", "[101]"},
        {"[100]", "[100], vnis = [6000]"},
        {R"("up")", "'down'"},
        {R"("default")", "'red'"},
        {R"("c")", "'d'"},
        {"192.0.2.1", "192.0.2.9"},
        {"/31", "/30"},
        {"left", "right"},
        {R"(port = "*")", ""},
        {"vlan = 7", "vlan = 8"},
        {"00:01", "00:02"},
        {"0x10", "0x11"},
        {R"("h")", "'g'"},
        {"= 11", "= 14"},
        {"= 12", "= 14"},
        {"= 13", "= 14"},
        {R"("red" # of c)", "'blue'"},
        {R"("p")", "'r'"},
        {"0x20", "0x21"},
        {R"(full = ["a"])", "full = ['a', 'b']"},
        {R"(limited = ["b"])", ""},
        {R"("cm")", "'learn'"},
        {"4420", "4421"},
        {"read", "write"},
        {"233.252.0.1", "233.252.0.2"},
        {"1Gbit", "2Gbit"},
        {"= 21", "= 22"},
        {R"("red" # of q)", "'blue'"},
    };
    const std::string whole(kEveryKey);
    const auto digest = [](const std::string& text) { return digest_of(parse(text)->model()); };
    std::set digests{digest(whole)};
    for (const auto& [from, to] : edits) {
        const std::string text = std::string(whole).replace(whole.find(from), from.size(), to);
        EXPECT_TRUE(digests.insert(digest(text)).second) << from << " -> " << to;
    }
    EXPECT_NE(digest("tunnelled_roce = 'drop'"), digest("tunnelled_roce = 'other'"));
    EXPECT_NE(digest("limits = {max_qps = 5}"), digest("limits = {max_qps = 6}"));
    EXPECT_EQ(digest_of(policy::parse_policy("# moved\n\n" + whole, "other.toml")->model()),
              digest(whole));
}

TEST(Digest, AndTheDifferenceBothSeeBindingsAndExceptions) {
    const std::string bound = std::string(kOneHost) + "port = 'x'\n";
    const std::string exception = bound + "[[exception]]\naddresses = ['::1']\nprotocols = ";
    const std::vector<std::pair<std::string, std::string>> cases{
        {std::string(kOneHost) + "port = ['x', 'y']", R"(endpoint "a" is bound to port "y")"},
        {bound + "vlan = [1, 2]", R"(endpoint "a" is bound to VLAN 2)"},
        {bound + "mac = ['02:00:00:00:00:01', '02:00:00:00:00:02']",
         R"(endpoint "a" is bound to MAC 02:00:00:00:00:02)"},
        {bound + "guid = ['0x1', '0x2']", R"(endpoint "a" has GUID 0x0000000000000002)"},
        {bound + "host = 'g'", R"(endpoint "a" is part of host "g")"},
        {bound + "host = 'h'", R"(endpoint "a" is part of host "h")"},
        {bound + "[limits]\nguid_guard_seconds = 60", "guid_guard_seconds is 60"},
        {exception + "['bgp']", "bgp passes among [::1]"},
        {exception + "['bfd']", "bfd passes among [::1]"},
        {exception + "['bfd']\npeers = ['::2']", "bfd passes between [::1] and the peers [::2]"},
    };
    const auto before = parse(bound);
    std::set digests{digest_of(before->model())};
    for (const auto& [text, fact] : cases) {
        EXPECT_THAT(compare(*before, *parse(text)).added, Contains(fact));
        EXPECT_TRUE(digests.insert(digest_of(parse(text)->model())).second) << text;
    }
    const auto same =
        parse(std::string(kOneHost) + "port = ['x', 'x']\n[limits]\nguid_guard_seconds = 43200");
    EXPECT_EQ(digest_of(same->model()), digest_of(before->model()));
}

TEST(Lint, WarnsOnceOfGuidsThatAreDerivedForMembers) {
    const auto warnings = [](const std::string& members) {
        return lint(*parse(std::string(kMachines) +
                           "\npartition = [{name = 'p', pkey = 1, full = [" + members + "]}]"));
    };
    EXPECT_THAT(warnings("'a1'"),
                Contains(HasSubstr(R"(p.toml:5: endpoint "a1" has no guid, so)")));
    EXPECT_THAT(warnings("'lone', 'a0'"), Not(Contains(HasSubstr("derived"))));
}

TEST(Lint, WarnsOfExceptionsThatCannotWork) {
    const std::string exception = "[[exception]]\nprotocols = ['ospf', 'dhcp']\naddresses = ";
    const auto warnings = lint(*parse("other = 'drop'\n" + exception + "['192.0.2.1']"));
    EXPECT_THAT(warnings, Contains(HasSubstr("p.toml:2: an exception has no effect unless")));
    EXPECT_THAT(warnings, Contains(HasSubstr("does not list 224.0.0.5 or ff02::5")));
    EXPECT_THAT(warnings, Contains(HasSubstr("does not list 255.255.255.255 or ff02::1:2")));
    const auto sound = parse("other = 'members'\n" + exception +
                             "['192.0.2.1', '224.0.0.5', 'ff02::1:2']\n" + kOneHost + "vlan = 1");
    EXPECT_THAT(lint(*sound), ElementsAre(HasSubstr("no partitions")));
}

TEST(Lint, WarnsOfRatesThatSomeTrafficEscapes) {
    const auto warnings = [](const std::string& rate) {
        return lint(*parse(R"(
            other = "forward"
            exception = [{protocols = ["bfd"], addresses = ["192.0.2.1"]}]
            network = [{name = "n", vnis = [5], vteps = ["a"]}]
            partition = [{name = "p", pkey = 1, full = ["a"], groups = ["233.252.0.1"]}]
            [[endpoint]]
            name = "a"
            addresses = ["192.0.2.1"]
            )" + rate));
    };
    for (const char* text : {"escapes its own rate", "rate of tunnel end", "only as senders"}) {
        EXPECT_THAT(warnings("rate = '1Gbit'"), Contains(HasSubstr(text)));
        EXPECT_THAT(warnings(""), Not(Contains(HasSubstr(text))));
    }
    EXPECT_THAT(warnings("rate = '1Gbit'"), Not(Contains(HasSubstr("has no effect"))));
    EXPECT_THAT(warnings(""), Contains(HasSubstr("has no effect")));
}

TEST(Policy, ReadsAFileAsEditorsSaveIt) {
    const auto policy = parse(
        "\xef\xbb\xbfother = "
        "\"Drop\"\r\n\r\n[[endpoint]]\r\n\tname='a'\r\naddresses=['2001:DB8::1']\r\n");
    EXPECT_EQ(policy->model().other, policy::Other::drop);
    EXPECT_EQ(policy->endpoint_at(ip("2001:db8::1"), {}), 0U);
}

TEST(Lint, WarnsOfLikelyMistakes) {
    const auto warnings = lint(*parse(R"(
        endpoint = [{name = "a", addresses = ["192.0.2.1"]}, {name = "b", addresses = ["192.0.2.2"]}]
        partition = [{name = "mute", pkey = 1, limited = ["a", "b"], services = [1], qps = "learn"},
                     {name = "all", pkey = 0x7fff, full = ["a", "b"]}])"));
    EXPECT_THAT(warnings, Contains(HasSubstr("\"mute\" has no full member")));
    EXPECT_THAT(warnings, Contains(HasSubstr("\"mute\" limits services but learns")));
    EXPECT_THAT(warnings, Contains(HasSubstr("lets everyone reach everyone")));
}

}  // namespace
}  // namespace rocegate::test
