#include <spdlog/spdlog.h>

#include <map>

#include "forward/pairs.hpp"
#include "targets.hpp"

namespace rocegate::test {

const std::filesystem::path& scratch() {
    struct Folder {
        ~Folder() {
            std::error_code nothing_else_to_try;
            remove_all(path, nothing_else_to_try);
        }
        std::filesystem::path path;
    };
    std::string name = std::filesystem::temp_directory_path() / "rocegate-fuzz-XXXXXX";
    static const Folder folder{mkdtemp(name.data())};
    return folder.path;
}

const std::shared_ptr<const policy::Policy>& star(bool learns) {
    static const std::array policies{policy::parse_policy(star_policy("qps = 'cm'"), "cm"),
                                     policy::parse_policy(star_policy(""), "learn")};
    return policies[learns ? 1 : 0];
}

control::Offline& shared_gateway() {
    static const forward::Pairs pairs(1);
    static control::Offline gateway(star(false), {}, &pairs, 32);
    return gateway;
}

Time& shared_clock() {
    static Time now{std::chrono::hours(1)};
    return now;
}

void check_and_clear(control::Offline& gateway) {
    const flow::Table& table = gateway.table();
    const auto is_server = [&](const wire::IpAddress& address) {
        return address == ip(kServer) || address == ip(kServerAlias);
    };
    for (flow::Slot slot = 0; slot < table.end_slot(); ++slot) {
        if (!table.is_live(slot)) continue;
        require(is_server(table[slot].source) || is_server(table[slot].destination),
                "each entry has the server at one end");
        require(table.find(table[slot].key()) == slot, "each entry is found by its key");
    }
    conntrack::Tables& tables = gateway.controller().tables();
    require(tables.quotas.of_partition(0x10).qps >= table.size(), "each entry is paid for");
    gateway.controller().outbox().clear();
    for (conntrack::ConnectionId id = 0; id < tables.connections.end_id(); ++id) {
        if (tables.connections[id].state != cm::State::free)
            tables.transition(id, {cm::State::free});
    }
    for (flow::Slot slot = 0; slot < table.end_slot(); ++slot) {
        if (table.is_live(slot)) tables.remove_flow(slot);
    }
    require(tables.quotas.of_partition(0x10).qps == 0 && tables.quotas.half_open() == 0,
            "the accounts end at zero");
    if (gateway.controller().rules().shared_policy() != star(false)) gateway.reload(star(false));
}

namespace {

void (*target)(Input) = nullptr;

}  // namespace

/// libFuzzer leaves options with two dashes to the program.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
    spdlog::set_level(spdlog::level::off);
    const std::map<std::string_view, void (*)(Input)> targets{
        {"--frames", fuzz_frames},
        {"--handshakes", fuzz_handshakes},
        {"--partitions", fuzz_partitions},
        {"--policy", fuzz_policy},
        {"--state", fuzz_state},
        {"--announcements", fuzz_announcements},
        {"--sync", fuzz_sync},
        {"--pcapng", fuzz_pcapng},
        {"--netlink", fuzz_netlink},
        {"--requests", fuzz_requests}};
    for (const char* argument : std::span(*argv, *argc)) {
        if (targets.contains(argument)) target = targets.at(argument);
    }
    require(target != nullptr, "a target is named, as in --frames");
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    target({data, size});
    return 0;
}

}  // namespace rocegate::test
