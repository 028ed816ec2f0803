#include <gmock/gmock.h>

#include "base/error.hpp"
#include "hosts.hpp"
#include "policy/lint.hpp"

namespace rocegate::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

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
    EXPECT_EQ(policy->endpoint_at(ip("192.0.2.70")), 1U);
    EXPECT_EQ(policy->endpoint_at(ip("192.0.2.127")), 2U);
    EXPECT_EQ(policy->endpoint_at(ip("192.0.2.128")), 0U);
    EXPECT_EQ(policy->endpoint_at(ip("2001:db8::1")), 3U);
    EXPECT_EQ(policy->endpoint_at(ip("198.51.100.1")), policy::kNoEndpoint);
    EXPECT_EQ(policy->endpoint_at(ip("ff0e::1")), policy::kNoEndpoint);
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

TEST(Policy, ReadsAFileAsEditorsSaveIt) {
    const auto policy = parse(
        "\xef\xbb\xbfother = "
        "\"Drop\"\r\n\r\n[[endpoint]]\r\n\tname='a'\r\naddresses=['2001:DB8::1']\r\n");
    EXPECT_EQ(policy->model().other, policy::Other::drop);
    EXPECT_EQ(policy->endpoint_at(ip("2001:db8::1")), 0U);
}

TEST(Lint, WarnsOfLikelyMistakes) {
    const auto warnings = lint(*parse(R"(
        endpoint = [{name = "a", addresses = ["192.0.2.1"]}, {name = "b", addresses = ["192.0.2.2"]}]
        partition = [{name = "mute", pkey = 1, limited = ["a", "b"], services = [1]},
                     {name = "all", pkey = 0x7fff, full = ["a", "b"]}])"));
    EXPECT_THAT(warnings, Contains(HasSubstr("\"mute\" has no full member")));
    EXPECT_THAT(warnings, Contains(HasSubstr("\"mute\" limits services but learns")));
    EXPECT_THAT(warnings, Contains(HasSubstr("lets everyone reach everyone")));
}

}  // namespace
}  // namespace rocegate::test
