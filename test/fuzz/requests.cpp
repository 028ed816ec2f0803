#include <sys/socket.h>

#include "mgmt/commands.hpp"
#include "mgmt/server.hpp"
#include "targets.hpp"

namespace rocegate::test {

namespace {

struct StarSource : policy::Source {
    StarSource() : Source({"", ""}) {}
    void load(const Apply& apply, bool /*is_forced*/) override { apply(star(false)); }
};

struct Served {
    std::string path = scratch() / "control";
    StarSource source;
    mgmt::Listener listener{path};
    mgmt::EventLog event_log;
    mgmt::Appliance appliance{{{.ports = {{"net_null0,no-rx=1"}}, .table_capacity = 16},
                               source,
                               event_log.listener(),
                               nullptr}};
    mgmt::Commands commands{appliance, event_log, source};
    mgmt::Server server{listener, std::ref(commands)};
};

}  // namespace

/// What a client writes to a real gateway's socket.
void fuzz_requests(Input input) {
    // These take no fields, and only wait.
    for (const char* slow : {"busiest", "events", "capture", "trace"}) {
        if (as_text(input).find(slow) != std::string_view::npos) return;
    }
    static Served served;
    auto client = mgmt::Connection::to(served.path);
    send(client.descriptor(), input.data(), input.size(), MSG_NOSIGNAL);
    shutdown(client.descriptor(), SHUT_WR);
    while (const auto line = client.read_line(1U << 20U)) {
        const Json answer = Json::parse(*line);
        require(answer.contains("item") || answer.contains("result") || answer.contains("error"),
                "each answer has the protocol's form");
    }
}

}  // namespace rocegate::test
