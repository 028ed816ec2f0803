// The parts of the datapath by themselves. devtools/bench runs these too.

#include <benchmark/benchmark.h>
#include <rte_hash.h>
#include <zlib.h>

#include <algorithm>

#include "base/prefetch.hpp"
#include "control/controller.hpp"
#include "datapath/stages/icrc.hpp"
#include "drivers/eal/eal.hpp"
#include "gen/signalling/handshakes.hpp"
#include "policy/toml_policy.hpp"
#include "wire/icrc.hpp"
#include "wire/parser.hpp"

namespace rocegate::bench {
namespace {

using Bytes = std::vector<std::uint8_t>;

Bytes frame_with(std::size_t payload_bytes, bool ipv6) {
    const auto address = *wire::IpAddress::parse(ipv6 ? "2001:db8::1" : "192.0.2.1");
    wire::Path path{{}, address, address + 1};
    if (ipv6) path.link.add_tag(100);
    const Bytes payload(payload_bytes, 0x5a);
    return build(path, {.qpn = wire::Qpn{9}, .payload = payload});
}

void parse(benchmark::State& state) {
    Bytes bytes = frame_with(4, state.range(0) != 0);
    wire::Frame frame;
    while (state.KeepRunning()) {
        benchmark::DoNotOptimize(bytes.data());
        benchmark::DoNotOptimize(wire::parse(bytes, frame));
        benchmark::DoNotOptimize(frame);
    }
}
BENCHMARK(parse)->ArgName("ipv6_vlan")->Arg(0)->Arg(1);

void icrc_by_isal(benchmark::State& state) {
    const Bytes bytes = frame_with(state.range(0), false);
    wire::Frame frame;
    wire::parse(bytes, frame);
    while (state.KeepRunning()) benchmark::DoNotOptimize(has_good_icrc(frame));
}
BENCHMARK(icrc_by_isal)->ArgName("payload")->Arg(4)->Arg(1024)->Arg(4096);

void crc_by_zlib(benchmark::State& state) {
    const Bytes bytes = frame_with(state.range(0), false);
    while (state.KeepRunning()) benchmark::DoNotOptimize(crc32_z(0, &bytes[14], bytes.size() - 14));
}
BENCHMARK(crc_by_zlib)->ArgName("payload")->Arg(4)->Arg(1024)->Arg(4096);

constexpr std::size_t kBurst = 32;

/// The stage as a worker runs it, on a burst whose first frames are bad, and come from one host.
void icrc_of_burst(benchmark::State& state) {
    std::vector<Bytes> frames(kBurst, frame_with(state.range(0), false));
    datapath::Burst burst;
    burst.size = kBurst;
    for (std::size_t i = 0; i < kBurst; ++i) {
        wire::parse(frames[i], burst.slots[i].frame);
        if (std::cmp_less(i, state.range(2))) frames[i][burst.slots[i].frame.ip_offset + 15] ^= 8U;
    }
    datapath::IcrcStage stage({}, widest_vectors(static_cast<unsigned>(state.range(1))));
    while (state.KeepRunningBatch(kBurst)) stage.run(burst);
    if (burst.has_exceptions != (state.range(2) != 0)) state.SkipWithError("the verdict is wrong");
}
BENCHMARK(icrc_of_burst)
    ->ArgNames({"payload", "most_bits", "bad"})
    ->ArgsProduct({{4, 1024, 4096}, {128, 256, 512}, {0, 1, 2}});

flow::Key key_of(std::uint32_t n) {
    static const auto base = *wire::IpAddress::parse("10.0.0.0");
    return {base + n % 10000, base + n % 9973, wire::Qpn{2 + n}};
}

/// Calls `look_up(keys)` with bursts of keys in random order.
template <typename LookUp>
void time_bursts(benchmark::State& state, LookUp look_up) {
    Random random(1);
    std::array<flow::Key, kBurst> keys;
    while (state.KeepRunningBatch(kBurst)) {
        for (flow::Key& key : keys) key = key_of(random.below(state.range(0)));
        if (look_up(keys) < kBurst / 2) state.SkipWithError("the keys are not found");
    }
}

/// In passes, as the pipeline does it.
void lookup(benchmark::State& state) {
    flow::Rcu rcu;
    flow::Table table(state.range(0), rcu);
    for (std::uint32_t n = 0; n < table.capacity(); ++n) table.insert({key_of(n)});
    const flow::Index::View index = table.by_key();
    time_bursts(state, [&](const auto& keys) {
        std::array<std::uint64_t, kBurst> found;
        std::size_t hits = 0;
        for (std::size_t i = 0; i < kBurst; ++i) index.prefetch(found[i] = table.hash(keys[i]));
        for (auto& each : found) {
            each = std::min(index.guess(each), table.end_slot() - 1);
            prefetch_line(&table[static_cast<flow::Slot>(each)]);
        }
        for (std::size_t i = 0; i < kBurst; ++i) {
            hits += table[static_cast<flow::Slot>(found[i])].has(keys[i]) ||
                            table.find(keys[i]) != flow::kNoSlot
                        ? 1
                        : 0;
        }
        return hits;
    });
}
BENCHMARK(lookup)->ArgName("qps")->Arg(1024)->Arg(1'000'000);

/// What flow::Index stands in for. It finds only a number, and the entry would be one more miss.
void lookup_by_rte_hash(benchmark::State& state) {
    static const drivers::Eal eal({.workers = 0, .memory_bytes = 512UL << 20U}, {});
    const rte_hash_parameters parameters{.name = "bench",
                                         .entries = static_cast<std::uint32_t>(2 * state.range(0)),
                                         .key_len = offsetof(flow::Key, qpn) + sizeof(wire::Qpn),
                                         .extra_flag = RTE_HASH_EXTRA_FLAGS_RW_CONCURRENCY_LF};
    const std::unique_ptr<rte_hash, void (*)(rte_hash*)> table(rte_hash_create(&parameters),
                                                               &rte_hash_free);
    for (std::uint32_t n = 0; n < state.range(0); ++n) {
        const flow::Key key = key_of(n);
        rte_hash_add_key(table.get(), &key);
    }
    time_bursts(state, [&](const auto& keys) {
        std::array<const void*, kBurst> pointers;
        std::array<std::int32_t, kBurst> found;
        for (std::size_t i = 0; i < kBurst; ++i) pointers[i] = &keys[i];
        rte_hash_lookup_bulk(table.get(), pointers.data(), kBurst, found.data());
        return kBurst - std::count(found.begin(), found.end(), -ENOENT);
    });
}
BENCHMARK(lookup_by_rte_hash)->ArgName("qps")->Arg(1024)->Arg(1'000'000);

/// REQ, REP and RTU as the control core gets them, into tables that grow from empty.
void handshake(benchmark::State& state) {
    const auto count = static_cast<std::uint32_t>(state.range(0));
    const auto fabric = policy::parse_policy(R"(
        limits = {max_cm_rate = 1_000_000_000}
        endpoint = [{name = "a", addresses = ["10.1.0.0/16"]}, {name = "b", addresses = ["10.2.0.0/16"]}]
        partition = [{name = "p", pkey = 1, full = ["a", "b"], qps = "cm"}])",
                                             "");
    while (state.KeepRunningBatch(count)) {
        datapath::Shared shared(flow::kDefaultCapacity);
        datapath::PuntQueue punt_queue;
        control::Controller controller(
            shared, std::make_unique<datapath::Ruleset>(fabric, datapath::Site{}));
        const gen::Plan plan = make_plan(fabric.get(), gen::Profile{.connections = count}, {});
        gen::Flows flows(plan);
        gen::Handshakes source(flows, false);
        Duration spent{};
        while (!source.is_idle()) {
            for (int i = 0; i < 63 && !source.is_idle(); ++i) {
                const Bytes bytes = source.next({}).value().bytes;
                const auto size = static_cast<std::uint32_t>(bytes.size());
                datapath::Packet packet{
                    .size = size, .result = {.sender = 0}, .qp = {wire::Qpn::cm, {}}};
                wire::parse({bytes.data(), size}, packet.frame);
                punt_queue.push(datapath::PuntedPacket::Kind::synchronous, controller.rules(),
                                packet);
            }
            const Time start = steady_now();
            controller.advance(start);
            controller.serve(punt_queue);
            spent += steady_now() - start;
            while (punt_queue.oldest_ready() != nullptr) punt_queue.pop();
        }
        if (shared.table.size() != 2UL * count)
            state.SkipWithError("not every handshake opened its QPs");
        state.SetIterationTime(to_seconds(spent));
    }
}
BENCHMARK(handshake)->ArgName("connections")->Arg(10'000)->Arg(1'000'000)->UseManualTime();

}  // namespace
}  // namespace rocegate::bench

BENCHMARK_MAIN();
