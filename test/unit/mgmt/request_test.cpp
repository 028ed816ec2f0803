#include "mgmt/request.hpp"

#include <gmock/gmock.h>

#include <initializer_list>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "mgmt/filter.hpp"
#include "policy/toml_policy.hpp"
#include "test/unit/support/hosts.hpp"

namespace rocegate::mgmt {
namespace {

class Request : public testing::Test {
protected:
    using Cases = std::initializer_list<std::pair<const char*, bool>>;

    template <typename Row>
    void expect_filtered(const Row& row, Cases cases) const {
        for (const auto& [request, is_admitted] : cases)
            EXPECT_EQ(Filter(Json::parse(request), *star).admits(row), is_admitted) << request;
    }

    static auto is_refused(const char* words) {
        return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
    }

    std::shared_ptr<const policy::Policy> star = policy::parse_policy(
        test::star_policy("[[partition]]\nname = 'other'\npkey = 0x11\nfull = ['bob']"), "t.toml");
};

TEST_F(Request, AKeyNeedsTwoAddressesOfOneFamilyAndAnOrdinaryQp) {
    const Json good{{"source", test::kAlice}, {"destination", test::kServer}, {"qpn", 0xfffffeU}};
    const flow::Key key = key_in(good, *policy::open_policy());
    EXPECT_EQ(key.source, test::ip(test::kAlice));
    EXPECT_EQ(key.destination, test::ip(test::kServer));
    EXPECT_EQ(key.qpn, wire::Qpn{0xfffffe});
    for (const auto& each : std::initializer_list<std::pair<const char*, const char*>>{
             {R"({"qpn": 1})", "qpn must be"},
             {R"({"qpn": 16777215})", "qpn must be"},
             {R"({"qpn": 4294967301})", "qpn must be"},
             {R"({"qpn": -5})", "qpn must be"},
             {R"({"qpn": "5"})", "qpn must be"},
             {R"({"source": 5})", R"(needs "source" as text)"},
             {R"({"destination": "bob"})", R"(destination: "bob" is not an IP address)"},
             {R"({"source": "2001:db8::1"})", "different families"}}) {
        Json bad = good;
        bad.update(Json::parse(each.first));
        EXPECT_THAT([&] { key_in(bad, *policy::open_policy()); }, is_refused(each.second))
            << each.first;
    }
}

TEST_F(Request, AFilterWithAnUnknownPartitionOrABadAddressIsRefused) {
    const auto making = [&](const char* request) {
        return [this, request] { return Filter(Json::parse(request), *star); };
    };
    EXPECT_THAT(making(R"({"partition": "stra"})"), is_refused(R"(did you mean "star"?)"));
    EXPECT_THAT(making(R"({"address": "192.0.2"})"), is_refused("not an IP address"));
}

TEST_F(Request, QpsAreFilteredByEveryFieldGiven) {
    QpRow row{flow::Entry{}};
    row.key = {test::ip(test::kAlice), test::ip(test::kServerAlias), wire::Qpn{5}};
    row.kind = flow::Kind::pinned;
    row.partition = 0x10;
    expect_filtered(row, {{"{}", true},
                          {R"({"qpn": 5})", true},
                          {R"({"qpn": 6})", false},
                          {R"({"qpn": "5"})", false},
                          {R"({"qpn": 4294967301})", false},
                          {R"({"address": "192.0.2.2"})", true},
                          {R"({"address": "192.0.2.11"})", true},
                          {R"({"address": "192.0.2.1"})", false},
                          {R"({"endpoint": "alice"})", true},
                          {R"({"endpoint": "server"})", true},
                          {R"({"endpoint": "bob"})", false},
                          {R"({"endpoint": 7})", false},
                          {R"({"partition": "star", "kind": "pinned"})", true},
                          {R"({"partition": "other", "kind": "pinned"})", false},
                          {R"({"partition": "star", "kind": "learned"})", false},
                          {R"({"state": "established"})", false}});
}

TEST_F(Request, ConnectionsAreFilteredByEitherEnd) {
    cm::Connection row;
    row.ends[0] = {.address = test::ip(test::kAlice), .qpn = wire::Qpn{5}};
    row.ends[1] = {.address = test::ip("203.0.113.1"), .qpn = wire::Qpn{6}};
    row.partition = 0x10;
    row.state = cm::State::established;
    expect_filtered(row, {{R"({"qpn": 5})", true},
                          {R"({"qpn": 6})", true},
                          {R"({"qpn": 7})", false},
                          {R"({"address": "203.0.113.1", "endpoint": "alice"})", true},
                          {R"({"endpoint": "server"})", false},
                          {R"({"partition": "other"})", false},
                          {R"({"state": "established"})", true},
                          {R"({"state": "closing"})", false},
                          {R"({"kind": "connection"})", false}});
}

}  // namespace
}  // namespace rocegate::mgmt
