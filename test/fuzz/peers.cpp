// What comes from another gateway, or from an earlier run of this one.

#include <sys/socket.h>

#include <fstream>

#include "base/error.hpp"
#include "conntrack/snapshot.hpp"
#include "forward/pairs.hpp"
#include "ha/election.hpp"
#include "ha/heartbeat_filter.hpp"
#include "ha/io/channel.hpp"
#include "ha/node.hpp"
#include "persist/store.hpp"
#include "targets.hpp"
#include "wire/crc32.hpp"

namespace rocegate::test {

namespace {

const ha::Key& group_key() {
    static const ha::Key key("a key that is known to the fuzzer");
    return key;
}

/// Mends checksums, which no fuzzer would get past. A record whose last byte is 0xff stays.
void seal(Bytes& bytes, std::size_t first, std::size_t stride) {
    constexpr std::size_t kChecked = sizeof(conntrack::Record) - sizeof(wire::Be32);
    for (std::size_t at = first; at + sizeof(conntrack::Record) <= bytes.size(); at += stride) {
        if (bytes[at + sizeof(conntrack::Record) - 1] == 0xff) continue;
        wire::edit<wire::Be32>(&bytes[at + kChecked]).set(wire::crc32(0, {&bytes[at], kChecked}));
    }
}

void let_time_pass(control::Offline& gateway) {
    for (const int minutes : {0, 1, 3})
        gateway.controller().advance(shared_clock() += std::chrono::minutes(minutes));
    check_and_clear(gateway);
}

void refuse_stranger(Input input) {
    static const ha::TlsContext context(group_key());
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
            "there are sockets");
    const Descriptor stranger(ends[0], "socketpair");
    ha::Channel channel(context, Descriptor(ends[1], "socketpair"), ha::Channel::Side::server);
    send(stranger.get(), input.data(), input.size(), MSG_DONTWAIT);
    shutdown(stranger.get(), SHUT_WR);
    try {
        channel.exchange(true, [](const Bytes&) {});
    } catch (const std::runtime_error&) {
        // The member closes the connection.
    }
    require(!channel.is_established(), "the channel takes nothing from a stranger");
}

struct NoLinks final : ha::Links {
    ha::LinkId connect(const ha::SyncAddress& /*address*/) override { return 1; }
    void send(ha::LinkId /*link*/, Bytes /*message*/) override {}
    void close(ha::LinkId /*link*/) override {}
};

void seal(conntrack::Record& record) {
    Bytes bytes(record.begin(), record.end());
    seal(bytes, 0, record.size());
    std::ranges::copy(bytes, record.begin());
}

/// Plays a member's message to a master, or a master's to a member. Each is played twice.
void play_message(Input input, bool is_master) {
    static const forward::Pairs pairs(2);
    control::Offline gateway(star(false), {}, &pairs, 32);
    control::Controller& controller = gateway.controller();
    controller.set_role(is_master ? conntrack::GroupRole::active_master
                                  : conntrack::GroupRole::active_member);
    NoLinks links;
    ha::MacTable hosts(pairs);
    const Time now = shared_clock();
    controller.advance(now);
    try {
        if (is_master) {
            auto message = ha::decode_message<ha::MemberMessage>(input);
            for (conntrack::Offer& offer : message.offers) {
                seal(offer.record);
                seal(offer.tunnel);
            }
            ha::SyncServer server(controller, links, hosts, 1, 1);
            const auto one = wire::big_endian(std::uint64_t{1});
            server.receive(1, {{.run = one, .master = one, .term = one}}, now);
            for (int turn = 0; turn < 2; ++turn) {
                server.advance(now);
                server.receive(1, message, now);
            }
            controller.advance(now + std::chrono::seconds(1));
        } else {
            auto message = ha::decode_message<ha::MasterMessage>(input);
            for (conntrack::Update& update : message.updates) seal(update.record);
            ha::SyncClient client(controller, links, hosts, {1}, {2}, 1, now);
            for (int turn = 0; turn < 2; ++turn) {
                client.advance(now);
                client.receive(message, now);
            }
        }
    } catch (const InputError&) {
        // The link is closed.
    }
    let_time_pass(gateway);
}

}  // namespace

void fuzz_state(Input input) {
    Bytes bytes(input.begin(), input.end());
    seal(bytes, 0, sizeof(conntrack::Record));
    persist::Store store(scratch() / "state");
    std::ofstream(store.path()) << as_text(bytes);
    control::Offline& gateway = shared_gateway();
    store.load([&](auto saved_list, auto ids) {
        std::ranges::transform(restore(gateway.controller().tables(), saved_list), ids.begin(),
                               &conntrack::Restored::id);
    });
    remove_all(scratch() / "state");
    let_time_pass(gateway);
}

/// The raw stream, and then the same bytes as a message from a holder of the key.
void fuzz_sync(Input input) {
    refuse_stranger(input);
    for (const bool is_master : {true, false}) play_message(input, is_master);
}

/// Frames, each behind half its length, its port and the milliseconds until the next.
void fuzz_announcements(Input input) {
    Time now{std::chrono::hours(1)};
    ha::Election election({5, {5}, 5}, ha::SyncState::none, 2, now);
    ha::HeartbeatFilter filter;
    while (input.size() > 3) {
        const auto frame = input.subspan(3, std::min<std::size_t>(2U * input[0], input.size() - 3));
        const Bytes alone(frame.begin(), frame.end());  // so that reading past it is seen
        auto heard = parse_announcement(alone, group_key(), input[1] % 2);
        if (heard && input[1] >= 2) {
            heard = parse_announcement(build(heard->announcement, group_key(), 0), group_key(),
                                       heard->port);
            require(heard && heard->is_authentic, "an announcement can be built again");
        }
        if (heard && filter.admits(*heard, now)) election.hear(*heard, now);
        election.advance({}, now += std::chrono::milliseconds(input[2]));
        if (const auto own = election.announce(now)) build(*own, group_key(), 0);
        input = input.subspan(3 + frame.size());
    }
}

}  // namespace rocegate::test
