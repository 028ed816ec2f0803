#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <random>

#include "app/probe/probe.hpp"
#include "drivers/verbs/devices.hpp"
#include "drivers/verbs/rdma_link.hpp"
#include "wire/cm_message.hpp"
#include "wire/refusal.hpp"

namespace rocegate::probe {

using drivers::CmChannel;
using drivers::CmEvent;
using drivers::RdmaLink;

namespace {

constexpr std::size_t kBufferBytes = 16384;  // several packets at any MTU
constexpr std::size_t kMostClients = 256;

/// The test of a peer has failed. The message gives the reason.
class Unreachable : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

std::string describe_rejection(const CmEvent& event) {
    std::string text = event.private_data.substr(0, event.private_data.find('\0'));
    if (event.status == wire::kRejectConsumer && text.starts_with(wire::kRefusalPrefix)) {
        std::replace_if(
            text.begin(), text.end(), [](unsigned char c) { return std::isprint(c) == 0; }, '?');
        return "refused by the gateway: " + text.substr(wire::kRefusalPrefix.size());
    }
    if (event.status == wire::kRejectNoListener)
        return "rejected by the host: nothing listens on that port";
    return fmt::format("rejected by the host, with reason {}", event.status);
}

CmEvent expect(const CmChannel& channel, rdma_cm_event_type type, Time deadline) {
    const auto event = channel.next(deadline);
    if (event && event->type == type) return *event;
    if (type != RDMA_CM_EVENT_ESTABLISHED)
        throw Unreachable("unreachable: the address does not resolve to a neighbour");
    if (event && event->type == RDMA_CM_EVENT_REJECTED)
        throw Unreachable(describe_rejection(*event));
    throw Unreachable(
        "no answer: the host is down, or the gateway does not know this host's address or finds it "
        "spoofed");
}

void transfer(RdmaLink& link, ibv_wr_opcode opcode, const drivers::RemoteBuffer& remote,
              Time deadline) {
    const auto status = link.transfer(opcode, remote, deadline);
    if (status == IBV_WC_SUCCESS) return;
    throw Unreachable(
        fmt::format("connected, but the {} failed ({}); the partition's allow list may forbid it",
                    opcode == IBV_WR_RDMA_WRITE ? "WRITE" : "READ",
                    status ? ibv_wc_status_str(*status) : "timed out"));
}

void write_and_read_back(RdmaLink& link, const CmEvent& accepted, Time deadline) {
    const std::string& offer = accepted.private_data;
    if (offer.find_first_not_of('\0') >= sizeof(drivers::RemoteBuffer) ||
        offer.size() < sizeof(drivers::RemoteBuffer)) {
        throw Unreachable("connected, but not to a rocegate-probe server");
    }
    const auto remote = wire::load_raw<drivers::RemoteBuffer>(offer.data());
    std::vector<std::uint8_t> pattern(kBufferBytes);
    std::generate(pattern.begin(), pattern.end(), std::minstd_rand(std::random_device()()));
    std::copy(pattern.begin(), pattern.end(), link.buffer().begin());
    transfer(link, IBV_WR_RDMA_WRITE, remote, deadline);
    std::fill(link.buffer().begin(), link.buffer().end(), 0);
    transfer(link, IBV_WR_RDMA_READ, remote, deadline);
    if (!std::equal(pattern.begin(), pattern.end(), link.buffer().begin())) {
        throw Unreachable("connected, but the data that was read differs from what was written");
    }
}

void say(const std::string& line) {
    fmt::print("{}\n", line);
    static_cast<void>(std::fflush(stdout));
}

}  // namespace

int reach(const Options& options) {
    drivers::require_rdma_device();
    const Duration timeout = from_seconds(options.timeout);
    const Time deadline = steady_now() + timeout;
    const CmChannel channel;
    RdmaLink link(channel.create_id());
    try {
        link.resolve_address(options.address, options.port, timeout);
        expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED, deadline);
        link.resolve_route(timeout);
        expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED, deadline);
        link.create_qp(kBufferBytes);
        link.connect();
        write_and_read_back(link, expect(channel, RDMA_CM_EVENT_ESTABLISHED, deadline), deadline);
    } catch (const Unreachable& reason) {
        say(reason.what());
        return 1;
    }
    say(fmt::format("allowed: wrote {} bytes to {} and read them back", kBufferBytes, link.peer()));
    link.disconnect();
    channel.next(deadline);  // so that the DREQ is repeated if it is lost
    return 0;
}

int serve(const Options& options) {
    drivers::require_rdma_device();
    const CmChannel channel;
    RdmaLink listener(channel.create_id());
    listener.listen(options.address, options.port);
    say(fmt::format("listening on port {}", options.port));
    std::map<rdma_cm_id*, RdmaLink> clients;
    for (;;) {
        const auto event = channel.next(Time::max());
        if (!event) continue;
        if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
            RdmaLink client(event->id);
            if (clients.size() == kMostClients) continue;  // destroying the request rejects it
            client.create_qp(kBufferBytes);
            client.accept();
            clients.emplace(event->id, std::move(client));
        } else if (const auto client = clients.find(event->id); client == clients.end()) {
            continue;
        } else if (event->type == RDMA_CM_EVENT_ESTABLISHED) {
            say("allowed: connection from " + client->second.peer());
        } else {
            if (event->type == RDMA_CM_EVENT_REJECTED) say(describe_rejection(*event));
            client->second.disconnect();
            clients.erase(client);
            if (options.once) return 0;
        }
    }
}

}  // namespace rocegate::probe
