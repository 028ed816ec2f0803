#include "mgmt/server.hpp"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace rocegate::mgmt {
namespace {

class ControlServerThreads : public testing::Test {
protected:
    static Json handle(const Json& request, Connection& client) {
        if (request.contains("fail")) throw InputError("as asked");
        for (int item = 0; item < request.value("items", 0); ++item) client.write({{"item", item}});
        return "done";
    }

    Json answer_to(const std::string& bytes) const {
        Connection client = Connection::to(socket_path);
        send(client.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
        return Json::parse(client.read_line(Server::kLongestRequest).value());
    }

    std::string socket_path =
        std::filesystem::temp_directory_path() / ("rocegate-control-" + std::to_string(getpid()));
    Listener listener{socket_path};
    std::optional<Server> server{std::in_place, listener, handle};
};

TEST_F(ControlServerThreads, ItemsComeBeforeTheResultAndAnErrorEndsNoConnection) {
    Connection client = Connection::to(socket_path);
    EXPECT_THAT(
        [&] {
            client.call({{"fail", true}});
        },
        testing::ThrowsMessage<InputError>(testing::StrEq("as asked")));
    std::vector<int> items;
    EXPECT_EQ(client.call({{"items", 3}}, [&](const Json& item) { items.push_back(item); }),
              "done");
    EXPECT_THAT(items, testing::ElementsAre(0, 1, 2));
}

TEST_F(ControlServerThreads, ARequestMayBeAsLongAsTheLimit) {
    std::string request = R"({"version": 1})";
    request.resize(Server::kLongestRequest, ' ');
    EXPECT_EQ(answer_to(request + "\n").at("result"), "done");
    EXPECT_EQ(answer_to(request + " \n").at("error"),
              "a line is longer than the limit of 4096 bytes");
}

TEST_F(ControlServerThreads, AClientPastTheLimitIsToldSo) {
    std::vector<Connection> clients;
    while (clients.size() < Server::kMostClients) clients.push_back(Connection::to(socket_path));
    EXPECT_EQ(answer_to("").at("error"), "the limit of 64 clients is reached");
    EXPECT_EQ(clients.back().call(Json::object()), "done");
}

TEST_F(ControlServerThreads, AClientThatDoesNotReadHoldsUpNeitherOthersNorTheEnd) {
    Connection stuck = Connection::to(socket_path);
    stuck.write({{"version", 1}, {"items", 1'000'000'000}});
    EXPECT_EQ(stuck.read_line(100), R"({"item":0})");
    EXPECT_EQ(Connection::to(socket_path).call(Json::object()), "done");
    server.reset();
    EXPECT_TRUE(stuck.is_closed());
}

}  // namespace
}  // namespace rocegate::mgmt
